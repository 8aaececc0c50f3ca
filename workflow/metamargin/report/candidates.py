"""candidates.csv, and a figure for each searched key. Neither holds a test accuracy."""

from metamargin.planning.cells import Cell
from metamargin.planning.search import OPTIONS
from metamargin.planning.study import Study
from metamargin.report.declaration import Row, csv_file, figure
from metamargin.report.results import candidates_of, results_of, value_text
from metamargin.report.summary import KEYS, identify
from metamargin.storage.naming import slug


def searched_keys(study: Study) -> list[str]:
    """Return the keys that some cell of a study chooses a value of."""
    return [*dict.fromkeys(key for cell in study.cells for point in cell.points for key in point)]


def figure_names(study: Study) -> dict[str, str]:
    """Return each searched key by the name of its figure."""
    names: dict[str, str] = {}
    for key in searched_keys(study):
        name = slug(key.removeprefix(OPTIONS))
        names[f"{name}_{len(names)}" if name in names else name] = key
    return names


def cells_with(study: Study, key: str) -> list[Cell]:
    """Return the cells that search a key."""
    return [cell for cell in study.cells if any(key in point for point in cell.points)]


def candidate_rows(study: Study) -> list[Row]:
    """Return a row for each run of each finished cell that has a search."""
    rows, keys = [], searched_keys(study)
    for chosen in results_of(_searched(study)):
        for result in candidates_of(chosen.cell):
            rows.append(
                dict.fromkeys(keys)
                | identify(result.cell, result.rho)
                | {key: csv_value(value) for key, value in result.point.items()}
                | {"validation_accuracy": round(result.record["validation_accuracy"], 4)}
                | {"chosen": value_text(result.evaluation is chosen.evaluation)}
                | {"model": result.model}
            )
    return rows


def csv_value(value: object) -> object:
    """Return a searched value for a CSV file: a number, or else as a config spells it."""
    return value if type(value) in (int, float) else value_text(value)


def _columns(study: Study) -> list[str]:
    return [
        *dict.fromkeys([*KEYS, *searched_keys(study), "validation_accuracy", "chosen", "model"])
    ]


def _searched(study: Study) -> list[Cell]:
    return [cell for cell in study.cells if cell.points]


REPORTS = [
    csv_file(
        "candidates", _columns, candidate_rows, cells=_searched, about="what the search tried"
    ),
    figure(
        "search-{}",
        "report.figures.search:draw_search",
        cells=lambda study: {k: cells_with(study, key) for k, key in figure_names(study).items()},
        varies=r"\w+",
    ),
]

"""What the page says. The template decides how it looks, and escapes all text."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2

from metamargin.catalogue import name_of
from metamargin.fingerprint import training_fingerprint
from metamargin.papers.guan2020.paper import published
from metamargin.papers.hao2019.paper import LOSS, printed, variants_of
from metamargin.planning.study import Study
from metamargin.report.grid import Grid, grids
from metamargin.report.notes import budget_note, data_notes, recipe_summary, rho_note
from metamargin.report.page import pictures
from metamargin.report.results import Estimate, Result, finished, grouped, outcome
from metamargin.report.sheets import rows_of
from metamargin.report.summary import row
from metamargin.report.tables.claims import claim_notes
from metamargin.storage.files import write_text
from metamargin.wording import duration


def write_page(study: Study, path: Path) -> None:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["duration"] = duration
    environment.globals |= {"name_of": name_of}
    environment.globals["claim_notes"] = claim_notes
    write_text(path, environment.get_template("page.html.j2").render(_content(study)))


def _content(study: Study) -> dict[str, Any]:
    results = finished(map(outcome, study.cells))
    runs = {each.evaluation.model: row(each) | _flags(each) for each in results}.values()
    figures = {name: Path(study.folder, "figures", f"{name}.png") for name in study.figures}
    provenance = {
        repr(entry): entry
        for each in results
        for entry in [*each.record["training"]["provenance"], each.record["provenance"]]
    }
    return {
        "study": study,
        "notes": data_notes(results),
        **{name: rows_of(study, name) for name in ("claims", "comparisons")},
        "gains": rows_of(study, "gains") if study.untrained else [],
        "bounds": _bounds(study),
        "datasets": [_dataset(study, name, grid) for name, grid in grids(study.cells).items()],
        "figures": {name: pictures.figure(path) for name, path in figures.items()},
        "runs": list(runs),
        "provenance": list(provenance.values()),
        "settings": {key: value for key, value in study.settings.items() if key != "plugins"},
    }


def _flags(result: Result) -> dict[str, bool]:
    training = result.record["training"]
    code = training_fingerprint(result.evaluation.training.run)
    validates = not result.evaluation.training.run.info.pretrains
    return {
        "still_improving": validates and training["chosen_step"] == training["steps"] > 0,
        "outdated": any(each["code"] != code for each in training["provenance"]),
    }


def _dataset(study: Study, name: str, grid: Grid) -> dict[str, Any]:
    # Chosen by validation, like everything else.
    best = max(grid.results, key=lambda each: each.record["validation_accuracy"])
    theirs = _published(study, name)
    compared = [method for method in grid.methods if any(key[0] == method for key in theirs)]
    return {
        "name": name,
        "other_recipe": recipe_summary(study, compared),
        "title": study.datasets[name].title,
        "grid": grid,
        "published": theirs,
        "notes": [*data_notes(grid.results), budget_note(grid.cells), rho_note(grid.results)],
        "curves": pictures.learning_curves(grid.results),
        "best": best,
        "alignments": [
            pictures.figure(Path(study.folder, "alignments", f"{key}.png"))
            for key, each in study.alignments.items()
            if each.cells[0].dataset == name
        ],
        **pictures.gallery(best),
    }


def _published(study: Study, dataset: str) -> dict[tuple[str, int, str], Estimate]:
    """By the study's row, shot and loss."""
    return {key[1:]: each for key, each in published().items() if key[0] == dataset} | {
        (method, shot, LOSS): each
        for method, variant in variants_of(study).items()
        for (name, subject, shot), each in printed().items()
        if (name, subject) == (dataset, variant)
    }


def _bounds(study: Study) -> Sequence[dict[str, Any]]:
    """For each model, its error, the tightest certificate of that, and two bounds."""
    keys = ("dataset", "method", "variant", "loss", "shot", "seed")
    models = grouped(rows_of(study, "bounds"), lambda each: tuple(each[key] for key in keys))
    return [
        min((each for each in rows if each["of"] == "error"), key=lambda each: each["value"])
        | {"theorem": next((each for each in rows if each["bound"] == "theorem_1"), None)}
        | {"spectral": next((each for each in rows if each["bound"] == "spectral"), None)}
        for rows in models.values()
    ]

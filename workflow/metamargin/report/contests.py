"""Paired comparisons of each challenger with its baseline, and the bold type that follows them."""

from collections.abc import Sequence
from statistics import fmean, stdev
from typing import NamedTuple

from metamargin.catalogue import name_of, parts_of
from metamargin.planning.cells import Cell
from metamargin.planning.study import Study
from metamargin.report.declaration import Row
from metamargin.report.grid import Grid
from metamargin.report.results import Estimate, grouped, results_of, subtract
from metamargin.report.verdicts.statistics import ALPHA, holm, paired

#: What a study compares if it has no `compare`.
BASELINE, CHALLENGER = "cross_entropy", "multi_margin"
#: Accuracies within this many points of each other count as equivalent.
TOLERANCE = 2
PLURALS = {"method": "methods", "loss": "losses", "backbone": "backbones", "variant": "variants"}


class Place(NamedTuple):
    """Where an entry stands in a table of accuracies."""

    method: str
    shot: int
    loss: str


def axis_of(study: Study) -> str:
    """Return what a study compares: "method", "loss", "backbone" or "variant"."""
    return study.compare.by if study.compare else "loss"


def value_of(study: Study, entry: Place) -> str:
    """Return an entry's name on the axis that the study compares along."""
    return _coordinates(study, entry)[axis_of(study)]


def baselines(study: Study, cells: Sequence[Cell]) -> dict[Place, Place]:
    """Return each challenger's baseline: the entry that differs from it on the axis alone."""
    axis, asked = axis_of(study), study.compare
    baseline = asked.baseline if asked else BASELINE

    def rest(entry: Place) -> tuple[object, ...]:
        own = _coordinates(study, entry)
        same = {"variant": parts_of(own["method"])[0], "method": ""}.get(axis, own["method"])
        return same, entry.shot, *(own[key] for key in ("loss", "backbone") if key != axis)

    entries = dict.fromkeys(Place(cell.method, cell.shot, cell.loss) for cell in cells)
    found = {rest(entry): entry for entry in entries if value_of(study, entry) == baseline}
    return {
        entry: found[rest(entry)]
        for entry in entries
        if found.get(rest(entry), entry) != entry and (asked or entry.loss == CHALLENGER)
    }


def compare(study: Study, cells: Sequence[Cell]) -> dict[Place, Row]:
    """Return one dataset's finished comparisons, by challenger.

    They are corrected together, and the unfinished ones count in that.
    """
    seeds_of = grouped(cells, lambda cell: Place(cell.method, cell.shot, cell.loss))
    pairs, tables = baselines(study, cells), {}
    for entry, baseline in pairs.items():
        sides = [results_of(seeds_of[place]) for place in (entry, baseline)]
        if all(len(side) == len(seeds_of[entry]) for side in sides):
            tables[entry] = subtract(*sides)
    differences, unfinished = [*map(paired, tables.values())], [1.0] * (len(pairs) - len(tables))
    different = holm([delta.p_different() for delta in differences] + unfinished)
    within = holm([delta.p_within(TOLERANCE) for delta in differences] + unfinished)
    rows = {}
    for i, (entry, table) in enumerate(tables.items()):
        delta, seeds, (method, variant) = differences[i], len(table), parts_of(entry.method)
        verdict = "better" if delta.mean > 0 else "worse"
        verdict = verdict if different[i] < ALPHA else "inconclusive"
        rows[entry] = {
            **{"dataset": cells[0].dataset, "method": method, "variant": variant},
            **{"shot": entry.shot, "loss": entry.loss, "seeds": seeds, "episodes": len(table[0])},
            "challenger": value_of(study, entry),
            "baseline": value_of(study, pairs[entry]),
            "difference": delta.mean,
            **dict(zip(("low", "high"), delta.interval(), strict=True)),
            "seed_sd": stdev(map(fmean, table)) if seeds > 1 else None,
            **{"p": delta.p_different(), "p_holm": different[i], "p_equivalence_holm": within[i]},
            # A difference within the tolerance is none.
            "verdict": "equivalent" if within[i] < ALPHA else verdict,
            "concerns": f"the {PLURALS[axis_of(study)]}" if seeds > 1 else "these two models",
        }
    return rows


def winners(study: Study, cells: Sequence[Cell]) -> set[Place]:
    """Return the entries to set in bold.

    Each is the highest along the axis. It is a challenger that the test finds better than the
    baseline, or a baseline that it finds better than every challenger.
    """
    pairs, grid, axis = baselines(study, cells), Grid(cells), axis_of(study)
    verdicts = {entry: row["verdict"] for entry, row in compare(study, cells).items()}
    entries = {Place(cell.method, cell.shot, cell.loss) for cell in cells}
    untested, found = entries - {*pairs, *pairs.values()}, set()
    for baseline, challengers in grouped(pairs, pairs.__getitem__).items():
        # Those that stand beside it in the table: in its row for losses, and else in its column.
        line = (0, 1) if axis == "loss" else (1, 2)
        beside = (x for x in untested if all(x[i] == baseline[i] for i in line))
        rivals = {rival: grid.entry(*rival) for rival in (baseline, *challengers, *beside)}
        accuracies = {key: x.accuracy for key, x in rivals.items() if isinstance(x, Estimate)}
        if len(accuracies) == len(rivals):
            best = max(accuracies, key=accuracies.__getitem__)
            holds = best == baseline and all(verdicts.get(x) == "worse" for x in challengers)
            found |= {best} if holds or verdicts.get(best) == "better" else set()
    return found


def bold_note(study: Study, cells: Sequence[Cell]) -> str:
    """Say what bold type means in a table of these cells."""
    if not (pairs := baselines(study, cells)):
        return ""
    if not study.compare:
        better = "loss" if len(study.seeds) > 1 else "of two models"
        return f"Bold marks the better {better}, where a corrected paired test finds one."
    return (
        f"Bold marks the best {axis_of(study)}, where corrected paired tests against "
        f"{title_of(study, next(iter(pairs.values())))} find one."
    )


def title_of(study: Study, entry: Place) -> str:
    """Return what a reader calls an entry on the axis that the study compares along."""
    axis = axis_of(study)
    if axis == "loss":
        return study.loss_info(entry.loss).title
    return study.info(entry.method).title if axis == "method" else value_of(study, entry)


def _coordinates(study: Study, entry: Place) -> dict[str, str]:
    row = study.rows[entry.method]
    method = name_of(row.method, row.variant)
    return {"method": method, "loss": entry.loss, "variant": row.variant, "backbone": row.backbone}

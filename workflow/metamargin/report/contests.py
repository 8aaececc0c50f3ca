"""Paired comparisons of each challenger with its baseline, and the bold type that follows them."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, stdev
from typing import NamedTuple

from metamargin.catalogue import name_of, parts_of
from metamargin.planning.cells import Cell
from metamargin.planning.search import owner_and_option
from metamargin.planning.study import Comparison, Study
from metamargin.report.declaration import Row
from metamargin.report.grid import Grid
from metamargin.report.results import (
    Estimate,
    Result,
    grouped,
    key_title,
    results_of,
    subtract,
    value_text,
)
from metamargin.report.verdicts.statistics import ALPHA, holm, paired
from metamargin.wording import count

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


@dataclass(frozen=True)
class Contest:
    """One of a study's comparisons: each challenger against a baseline, along one axis."""

    study: Study
    #: "method", "loss", "backbone" or "variant".
    axis: str
    baseline: str

    @property
    def is_default(self) -> bool:
        """Whether the study has no `compare`, so that only multi-margin is a challenger."""
        return not self.study.compare

    @property
    def _names_a_row(self) -> bool:
        """Whether the baseline is one method's variant, and not that variant of every method."""
        return self.axis == "variant" and "/" in self.baseline

    def value_of(self, place: Place) -> str:
        """Return an entry's name on the axis."""
        return _coordinates(self.study, place)[self.axis]

    def title_of(self, place: Place) -> str:
        """Return what a reader calls an entry on the axis."""
        if self.axis == "loss":
            return self.study.loss_info(place.loss).title
        is_titled = self.axis == "method" or self._names_a_row
        return self.study.info(place.method).title if is_titled else self.value_of(place)

    def pairs(self, cells: Sequence[Cell]) -> dict[Place, Place]:
        """Return each challenger's baseline: the entry that differs from it on the axis alone."""

        def rest(place: Place) -> tuple[object, ...]:
            own = _coordinates(self.study, place)
            shared = {"variant": parts_of(own["method"])[0], "method": ""}
            others = (own[key] for key in ("loss", "backbone") if key != self.axis)
            return shared.get(self.axis, own["method"]), place.shot, *others

        def is_baseline(place: Place) -> bool:
            spelling = "method" if self._names_a_row else self.axis
            return _coordinates(self.study, place)[spelling] == self.baseline

        places = dict.fromkeys(Place(cell.method, cell.shot, cell.loss) for cell in cells)
        found = {rest(place): place for place in filter(is_baseline, places)}
        return {
            place: found[rest(place)]
            for place in places
            if found.get(rest(place), place) != place
            if place.loss == CHALLENGER or not self.is_default
        }


def contests_of(study: Study) -> list[Contest]:
    """Return a study's comparisons. Bold type follows the first."""
    return [Contest(study, *own) for own in study.compare or [Comparison("loss", BASELINE)]]


def compare(contest: Contest, cells: Sequence[Cell]) -> dict[Place, Row]:
    """Return one dataset's finished comparisons, by challenger.

    They are corrected together, and the unfinished ones count in that.
    """
    seeds_of = grouped(cells, lambda cell: Place(cell.method, cell.shot, cell.loss))
    pairs, tables = contest.pairs(cells), {}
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
            "challenger": contest.value_of(entry),
            "baseline": contest.value_of(pairs[entry]),
            "by": contest.axis,
            "difference": delta.mean,
            **dict(zip(("low", "high"), delta.interval(), strict=True)),
            "seed_sd": stdev(map(fmean, table)) if seeds > 1 else None,
            **{"p": delta.p_different(), "p_holm": different[i], "p_equivalence_holm": within[i]},
            # A difference within the tolerance is none.
            "verdict": "equivalent" if within[i] < ALPHA else verdict,
            "concerns": f"the {PLURALS[contest.axis]}" if seeds > 1 else "these two models",
        }
    return rows


def winners(study: Study, cells: Sequence[Cell]) -> set[Place]:
    """Return the entries to set in bold.

    Each is the highest along the axis. It is a challenger that the test finds better than the
    baseline, or a baseline that it finds better than every challenger.
    """
    contest = contests_of(study)[0]
    pairs, grid, axis = contest.pairs(cells), Grid(cells), contest.axis
    verdicts = {entry: row["verdict"] for entry, row in compare(contest, cells).items()}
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
    contest = contests_of(study)[0]
    if not (pairs := contest.pairs(cells)):
        return ""
    if contest.is_default:
        better = "loss" if len(study.seeds) > 1 else "of two models"
        return f"Bold marks the better {better}, where a corrected paired test finds one."
    return (
        f"Bold marks the best {contest.axis}, where corrected paired tests against "
        f"{contest.title_of(next(iter(pairs.values())))} find one."
    )


def unequal_settings(contest: Contest, cells: Sequence[Cell]) -> list[str]:
    """Say where a challenger and its baseline have different values of a searched key."""
    results = {Place(x.cell.method, x.cell.shot, x.cell.loss): x for x in results_of(cells)}
    notes = []
    for pair in contest.pairs(cells).items():
        sides = [results[place] for place in pair if place in results]
        for key in {key: None for side in sides for key in side.point} if len(sides) == 2 else ():
            own, other = (_searched_value(side, key) for side in sides)
            if own and other and own != other:
                name = sides[0].cell.info.title
                if len(contest.study.losses) > 1:
                    name += f" with {sides[0].cell.loss_info.title}"
                notes.append(
                    f"At {count(pair[0].shot, 'shot')}, {name} has {key_title(key)} = {own}, "
                    f"and its baseline {other}."
                )
    return list(dict.fromkeys(notes))


def _searched_value(result: Result, key: str) -> str:
    """Return a result's value of a key that some row searches, or "" if it has no such setting."""
    row, (owner, option) = result.cell.row, owner_and_option(key)
    if key in result.point:
        return value_text(result.point[key])
    if key == "rho":
        return value_text(result.rho) if result.rho else ""
    if owner not in ("", row.method, row.loss, row.backbone):
        return ""
    defaults = row.info.parameters.defaults | row.loss_info.parameters.defaults if owner else {}
    return value_text((defaults | row.settings()).get(option, "its default"))


def _coordinates(study: Study, entry: Place) -> dict[str, str]:
    row = study.rows[entry.method]
    method = name_of(row.method, row.variant)
    return {"method": method, "loss": entry.loss, "variant": row.variant, "backbone": row.backbone}

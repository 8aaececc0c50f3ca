"""What a claim is judged on: a study's results, or the published figures in the same form."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from metamargin.catalogue import SAML, name_of
from metamargin.papers.guan2020.paper import published
from metamargin.papers.hao2019.paper import LOSS, PRINTED, Variant, printed, variants_of
from metamargin.planning.cells import FIGURES, Cell
from metamargin.planning.study import Study
from metamargin.report.notes import data_notes, recipe_summary
from metamargin.report.results import Estimate, Result, estimate, finished, grouped, outcome
from metamargin.report.verdicts.statistics import Difference, paired


@dataclass(frozen=True, order=True)
class Key:
    dataset: str
    method: str
    loss: str
    shot: int
    #: The budget or ρ, for a point of a sweep.
    at: float = 0


@dataclass(frozen=True)
class Point:
    key: Key
    estimate: Estimate
    #: One for each seed. A published figure has none.
    results: Sequence[Result] = ()


@dataclass(frozen=True)
class Evidence:
    tabled: Mapping[Key, Point]
    #: By the study key that is swept.
    sweeps: Mapping[str, Mapping[Key, Point]]
    #: The dataset and method of the sweeps.
    swept: tuple[str, str]
    swept_title: str
    cross_domain: frozenset[str]
    #: Whether some of the study's results are not in yet.
    partial: bool = False
    #: SAML's rows, and for one with attention the row that differs from it in nothing else.
    variants: Mapping[str, Variant] = field(default_factory=dict)
    without_attention: Mapping[str, str] = field(default_factory=dict)


def contrast(*weighted: tuple[float, Point]) -> Difference:
    """A weighted sum of accuracies. Episode i comes from the same random numbers everywhere, so
    ours are paired. Published figures cannot be, and are taken at face value."""
    weights, points = zip(*weighted, strict=True)
    if not points[0].results:
        return Difference(sum(weight * point.estimate.accuracy for weight, point in weighted))
    return paired(
        [
            [
                sum(weight * accuracy for weight, accuracy in zip(weights, episode, strict=True))
                for episode in zip(*(each.accuracies for each in seed), strict=True)
            ]
            for seed in zip(*(point.results for point in points), strict=True)
        ]
    )


def our_evidence(study: Study) -> Evidence:
    sweeps = {
        key: study.figures[name].cells for key, name in FIGURES.items() if name in study.figures
    }
    variants = variants_of(study)
    recipes = {name: _recipe(study.settings_of(name)) for name in variants}
    return Evidence(
        tabled=_points(study.cells),
        sweeps={key: _points(cells, key) for key, cells in sweeps.items()},
        swept=(study.sweeps["dataset"], study.sweeps["method"]),
        swept_title=study.info(study.sweeps["method"]).title,
        cross_domain=frozenset(name for name, each in study.datasets.items() if each.cross_domain),
        partial=not all(Path(each).exists() for each in study.tables["claims"].inputs),
        variants=variants,
        without_attention=_twins(variants, recipes),
    )


def published_evidence() -> Evidence:
    """The values behind the paper's Figure 1 were not published."""
    keys = {
        Key(dataset, method, loss, shot): figures
        for (dataset, method, shot, loss), figures in published().items()
    }
    variants = {name_of(SAML, name): variant for name, variant in PRINTED.items()}
    keys |= {
        Key(dataset, name, LOSS, shot): figures
        for (dataset, subject, shot), figures in printed().items()
        for name in variants
        if variants[name] == subject
    }
    return Evidence(
        tabled={key: Point(key, figures) for key, figures in keys.items()},
        sweeps={},
        swept=("mini_imagenet", "proto_net"),
        swept_title="ProtoNet",
        cross_domain=frozenset(["mini_to_cub"]),
        variants=variants,
        without_attention=_twins(variants, {}),
    )


def as_published(study: Study, points: Iterable[Point]) -> bool:
    """Whether the data and recipe behind some points are the paper's."""
    results = [result for point in points for result in point.results]
    return not (data_notes(results) or _other_recipe(study, results))


def provenance(study: Study, points: Iterable[Point]) -> str:
    """What some of a study's points were measured on, and how that is not the paper's."""
    results = [result for point in points for result in point.results]
    if not results:
        return ""
    titles = dict.fromkeys(study.datasets[each.cell.dataset].title for each in results)
    seeds = len(study.settings["seeds"])
    scope = f"{seeds} seeds" if seeds > 1 else "one seed, so only these models"
    other = _other_recipe(study, results)
    recipe = [f"The recipe is not the paper's: {other}."] if other else []
    return " ".join([f"{', '.join(titles)}; {scope}.", *data_notes(results), *recipe])


def _other_recipe(study: Study, results: Iterable[Result]) -> str:
    return recipe_summary(study, (each.cell.method for each in results))


def _twins(variants: Mapping[str, Variant], recipes: Mapping[str, Any]) -> dict[str, str]:
    return {
        name: other
        for name, variant in variants.items()
        for other in variants
        if variant.attention and variants[other] == replace(variant, attention=False)
        if recipes.get(name) == recipes.get(other)
    }


def _recipe(settings: dict[str, Any]) -> dict[str, Any]:
    """A row's settings, less its attention and those that only say which cells it has."""
    options = settings["options"] | {"attention": None}
    return settings | dict.fromkeys(("datasets", "shots", "backbones")) | {"options": options}


def _points(cells: Sequence[Cell], swept: str = "") -> dict[Key, Point]:
    """Those whose seeds are all in. `swept` is the study key that varies among the cells."""

    def key(cell: Cell) -> Key:
        first = cell.candidates[0]
        at = {"train_episodes": first.budget, "rhos": first.training.run.rho}.get(swept)
        return Key(cell.dataset, cell.method, cell.loss, cell.shot, at or 0)

    points = {}
    for each, seeds in grouped(cells, key).items():
        if len(results := finished(map(outcome, seeds))) == len(seeds):
            points[each] = Point(each, estimate(results), results)
    return points

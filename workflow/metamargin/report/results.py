"""A cell's result: the candidate that validation classes choose, and its test accuracy."""

import json
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from pathlib import Path
from statistics import fmean, pstdev
from typing import Any, TypeVar

from packaging.version import Version

from metamargin import datasets
from metamargin.errors import UserError
from metamargin.planning.cells import Cell
from metamargin.planning.jobs import Evaluation
from metamargin.report.verdicts.statistics import paired
from metamargin.runtime import failures
from metamargin.storage.files import read_record

Item = TypeVar("Item")
Name = TypeVar("Name")


class Gap(Enum):
    """Why a cell has no result."""

    PENDING = "pending"
    FAILED = "failed"


@dataclass(frozen=True)
class Result:
    """A cell's chosen evaluation, with its record."""

    cell: Cell
    evaluation: Evaluation
    #: What the evaluation's file holds.
    record: dict[str, Any]
    #: The settings of the candidates that lost to it by diverging, in words.
    lost: tuple[str, ...] = ()

    @property
    def point(self) -> dict[str, Any]:
        """Return its values of the searched keys."""
        numbers = (i for i, job in enumerate(self.cell.candidates) if job is self.evaluation)
        return self.cell.points[next(numbers)] if self.cell.points else {}

    @property
    def settings(self) -> str:
        """Say what tells it from the other candidates."""
        values = {**self.point, **({"rho": self.rho} if self.rho else {})}
        return ", ".join(f"{key_title(key)} = {value_text(x)}" for key, x in values.items())

    @property
    def rho(self) -> float | None:
        """Return the chosen run's margin, if its loss has one."""
        return self.evaluation.training.run.rho

    @property
    def way(self) -> int | None:
        """Return the number of classes in a test task, or None if that varies."""
        tasks = self.evaluation.test.protocol
        if tasks.by_image:
            return len(self.record["classes"])
        return tasks.way if tasks.fixed_shape else None

    @property
    def crop(self) -> bool | str:
        """Return the crop that its run trained with, or False for no augmentation."""
        images, run = self.record["data"][0], self.record["training"]["run"]
        # The record has a pretrained backbone's true input size, which the plan only guessed.
        recipe = replace(self.evaluation.training.run, image_size=run["image_size"])
        return recipe.crop(images["source_side"], images["store_side"])

    @property
    def model(self) -> str:
        """Return the file that gives its accuracy: its head's if it has one, or else its run's."""
        return self.record.get("model", self.evaluation.model)

    @property
    def predates_correction(self) -> bool:
        """Whether it was trained, even in part, by code that a later release corrected."""
        if not (corrected := self.cell.row.corrected_in):
            return False
        versions = (x["versions"]["metamargin"] for x in self.record["training"]["provenance"])
        return any(Version(version) < Version(corrected) for version in versions)

    @property
    def diverged(self) -> bool:
        """Whether its training ended early, leaving the best model from before that."""
        return self.record["training"].get("diverged", False)

    @property
    def validation_accuracy(self) -> float:
        """Return its accuracy in validation, or 0 if its dataset is for testing only."""
        return self.record["validation_accuracy"] or 0

    @property
    def class_names(self) -> dict[str, str]:
        """Return its test classes' names in words, as far as they have any besides their own."""
        own = self.evaluation.test.dataset.class_names
        return datasets.class_names(self.record["data"][-1]["layout"], own)

    @property
    def accuracies(self) -> list[float]:
        """Return each test episode's accuracy in percent or, with `all_way`, each test image's."""
        return self.record["accuracies"]


@dataclass(frozen=True)
class Estimate:
    """A mean accuracy in percent, and the half-width of its 95% interval."""

    accuracy: float
    ci95: float


def estimate(results: Sequence[Result]) -> Estimate:
    """Return the mean accuracy, with the paper's interval of 1.96·σ/√episodes.

    Seeds share their episodes, so they are averaged within each, and never counted as more of them.
    Where each seed draws its own examples, the interval covers those draws and the test images.
    """
    if results[0].evaluation.test.protocol.by_image:
        return estimate_over_draws([result.accuracies for result in results])
    episodes = [
        fmean(seeds) for seeds in zip(*(result.accuracies for result in results), strict=True)
    ]
    return estimate_of(episodes)


def estimate_of(episodes: Sequence[float]) -> Estimate:
    """Return the mean of the episodes' accuracies, with its interval."""
    return Estimate(fmean(episodes), 1.96 * pstdev(episodes) / math.sqrt(len(episodes)))


def estimate_over_draws(accuracies: Sequence[Sequence[float]]) -> Estimate:
    """Return the mean and interval of a table with a row per draw and a column per test image."""
    mean = paired(accuracies)
    return Estimate(mean.mean, mean.half_width())


def outcome(cell: Cell) -> Result | Gap:
    """Return the candidate that validates best, or a gap until all of them are in.

    A search's values are chosen by the mean over seeds, and among `rhos` each seed chooses its own.
    A cell with a leader takes the leader's values, and chooses only those of its other keys.
    """
    seeds = cell.of_all_seeds or [cell.candidates]
    if missing := [job for jobs in seeds for job in jobs if not Path(job.path).exists()]:
        outputs = [path for job in missing for path in (job.path, job.training.path)]
        failed = any(failures.reason(Path(path)) for path in outputs)
        return Gap.FAILED if failed else Gap.PENDING
    results = eligible = candidates_of(cell)
    if cell.points:
        every = [_best_by_point(replace(cell, candidates=jobs)) for jobs in seeds]

        def merit(point: str) -> tuple[bool, float]:
            own = [seed[point] for seed in every]
            mean = fmean(result.record["validation_accuracy"] for result in own)
            return not any(result.diverged for result in own), mean

        leader = outcome(cell.leader) if cell.leader else None
        if isinstance(leader, Gap):
            return leader
        taken = leader.point if leader else {}
        alike = (x.point for x in results if all(taken.get(k, v) == v for k, v in x.point.items()))
        chosen = max(sorted({*map(repr, alike)}), key=merit)
        eligible = [result for result in results if repr(result.point) == chosen]
    best = _best(eligible)
    lost = () if best.diverged else tuple(result.settings for result in results if result.diverged)
    return replace(best, lost=lost)


def candidates_of(cell: Cell) -> list[Result]:
    """Return all of a finished cell's candidates, with their records."""
    return [Result(cell, x, read_record(Path(x.path), "evaluation")) for x in cell.candidates]


def _best(results: Sequence[Result]) -> Result:
    """A tie goes to the smaller ρ, so that the order in the config plays no part."""
    return max(
        results, key=lambda x: (not x.diverged, x.record["validation_accuracy"], -(x.rho or 0))
    )


def _best_by_point(cell: Cell) -> dict[str, Result]:
    points = grouped(candidates_of(cell), lambda result: repr(result.point))
    return {point: _best(results) for point, results in points.items()}


def key_title(key: str) -> str:
    """Return a searched key as a reader knows it."""
    return "ρ" if key == "rho" else key.rpartition(".")[2].replace("_", " ")


def value_text(value: object) -> str:
    """Return a setting's value as a config would spell it."""
    if isinstance(value, bool) or value is None:
        return json.dumps(value)
    return f"{value:g}" if isinstance(value, float) else str(value)


def grouped(items: Iterable[Item], name: Callable[[Item], Name]) -> dict[Name, list[Item]]:
    """Return the items by their names, in the order in which those first appear."""
    groups: dict[Name, list[Item]] = {}
    for item in items:
        groups.setdefault(name(item), []).append(item)
    return groups


def results_of(cells: Iterable[Cell]) -> list[Result]:
    """Return the results of those cells that are finished."""
    return finished(map(outcome, cells))


def finished(outcomes: Iterable[Result | Gap]) -> list[Result]:
    """Return the outcomes that are no gaps."""
    return [found for found in outcomes if isinstance(found, Result)]


def require_same_episodes(results: Sequence[Result]) -> None:
    """Raise `UserError` unless all the results were scored on the same episodes."""
    for result in results:
        if result.record["episodes"] != results[0].record["episodes"]:
            raise UserError(
                f"{results[0].evaluation.path} and {result.evaluation.path} were scored on "
                "different episodes, so they cannot be paired. Delete both, and run the "
                "workflow again."
            )


def subtract(first: Sequence[Result], second: Sequence[Result]) -> list[list[float]]:
    """Return the first's accuracies minus the second's, by seed and episode."""
    require_same_episodes([*first, *second])
    return [
        [ours - theirs for ours, theirs in zip(one.accuracies, other.accuracies, strict=True)]
        for one, other in zip(first, second, strict=True)
    ]

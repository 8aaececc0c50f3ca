"""A cell's result: the choice of ρ on validation classes, and the test accuracy that follows."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from pathlib import Path
from statistics import fmean, pstdev
from typing import Any, TypeVar

from metamargin.errors import UserError
from metamargin.planning.cells import Cell
from metamargin.planning.jobs import Evaluation
from metamargin.storage.files import failure_note, read_record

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
    #: The values of ρ that lost to it by diverging.
    diverged_rhos: tuple[float, ...] = ()

    @property
    def rho(self) -> float | None:
        """Return the chosen run's margin, if its loss has one."""
        return self.evaluation.training.run.rho

    @property
    def diverged(self) -> bool:
        """Whether its training ended early, leaving the best model from before that."""
        return self.record["training"].get("diverged", False)

    @property
    def accuracies(self) -> list[float]:
        """Return each test episode's accuracy, in percent."""
        return self.record["accuracies"]


@dataclass(frozen=True)
class Estimate:
    """A mean accuracy in percent, and the half-width of its 95% interval."""

    accuracy: float
    ci95: float


def estimate(results: Sequence[Result]) -> Estimate:
    """Return the mean accuracy, with the paper's interval of 1.96·σ/√episodes.

    Seeds share their episodes, so they are averaged within each, and never counted as more of them.
    """
    episodes = [fmean(seeds) for seeds in zip(*(each.accuracies for each in results), strict=True)]
    return Estimate(fmean(episodes), 1.96 * pstdev(episodes) / math.sqrt(len(episodes)))


def outcome(cell: Cell) -> Result | Gap:
    """Return the candidate that validates best, or a gap until all of them are in."""
    missing = [each for each in cell.candidates if not Path(each.path).exists()]
    if missing:
        outputs = [path for each in missing for path in (each.path, each.training.path)]
        failed = any(failure_note(Path(path)).exists() for path in outputs)
        return Gap.FAILED if failed else Gap.PENDING
    results = [
        Result(cell, each, read_record(Path(each.path), "evaluation")) for each in cell.candidates
    ]
    # A tie goes to the smaller ρ, so that the order in the config plays no part.
    sound = [each for each in results if not each.diverged] or results
    best = max(sound, key=lambda each: (each.record["validation_accuracy"], -(each.rho or 0)))
    return replace(best, diverged_rhos=tuple(x.rho or 0 for x in results if x not in sound))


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
    return [each for each in outcomes if isinstance(each, Result)]


def require_same_episodes(results: Sequence[Result]) -> None:
    """Raise `UserError` unless all the results were scored on the same episodes."""
    for each in results:
        if each.record["episodes"] != results[0].record["episodes"]:
            raise UserError(
                f"{results[0].evaluation.path} and {each.evaluation.path} were scored on different "
                "episodes, so they cannot be paired. Delete both, and run the workflow again."
            )


def subtract(first: Sequence[Result], second: Sequence[Result]) -> list[list[float]]:
    """Return the first's accuracies minus the second's, by seed and episode."""
    require_same_episodes([*first, *second])
    return [
        [ours - theirs for ours, theirs in zip(one.accuracies, other.accuracies, strict=True)]
        for one, other in zip(first, second, strict=True)
    ]

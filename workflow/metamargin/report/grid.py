"""The results behind one table, by method, shot and loss."""

from collections.abc import Iterable, Sequence
from statistics import fmean, stdev

from metamargin.catalogue import MethodInfo
from metamargin.planning.cells import Cell
from metamargin.report.results import Estimate, Gap, estimate, finished, grouped, outcome


class Grid:
    """The cells of one dataset."""

    def __init__(self, cells: Sequence[Cell]) -> None:
        self.cells = cells
        self.methods = {cell.method: cell.info for cell in cells}
        self.loss_titles = {cell.loss: cell.loss_info.title for cell in cells}
        self.losses = list(self.loss_titles)
        self.shots = sorted({cell.shot for cell in cells})
        self.seeds = {cell.seed for cell in cells}
        entries = grouped(cells, lambda cell: (cell.method, cell.shot, cell.loss))
        self._outcomes = {key: [*map(outcome, seeds)] for key, seeds in entries.items()}
        self.results = finished(each for seeds in self._outcomes.values() for each in seeds)

    def entry(
        self, method: str, shot: int, loss: str, *, by_seed: bool = False
    ) -> Estimate | Gap | None:
        """Return the mean over seeds once all are in, or None if the study has no such cell.

        With `by_seed`, the standard deviation over seeds takes the place of its interval.
        """
        outcomes = self._outcomes.get((method, shot, loss))
        if outcomes is None:
            return None
        for gap in (Gap.FAILED, Gap.PENDING):
            if gap in outcomes:
                return gap
        mean, seeds = (
            estimate(finished(outcomes)),
            (fmean(x.accuracies) for x in finished(outcomes)),
        )
        return Estimate(mean.accuracy, stdev(seeds)) if by_seed else mean

    @property
    def interval_note(self) -> str:
        """Say what the intervals cover, and how much the seeds differ."""
        text = "Intervals cover the draw of episodes from these images, not the luck of training."
        if spreads := self.seed_spreads():
            text += f" Between seeds, the standard deviation is at most {max(spreads):.2f}."
        return text

    @property
    def dagger_note(self) -> str:
        """Return the footnote to the dagger, if one of its methods has it."""
        return dagger_note(self.methods.values())

    def seed_spreads(self) -> list[float]:
        """Return the standard deviation between seeds, in each finished entry with several."""
        entries = (finished(seeds) for seeds in self._outcomes.values())
        return [
            stdev(fmean(each.accuracies) for each in seeds)
            for seeds in entries
            if len(seeds) == len(self.seeds) > 1
        ]


def dagger_note(methods: Iterable[MethodInfo]) -> str:
    """Return the footnote to the dagger, if one of the methods is outside the theory."""
    marked = any(not info.within_theory for info in methods)
    return "†Not covered by the paper's transfer bounds." if marked else ""


def grids(cells: Sequence[Cell]) -> dict[str, Grid]:
    """Return a grid for each dataset, by its name."""
    return {name: Grid(own) for name, own in grouped(cells, lambda cell: cell.dataset).items()}

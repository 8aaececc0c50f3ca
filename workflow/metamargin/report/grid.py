"""The results behind one table, by method, shot and loss."""

from collections.abc import Sequence
from statistics import fmean, stdev

from metamargin.planning.cells import Cell
from metamargin.report.notes import accuracy_notes, marked_title
from metamargin.report.results import Estimate, Gap, Result, estimate, finished, grouped, outcome


class Grid:
    """The cells of one dataset. With `dagger`, methods that the bounds omit are marked †."""

    def __init__(self, cells: Sequence[Cell], *, dagger: bool = False) -> None:
        self.cells, self.dagger = cells, dagger
        self.methods = {cell.method: cell.info for cell in cells}
        self.titles = {cell.method: marked_title(cell.info, dagger=dagger) for cell in cells}
        self.loss_titles = {cell.loss: cell.loss_info.title for cell in cells}
        self.losses = list(self.loss_titles)
        self.shots = sorted({cell.shot for cell in cells})
        self.seeds = {cell.seed for cell in cells}
        entries = grouped(cells, lambda cell: (cell.method, cell.shot, cell.loss))
        self._outcomes = {key: [*map(outcome, seeds)] for key, seeds in entries.items()}
        self.results = finished(found for seeds in self._outcomes.values() for found in seeds)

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
        results = finished(outcomes)
        mean = estimate(results)
        return Estimate(mean.accuracy, _seed_spread(results)) if by_seed else mean

    def notes(self, *, brief: bool = False) -> list[str]:
        """Return the notes on its data and recipe, and on the marks in its `titles`."""
        return accuracy_notes(self.cells, self.methods.values(), dagger=self.dagger, brief=brief)

    @property
    def interval_note(self) -> str:
        """Say what the intervals cover, and how much the seeds differ."""
        text = "Intervals cover the draw of episodes from these images, not the luck of training."
        if self.cells[0].row.protocol.by_image:
            text = "Intervals cover both the draws of examples and the test images."
            if len(self.seeds) == 1:
                text = "With one seed, intervals cover the test images, not the draw of examples."
        entries = map(finished, self._outcomes.values())
        if spreads := [_seed_spread(own) for own in entries if len(own) == len(self.seeds) > 1]:
            text += f" Between seeds, the standard deviation is at most {max(spreads):.2f}."
        return text


def grids(cells: Sequence[Cell], *, dagger: bool = False) -> dict[str, Grid]:
    """Return a grid for each dataset, by its name."""
    datasets = grouped(cells, lambda cell: cell.dataset)
    return {name: Grid(own, dagger=dagger) for name, own in datasets.items()}


def _seed_spread(seeds: Sequence[Result]) -> float:
    return stdev(fmean(result.accuracies) for result in seeds)

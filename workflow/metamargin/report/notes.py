"""What a reader must know beside the numbers: the data, the budget and ρ."""

from collections.abc import Iterable, Sequence
from typing import Any

from metamargin import datasets
from metamargin.planning.cells import Cell
from metamargin.report.results import Result, results_of
from metamargin.wording import count


def data_notes(results: Iterable[Result]) -> list[str]:
    """Return what a reader must know about the images and the runs behind some results."""
    notes = []
    for result in results:
        pretrained = result.evaluation.training.run.pretrained
        notes += store_notes(result.record["data"], pretrained.name if pretrained else None)
        if result.diverged:
            shown = "so its best model from before then is shown"
            notes.append(f"{_title(result)} diverged with ρ = {result.rho:g}, {shown}.")
    return list(dict.fromkeys(notes))


def store_notes(stores: Sequence[dict[str, Any]], pretrained: str | None = None) -> list[str]:
    """Return the notes on a split's stores. The last is the one that is tested on."""
    notes = [note for facts in stores[:-1] for note in datasets.notes(facts)]
    return list(dict.fromkeys(notes + datasets.notes(stores[-1], pretrained)))


def budget_note(cells: Sequence[Cell]) -> str:
    """Say how long the cells' runs train."""
    titles: dict[str, dict[str, None]] = {}
    for cell in cells:
        info, budget = cell.info, cell.candidates[0].budget
        words = count(budget, "epoch" if info.pretrains else "episode")
        if info.episodes_per_update > 1:
            words = f"{count(budget, 'update')} on {budget * info.episodes_per_update:,} episodes"
        titles.setdefault(words, {})[info.title] = None
    usual = max(titles, key=lambda words: len(titles[words]))
    others = [f"{', '.join(titles[words])}: {words}" for words in titles if words != usual]
    return f"Trained for {usual}" + (f" ({'; '.join(others)})." if others else ".")


def divergence_notes(results: Iterable[Result]) -> list[str]:
    """Name the candidates that lost by diverging."""
    lost = ((_title(each), rho) for each in results for rho in each.diverged_rhos)
    return [
        f"{run} diverged with ρ = {rho:g}, which is left out." for run, rho in dict.fromkeys(lost)
    ]


def _title(result: Result) -> str:
    return f"{result.cell.shot}-shot {result.cell.info.title}"


def rho_note(results: Sequence[Result]) -> str:
    """Say which ρ the results have, or were chosen from."""
    results = [result for result in results if result.rho is not None]
    offered = {each.training.run.rho or 0 for result in results for each in result.cell.candidates}
    values = ", ".join(f"{rho:g}" for rho in sorted(offered))
    if any(len(result.cell.candidates) > 1 for result in results):
        chosen = f"ρ is chosen on validation classes from {values}; summary.csv has each choice."
        return " ".join([chosen, *divergence_notes(results)])
    return f"ρ = {values}{', by method' if len(offered) > 1 else ''}." if offered else ""


def training_notes(cells: Sequence[Cell]) -> list[str]:
    """Return the notes on the data, the budget and ρ, which every table of accuracies has."""
    results = results_of(cells)
    return [*data_notes(results), budget_note(cells), rho_note(results)]

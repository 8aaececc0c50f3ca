"""Spreading a study's config out into its cells and their jobs. It is done once, in planning."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import chain, product

from metamargin.errors import UserError
from metamargin.planning import Settings
from metamargin.planning.cell_maker import CellMaker
from metamargin.planning.cells import Cell, linked
from metamargin.planning.datasets import Dataset
from metamargin.planning.entries import Entry, StudyConfig
from metamargin.planning.measurements import Bounds, Measurement
from metamargin.planning.rows import Row
from metamargin.planning.study import Comparison, Study, Sweeps
from metamargin.protocols import PROTOCOLS

#: The loss that has a ρ to sweep.
SWEPT_LOSS = "multi_margin"


def resolve(config: StudyConfig, datasets: dict[str, Dataset]) -> Study:
    """Return the study that a checked config describes."""
    keys, swept = config.keys, _swept_entry(config)
    entries = {entry.name: entry for entry in config.entries(keys["methods"])}
    maker = CellMaker(config, datasets, entries)
    places = [
        (entry, dataset, loss, shot)
        for dataset, entry in product(keys["datasets"], entries.values())
        if dataset in entry.get("datasets")
        for shot, loss in product(entry.get("shots"), keys["losses"])
    ]
    rows = [maker.cells(*place, {}) for place in places]
    cells = linked(chain(*rows))
    if lone := next((x for x in cells if x.points and x.row.like and not x.leader), None):
        raise UserError(
            f"{config.key}.variants: {lone.method} takes the choices of '{lone.row.like}', "
            f"which has no {lone.shot}-shot row on {lone.dataset} with its backbone. Add one."
        )
    starts = (job.head or job.training.start for cell in cells for job in cell.candidates)
    if keys.get("init_from") and not any(starts):
        raise UserError(f"{config.key}.init_from: no row but the one that it names uses it.")
    untrained = [
        cell
        for seeds in (rows if keys.get("score_untrained") else [])
        for cell in _untrained(maker, seeds[0])
    ]
    measured = [name for name, entry in (entries | {swept.name: swept}).items() if _bounded(entry)]
    given = {key: value for key, value in keys["bounds"].items() if key != "methods"}
    bounds = Bounds(**given, rows=measured, asked=config.asks_for_bounds)
    theory = _theory_sweeps(maker, swept) if swept.name in measured else {}
    curves = {
        key: _curves(maker, swept, swept.get("shots"), _sweep_points(config, key))
        for key in ("train_episodes", "rhos")
    }
    sweeps = Sweeps(config.sweeps["dataset"], swept.name, SWEPT_LOSS, config.sweeps["rho"])
    swept_row = None
    if theory or any(curves.values()):
        swept_row = Row.of(swept, sweeps.dataset, sweeps.loss, min(swept.get("shots")))
    return Study(
        name=config.name,
        config=keys,
        datasets=datasets,
        plugins=config.plugins,
        cells=cells,
        untrained=linked(untrained),
        tests=[maker.tested(cells, test) for test in keys.get("tests", [])],
        sweep_cells=curves,
        theory_sweeps=theory,
        trainings=maker.trainings,
        measurements=_measurements(bounds, chain(*theory.values()), cells),
        sweeps=sweeps,
        swept=swept_row,
        bounds=bounds,
        compare=[Comparison(**own) for own in config.comparisons],
        interval=keys.get("interval", "episodes"),
        claims=keys.get("claims"),
        device=keys["device"],
        old_names=list(config.old_names),
    )


def _swept_entry(config: StudyConfig) -> Entry:
    """Return the swept method's first entry that has the swept dataset, or else its first."""
    entries = [*config.entries([config.sweeps["method"]])]
    return next((x for x in entries if config.sweeps["dataset"] in x.get("datasets")), entries[0])


def _bounded(entry: Entry) -> bool:
    """Return whether an entry gets transfer bounds. They need training, and tasks of one shape."""
    alike = PROTOCOLS[entry.get("protocol")].fixed_shape and not entry.get("query_imbalance")
    trained = not entry.info.head_only and entry.get(entry.info.budget_key) > 0
    return alike and trained and entry.method in entry.get("bounds").get("methods", [entry.method])


def _untrained(maker: CellMaker, cell: Cell) -> list[Cell]:
    """Return each seed's network before the training of a cell's row.

    The losses share one, unless the method adapts by its loss or starts from a run.
    """
    info, source = cell.info, cell.candidates[0].training.source
    loss = cell.loss if info.adapts or source else maker.study.keys["losses"][0]
    changes = {info.budget_key: 0} | ({"train_episodes": 0} if info.head_only else {})
    shared = maker.cells(maker.reported[cell.method], cell.dataset, loss, cell.shot, changes)
    row = replace(cell.row, budget=0)
    return [replace(seed, row=row) for seed in shared]


def _sweep_points(config: StudyConfig, key: str) -> list[Settings]:
    """Return the changes that a key of `sweeps` makes to the swept entry, one for each value."""
    changed = "way" if key == "ways" else key
    values = sorted(config.sweeps.get(key, []))
    return [{changed: [value] if key == "rhos" else value} for value in values]


def _curves(maker: CellMaker, swept: Entry, shots: list[int], points: list[Settings]) -> list[Cell]:
    """Return a curve's cells for each shot and seed."""
    sweeps = maker.study.sweeps
    cells: list[Cell] = []
    for shot in shots:
        changes = ({"rhos": [sweeps["rho"]], **point} for point in points)
        by_point = [maker.cells(swept, sweeps["dataset"], SWEPT_LOSS, shot, x) for x in changes]
        cells += chain(*zip(*by_point, strict=True))
    return cells


def _theory_sweeps(maker: CellMaker, swept: Entry) -> dict[str, list[Cell]]:
    """Return the theory figure's cells. Each panel varies one symbol, from the smallest shot."""
    if not swept.info.within_theory:
        return {}
    shots = sorted(swept.get("shots"))
    panels = {
        symbol: _curves(maker, swept, shots[:1], _sweep_points(maker.study, key))
        for symbol, key in {"n": "train_episodes", "rho": "rhos", "way": "ways"}.items()
    }
    if any(panels.values()) and len(shots) > 1:
        panels["m"] = _curves(maker, swept, shots, [{}])
    return {symbol: panels[symbol] for symbol in ("n", "m", "rho", "way") if panels.get(symbol)}


def _measurements(bounds: Bounds, swept: Iterable[Cell], cells: list[Cell]) -> list[Measurement]:
    """Plan a measurement of every candidate, since any of them might be chosen."""
    jobs: dict[tuple[str, ...], Measurement] = {}
    for group, reported in ((swept, False), (cells, True)):
        candidates = (x for cell in group if cell.method in bounds.rows for x in cell.candidates)
        for candidate in candidates:
            fresh = Measurement(
                candidate.training, candidate.test, candidate.options, bounds, candidate.test_crop
            )
            job = jobs.setdefault(fresh.key, fresh)
            job.budgets.add(candidate.budget)
            if reported:
                job.reported.add(candidate.budget)
    return list(jobs.values())

"""Theory against measurement: the gap beside the bound's terms, and the margins."""

import math
from pathlib import Path
from statistics import fmean
from typing import Any

import matplotlib
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from metamargin.catalogue import name_of
from metamargin.planning.cells import Cell
from metamargin.planning.jobs import Evaluation
from metamargin.planning.study import Study
from metamargin.report.declaration import Row, rounded
from metamargin.report.figures.canvas import MARKERS, STYLE, colour, log_ticks, save
from metamargin.report.headings import task_title
from metamargin.report.notes import store_notes
from metamargin.report.results import results_of
from metamargin.report.summary import identify
from metamargin.storage.files import write_csv
from metamargin.theory.reports.rows import OBSERVED_B, TERMS, Measured, measured, measured_cells
from metamargin.wording import count

AXES = {"n": "Training tasks n", "m": "Examples per task m", "rho": "Margin ρ", "way": "Classes k"}
CURVES = {
    "examples_term": r"$A/\sqrt{m}$",
    "tasks_term": r"$A/\sqrt{n}$",
    "confidence_term": r"$c/\sqrt{n}$",
}
#: Percentiles outside these would squeeze the rest of the margins into a sliver.
SHOWN = (1, 99)


@matplotlib.rc_context(STYLE)
def draw_theory(study: Study, stem: Path) -> None:
    """Draw the measured gap and Theorem 1's terms against each symbol that is swept."""
    models = [
        (symbol, cell, _measured(study, cell.candidates[0]))
        for symbol, cells in study.theory_sweeps.items()
        for cell in cells
    ]
    rows = [_theory_point(*model) for model in models]
    write_csv(stem.with_suffix(".csv"), [*rows[0]], map(rounded, rows))
    symbols, settings = [*study.theory_sweeps], study.bounds
    figure = Figure(figsize=(max(4.2, 0.6 + 1.65 * len(symbols)), 4.4), layout="constrained")
    grid = figure.subplots(2, len(symbols), sharex="col", sharey="row", squeeze=False)
    points = pd.DataFrame(rows)
    for symbol, (above, below) in zip(symbols, grid.T, strict=True):
        own = points[points["swept"] == symbol]
        curve = own.groupby(symbol)[["gap", "gap_ci95", *CURVES]].mean()
        _gap_and_terms(above, below, curve.astype(float))
        below.set(xlabel=AXES[symbol])
        if symbol == "rho":
            log_ticks(below, [*curve.index])
        else:
            below.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10], integer=True))
            below.xaxis.set_major_formatter(FuncFormatter(_thousands))
    grid[0, 0].set(ylabel="Measured gap in ramp loss")
    grid[1, 0].set(ylabel="Terms of Theorem 1")
    figure.align_ylabels()
    handles = grid[1, 0].get_legend_handles_labels()
    for text in figure.legend(*handles, loc="outside upper center", ncols=4, frameon=False).texts:
        text.set(parse_math=True, math_fontfamily="stix")
    swept = study.swept
    assert swept
    notes = [
        f"{swept.loss_info.title} {swept.title} on {study.datasets[swept.dataset].title}, "
        f"{count(len(study.seeds), 'seed')}. Unless varied: "
        f"{task_title(study, swept.protocol.shot)}, "
        f"ρ = {study.sweeps.rho:g}, {count(swept.budget, 'episode')}.",
        "The gap is the ramp loss on test queries minus the empirical one, which the terms' sum "
        "is meant to bound. Bands are 95% intervals over episodes.",
        f"Assumed: v = {settings.v:g}, C0 = {settings.c0:g}, δ = {settings.delta:g}; {OBSERVED_B}.",
    ]
    save(figure, [*notes, *store_notes(models[0][2].data)], stem)


@matplotlib.rc_context(STYLE)
def draw_margins(study: Study, stem: Path) -> None:
    """Draw the margins' distributions on the first dataset. The CSV file has all datasets."""
    results = results_of(measured_cells(study))
    models = [(result.cell, _measured(study, result.evaluation)) for result in results]
    rows: list[Row] = [
        identify(cell, model.job.training.run.rho)
        | {"classes": part, "percentile": percentile, "margin": margin}
        for cell, model in models
        for part in ("train", "test")
        for percentile, margin in enumerate(model.record[part]["query"]["margins"])
    ]
    write_csv(stem.with_suffix(".csv"), [*rows[0]], map(rounded, rows))
    points, dataset = pd.DataFrame(rows), results[0].cell.dataset
    points["method"] = [name_of(row["method"], row["variant"]) for row in rows]
    points = points[(points["dataset"] == dataset) & points["percentile"].between(*SHOWN)]
    panels = list(points.groupby(["method", "shot"], sort=False))
    across = min(len(panels), 3)
    down = math.ceil(len(panels) / across)
    size = (max(4.2, 0.6 + 2.2 * across), 1.4 + 1.4 * down)
    figure = Figure(figsize=size, layout="constrained")
    grid = figure.subplots(down, across, sharey=True, squeeze=False)
    for number, axes in enumerate(grid.flat):
        if number >= len(panels):
            axes.remove()
            continue
        (method, shot), own = panels[number]
        _distributions(axes, own, study)
        axes.set(title=f"{study.info(str(method)).title}, {shot}-shot", ylim=(0, 100))
        axes.set(xlabel="Margin" if number + across >= len(panels) else "")
        axes.set(ylabel="" if number % across else "Queries below (%)")
    handles = grid[0, 0].get_legend_handles_labels()
    figure.legend(*handles, loc="outside upper center", ncols=2, frameon=False)
    notes = [
        f"Margins of queries on {study.datasets[dataset].title}, {task_title(study)}, "
        f"{count(len(study.seeds), 'seed')}: the true class's score minus the best "
        "other. A curve crosses zero at the error rate."
    ]
    save(figure, [*notes, *store_notes(models[0][1].data)], stem)


def _measured(study: Study, evaluation: Evaluation) -> Measured:
    model = measured(study, evaluation)
    assert model, "the figure's rule has the measurement as an input"
    return model


def _theory_point(symbol: str, cell: Cell, model: Measured) -> Row:
    job, facts = model.job, model.facts()
    point = {"swept": symbol, **identify(cell, job.rho), "way": job.test.protocol.way}
    point |= {key: facts[key] for key in ("m", "n", "b", "test_query_ramp", "gap", "gap_ci95")}
    point["accuracy"] = 100 * (1 - fmean(model.record["test"]["query"]["error"]))
    return point | dict.fromkeys(TERMS) | model.terms(job.settings.delta).get("theorem_1", {})


def _gap_and_terms(above: Axes, below: Axes, curve: pd.DataFrame) -> None:
    x, gap, half_width = curve.index, curve["gap"], curve["gap_ci95"]
    above.axhline(0, color="0.6", linewidth=0.6)
    above.plot(x, gap, color="0.15", marker="o", markersize=3.5)
    above.fill_between(x, gap - half_width, gap + half_width, color="0.15", alpha=0.15, linewidth=0)
    for number, (term, label) in enumerate(CURVES.items()):
        style: dict[str, Any] = {"color": colour(number), "marker": MARKERS[number]}
        below.plot(x, curve[term], markersize=3.5, label=label, **style)
    below.axhline(1, color="0.3", linestyle="--", linewidth=0.8, label="Vacuous above")
    below.set(yscale="log")
    below.yaxis.set_major_locator(LogLocator(numticks=6))
    below.yaxis.set_minor_locator(NullLocator())
    below.yaxis.set_major_formatter("{x:,.10g}")


def _distributions(axes: Axes, points: pd.DataFrame, study: Study) -> None:
    losses = study.losses
    axes.axvline(0, color="0.5", linewidth=0.6)
    colours = {loss: colour(number) for number, loss in enumerate(losses)}
    for (loss, part), own in points.groupby(["loss", "classes"], sort=False):
        curve = own.groupby("percentile")["margin"].mean()
        classes = "test" if part == "test" else "training"
        label = f"{study.loss_info(str(loss)).title}, {classes} classes"
        style = "-" if part == "test" else "--"
        axes.plot(curve, curve.index, style, color=colours[str(loss)], linewidth=1.1, label=label)


def _thousands(value: float, _: Any) -> str:
    return f"{value / 1000:g}k" if value >= 10_000 else f"{value:,.0f}"

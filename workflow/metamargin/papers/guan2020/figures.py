"""The paper's Figure 1: accuracy against the training budget, and against ρ."""

import textwrap
from functools import partial
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from metamargin.planning.study import Study
from metamargin.report.figures.canvas import MARKERS, STYLE, colour, log_ticks, save
from metamargin.report.headings import task_title
from metamargin.report.notes import data_notes
from metamargin.report.results import Result, estimate, grouped, results_of
from metamargin.report.summary import identify
from metamargin.storage.files import write_csv
from metamargin.wording import count


@matplotlib.rc_context(STYLE)
def draw_sweep(study: Study, stem: Path, key: str) -> None:
    """Draw test accuracy against a key of `sweeps`. Nothing is ever chosen from it."""
    results = results_of(study.sweep_cells[key])
    points = _points(results)
    write_csv(stem.with_suffix(".csv"), [*points[0]], points)
    first = results[0]
    figure = Figure(figsize=(4.2, 3.3), layout="constrained")
    axes = figure.subplots()
    if key == "rhos":
        unit = "epoch" if first.cell.info.pretrains else "episode"
        fixed = count(first.evaluation.budget, unit)
        _curves(axes, points, "rho")
        axes.set(xlabel="Margin ρ")
        log_ticks(axes, sorted({point["rho"] for point in points}))
    else:
        fixed = f"ρ = {first.rho:g}"
        _curves(axes, points, "train_episodes")
        axes.set(xlabel="Training episodes n")
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=True))
        axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    title = (
        f"{first.cell.loss_info.title} {first.cell.info.title} on "
        f"{study.datasets[first.cell.dataset].title}, {task_title(study)}, {fixed}"
    )
    axes.set(title=textwrap.fill(title, 68), ylabel="Test accuracy (%)")
    save(figure, ["Bands are 95% intervals over episodes.", *data_notes(results)], stem)


draw_budgets, draw_rhos = (partial(draw_sweep, key=key) for key in ("train_episodes", "rhos"))


def _points(results: list[Result]) -> list[dict[str, Any]]:
    seeds = grouped(results, lambda run: (run.cell.shot, run.rho, run.evaluation.budget))
    points = []
    for (_, rho, budget), group in seeds.items():
        cell, mean = group[0].cell, estimate(group)
        point = {key: value for key, value in identify(cell, rho).items() if key != "seed"}
        point["train_episodes"] = None if cell.info.pretrains else budget
        point |= {"accuracy": round(mean.accuracy, 4), "ci95": round(mean.ci95, 4)}
        points.append(point | {"note": " ".join(data_notes(group))})
    return points


def _curves(axes: Axes, points: list[dict[str, Any]], swept: str) -> None:
    curves = sorted(grouped(points, lambda point: point["shot"]).items())
    for number, (shot, curve) in enumerate(curves):
        x, y, half_width = (
            np.array([point[key] for point in curve]) for key in (swept, "accuracy", "ci95")
        )
        marker = MARKERS[number % len(MARKERS)]
        axes.plot(x, y, color=colour(number), marker=marker, markersize=4, label=f"{shot}-shot")
        axes.fill_between(
            x, y - half_width, y + half_width, color=colour(number), alpha=0.2, linewidth=0
        )
    axes.margins(y=0.12)
    axes.legend(frameon=False, reverse=True)

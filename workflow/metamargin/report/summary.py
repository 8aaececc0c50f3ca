"""summary.csv, with a row per reported run, and episodes.csv, with a row per test episode."""

from pathlib import Path
from typing import Any

from metamargin.catalogue import CONV4, parts_of
from metamargin.planning.cells import Cell
from metamargin.planning.study import Study
from metamargin.report.declaration import Report
from metamargin.report.notes import data_notes, divergence_notes
from metamargin.report.results import Result, estimate, results_of
from metamargin.storage.files import write_csv

KEYS = ("dataset", "method", "variant", "loss", "shot", "rho", "seed")
COLUMNS = (
    *KEYS,
    *("train_episodes", "accuracy", "ci95", "model", "validation_accuracy"),
    *("way", "query", "image_size", "test_episodes", "episodes_seen", "pretrain_epochs"),
    *("chosen_step", "train_seconds", "precision", "device", "code", "data", "source_side", "note"),
    "backbone",
)


def write_summary(study: Study, path: Path) -> None:
    """Write a row for each finished cell."""
    write_csv(path, COLUMNS, map(row, results_of(study.cells)))


def write_episodes(study: Study, path: Path) -> None:
    """Write a row for each test episode of each finished cell."""
    rows = (
        identify(result.cell, result.rho) | {"episode": number, "accuracy": round(accuracy, 4)}
        for result in results_of(study.cells)
        for number, accuracy in enumerate(result.accuracies)
    )
    write_csv(path, (*KEYS, "episode", "accuracy"), rows)


def identify(cell: Cell, rho: float | None) -> dict[str, Any]:
    """Return the columns that say which run a row is of."""
    values = (cell.dataset, *parts_of(cell.method), cell.loss, cell.shot, rho, cell.seed)
    return dict(zip(KEYS, values, strict=True))


def row(result: Result) -> dict[str, Any]:
    """Return a result's row of summary.csv."""
    evaluation, training = result.evaluation, result.record["training"]
    run, budget, mean = evaluation.training.run, evaluation.budget, estimate([result])
    episodic, tasks = not run.info.pretrains, evaluation.test.protocol
    validated = result.record["validation_accuracy"]
    chosen = [
        f"Validation chose {key} = {x:.4g}." for key, x in result.record.get("chosen", {}).items()
    ]

    def recorded(key: str) -> str:
        return "; ".join(dict.fromkeys(entry[key] for entry in training["provenance"]))

    return {
        **identify(result.cell, result.rho),
        "train_episodes": budget if episodic else None,
        "accuracy": round(mean.accuracy, 4),
        "ci95": round(mean.ci95, 4),
        "model": result.model,
        "validation_accuracy": None if validated is None else round(validated, 4),
        "way": result.way,
        "query": tasks.query if tasks.fixed_shape else None,
        "image_size": training["run"]["image_size"],
        "test_episodes": len(result.accuracies),
        "episodes_seen": budget * run.info.episodes_per_update if episodic else None,
        "pretrain_epochs": None if episodic else budget,
        "chosen_step": training["chosen_step"],
        "train_seconds": round(training["seconds"], 1),
        "precision": training["precision"],
        "device": recorded("device"),
        "code": recorded("code"),
        "data": run.data,
        "source_side": min(facts["source_side"] for facts in result.record["data"]),
        "note": " ".join(data_notes([result]) + divergence_notes([result]) + chosen),
        "backbone": run.backbone or CONV4,
    }


REPORTS = [
    Report("summary.csv", write_summary, about="a row per run"),
    Report("episodes.csv", write_episodes),
]

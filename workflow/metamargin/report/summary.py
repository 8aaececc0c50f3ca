"""summary.csv, with a row per tabled run, and episodes.csv, with a row per test episode."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from metamargin.catalogue import CONV4, parts_of
from metamargin.planning.cells import Cell
from metamargin.report.notes import data_notes
from metamargin.report.results import Result, estimate
from metamargin.storage.files import write_csv

KEYS = ("dataset", "method", "variant", "loss", "shot", "rho", "seed")
COLUMNS = (
    *KEYS,
    *("train_episodes", "accuracy", "ci95", "model", "validation_accuracy"),
    *("way", "query", "image_size", "test_episodes", "episodes_seen", "pretrain_epochs"),
    *("chosen_step", "train_seconds", "precision", "device", "code", "data", "source_side", "note"),
    "backbone",
)


def write_summary(path: Path, results: Sequence[Result]) -> None:
    write_csv(path, COLUMNS, map(row, results))


def write_episodes(path: Path, results: Sequence[Result]) -> None:
    rows = (
        identify(result.cell, result.rho) | {"episode": number, "accuracy": round(accuracy, 4)}
        for result in results
        for number, accuracy in enumerate(result.accuracies)
    )
    write_csv(path, (*KEYS, "episode", "accuracy"), rows)


def identify(cell: Cell, rho: float | None) -> dict[str, Any]:
    """The columns that say which run a row is of."""
    values = (cell.dataset, *parts_of(cell.method), cell.loss, cell.shot, rho, cell.seed)
    return dict(zip(KEYS, values, strict=True))


def row(result: Result) -> dict[str, Any]:
    evaluation, training = result.evaluation, result.record["training"]
    run, budget, figures = evaluation.training.run, evaluation.budget, estimate([result])
    episodic = not run.info.pretrains

    def recorded(key: str) -> str:
        return "; ".join(dict.fromkeys(each[key] for each in training["provenance"]))

    return {
        **identify(result.cell, result.rho),
        "train_episodes": budget if episodic else None,
        "accuracy": round(figures.accuracy, 4),
        "ci95": round(figures.ci95, 4),
        "model": evaluation.model,
        "validation_accuracy": round(result.record["validation_accuracy"], 4),
        "way": evaluation.test.way,
        "query": evaluation.test.query,
        "image_size": training["run"]["image_size"],
        "test_episodes": evaluation.test.count,
        "episodes_seen": budget * run.info.episodes_per_update if episodic else None,
        "pretrain_epochs": None if episodic else budget,
        "chosen_step": training["chosen_step"],
        "train_seconds": round(training["seconds"], 1),
        "precision": training["precision"],
        "device": recorded("device"),
        "code": recorded("code"),
        "data": run.data,
        "source_side": min(facts["source_side"] for facts in result.record["data"]),
        "note": " ".join(data_notes([result])),
        "backbone": run.backbone or CONV4,
    }

"""The job that scores one model, and keeps each episode's result."""

import logging
from pathlib import Path
from typing import Any

import torch

from metamargin.data.episodes import Episodes
from metamargin.data.splits import Split
from metamargin.data.transforms import Transform
from metamargin.evaluation.confusions import most_confused
from metamargin.evaluation.scoring import Scorer
from metamargin.models import saved
from metamargin.run import Run
from metamargin.runtime import devices
from metamargin.storage.files import write_record
from metamargin.storage.naming import digest

log = logging.getLogger(__name__)


def evaluate(
    model: Path,
    split: Split,
    validation: Episodes,
    test: Episodes,
    options: dict[str, Any],
    device: torch.device,
    output: Path,
) -> None:
    """Score a model on the stored validation and test episodes, and write each episode's accuracy.

    The validation accuracy later chooses among a cell's candidates.
    """
    method, training = saved.load(model, **options)
    method.to(device)
    transform = Transform.of(Run(**training["run"]))
    on_validation = Scorer(split, validation, transform, device).accuracies(method)
    scorer = Scorer(split, test, transform, device)
    predictions = scorer.predictions(method)
    on_test = scorer.grade(predictions)
    log.info("%.2f%% over %d test episodes", on_test.mean(), len(on_test))
    record = {
        "training": training,
        "options": options,
        "data": split.facts,
        "provenance": devices.describe(device),
        "validation_accuracy": on_validation.mean(),
        "episodes": digest(rows=test.rows.tolist()),
        "accuracies": on_test.tolist(),
        "confusions": most_confused(split.subsets["test"], test, predictions),
    }
    write_record(output, "evaluation", record)

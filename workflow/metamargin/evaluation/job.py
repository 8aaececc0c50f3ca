"""The job that scores one model, and keeps each episode's result."""

import logging
from pathlib import Path
from typing import Any

import torch

from metamargin.data.episodes import Episodes
from metamargin.data.splits import Split
from metamargin.data.transforms import Transform
from metamargin.evaluation.confusions import confusion_matrix, most_confused
from metamargin.evaluation.features import Features
from metamargin.evaluation.scoring import Scorer
from metamargin.models import heads, saved
from metamargin.run import Run, kept_features
from metamargin.runtime import devices
from metamargin.storage.files import write_record
from metamargin.storage.integrity import sha256_of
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
    *,
    head: dict[str, str] | None = None,
    test_split: Split | None = None,
) -> None:
    """Score a model on the stored validation and test episodes, and write each episode's accuracy.

    The validation accuracy later chooses among a cell's candidates. `head` is another method
    that scores the model's features, with the `options`. `test_split` is another dataset's.
    """
    method, training = saved.load(model, **({} if head else options))
    run, test_split = Run(**training["run"]), test_split or split
    if head:
        method = heads.on_backbone(heads.class_of(run, **head), options, method, run)
    method.to(device)
    transform = Transform.of(run)
    folder = kept_features(model) / sha256_of(model) if head else None
    features = Features(method, transform, device, folder)

    def scorer_of(split: Split, episodes: Episodes) -> Scorer:
        scorer = Scorer(split, episodes, transform, device)
        if head:
            features.give_to(scorer, split.subsets[episodes.part])
        return scorer

    if head:
        features.give_centre(split.subsets["train"])
    on_validation = scorer_of(split, validation).accuracies(method)
    scorer, subset = scorer_of(test_split, test), test_split.subsets["test"]
    predictions = scorer.predictions(method)
    on_test = scorer.grade(predictions)
    log.info("%.2f%% over %d test episodes", on_test.mean(), len(on_test))
    record = {
        "training": training,
        "options": options,
        "data": split.facts + ([] if test_split is split else test_split.facts),
        "provenance": devices.describe(device),
        "validation_accuracy": on_validation.mean(),
        "episodes": digest(rows=test.rows.tolist()),
        "accuracies": on_test.tolist(),
        "confusions": most_confused(subset, test, predictions),
        "classes": {name: len(rows) for name, rows in subset.classes.items()},
        "confusion_matrix": confusion_matrix(subset, test, predictions),
    }
    write_record(output, "evaluation", record)

"""The job that scores one model, and keeps each episode's result."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from metamargin.data.episodes import Episodes, in_drawn_order
from metamargin.data.splits import Split
from metamargin.data.transforms import Transform
from metamargin.evaluation.confusions import Answers
from metamargin.evaluation.features import Features
from metamargin.evaluation.scoring import Scorer
from metamargin.fingerprint import scoring_fingerprint
from metamargin.methods._head import Head
from metamargin.models import guards, heads, plugins, saved
from metamargin.models.head_file import StoredHead
from metamargin.run import Run, kept_features
from metamargin.runtime import devices
from metamargin.storage.files import write_record
from metamargin.storage.integrity import sha256_of, weights_digest
from metamargin.storage.naming import digest

log = logging.getLogger(__name__)


def evaluate(
    model: Path,
    split: Split,
    validation: Sequence[Episodes],
    test: Sequence[Episodes],
    options: dict[str, Any],
    device: torch.device,
    output: Path,
    *,
    head: dict[str, str] | None = None,
    head_file: Path | None = None,
    test_split: Split | None = None,
    test_crop: str | None = None,
) -> None:
    """Score a model on the stored validation and test episodes, and write each episode's accuracy.

    The validation accuracy later chooses among a cell's candidates. `head` is another method
    that scores the model's features, with the `options`, and is saved as `head_file`. `test_split`
    is another dataset's. `test_crop` takes the place of the model's own.
    """
    method, training = saved.load(model, **({} if head else options))
    guards.set_strict(method, True)
    run, test_split = Run(**training["run"]), test_split or split
    run = replace(run, test_crop=test_crop or run.test_crop)
    if head:
        method = heads.on_backbone(heads.class_of(run, **head), options, method, run)
    method.to(device)
    transform = Transform.of(run)
    # Features depend on the weights, the crop and the code, but not on the head.
    key = digest(model=sha256_of(model), crop=run.test_crop, code=scoring_fingerprint(run, None))
    folder = kept_features(model) / key if head else None
    features = Features(method, transform, device, folder)

    def score(split: Split, groups: Sequence[Episodes]) -> tuple[np.ndarray, list[np.ndarray]]:
        """Return each episode's accuracy, and each group's predicted labels."""
        scorers = [Scorer(split, group, transform, device) for group in groups]
        if head or (len(groups) > 1 and not method.adapts_backbone):
            features.give_to(scorers, split.subsets[groups[0].part])
        predictions = [scorer.predictions(method) for scorer in scorers]
        return in_drawn_order(groups, [*map(Scorer.grade, scorers, predictions)]), predictions

    if head:
        features.give_centre(split.subsets["train"])
    on_validation, _ = score(split, validation)
    (on_test, predictions), subset = score(test_split, test), test_split.subsets["test"]
    answers = Answers(subset, test, predictions)
    log.info("%.2f%% over %d test episodes", on_test.mean(), len(on_test))
    record = {
        "training": training,
        "options": options,
        "code": scoring_fingerprint(run, head),
        "weights": weights_digest(model),
        "data": split.facts + ([] if test_split is split else test_split.facts),
        "provenance": devices.describe(device),
        "validation_accuracy": on_validation.mean(),
        "episodes": digest(rows=[rows for group in test for rows in group.rows.tolist()]),
        "accuracies": on_test.tolist(),
        "confusions": answers.most_confused(),
        "classes": {name: len(rows) for name, rows in subset.classes.items()},
        "confusion_matrix": answers.confusion_matrix(),
    }
    if head and head_file:
        plugins.trust(filter(None, [head.get("plugin")]))
        centre = method.centre if isinstance(method, Head) else None
        StoredHead(model, head, options, run.test_crop, centre).save(head_file)
        record["model"] = head_file.as_posix()
    write_record(output, "evaluation", record)

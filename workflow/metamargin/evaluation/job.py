"""The job that scores one model, and keeps each episode's result."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from metamargin.backbones.texts import Texts
from metamargin.data.episodes import Episodes, in_drawn_order
from metamargin.data.splits import Split
from metamargin.evaluation.confusions import Answers
from metamargin.evaluation.opening import open_for_scoring
from metamargin.evaluation.scoring import Scorer, choose_options
from metamargin.fingerprint import scoring_fingerprint
from metamargin.methods._head import Head
from metamargin.models import plugins
from metamargin.models.head_file import StoredHead
from metamargin.runtime import devices
from metamargin.storage.files import write_record
from metamargin.storage.integrity import weights_digest
from metamargin.storage.naming import digest
from metamargin.wording import count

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
    texts: Sequence[Texts | None] = (None, None),
) -> None:
    """Score a model on the stored validation and test episodes, and write each episode's accuracy.

    The validation accuracy later chooses among a cell's candidates. `head` is another method
    that scores the model's features, with the `options`, and is saved as `head_file`. `test_split`
    is another dataset's. `test_crop` takes the place of the model's own. `texts` are those of the
    validation and of the test classes.
    """
    features, run, training = open_for_scoring(model, head, options, test_crop, device)
    method, test_split = features.method, test_split or split
    if head:
        features.give_centre(split)
    validators = features.scorers(split, validation, texts[0])
    chosen = choose_options(method, validators)
    accuracies = [scorer.accuracies(method) for scorer in validators]
    on_validation = in_drawn_order(validation, accuracies).mean() if validation else None
    del validators  # with their features

    scorers, subset = features.scorers(test_split, test, texts[1]), test_split.subsets["test"]
    predictions = [scorer.predictions(method) for scorer in scorers]
    on_test = in_drawn_order(test, [*map(Scorer.grade, scorers, predictions)])
    log.info("%.2f%% over %s", on_test.mean(), count(len(on_test), "test episode"))
    paired_on = [rows for group in test for rows in group.rows.tolist()]
    if test_split.by_image:  # every seed's task has the same queries, and each counts by itself
        on_test, paired_on = scorers[0].grade_queries(predictions[0]), subset.rows.tolist()
    answers = Answers(subset, test, predictions)
    record = {
        "training": training,
        "options": options,
        **({"chosen": chosen} if chosen else {}),
        "code": scoring_fingerprint(run, head),
        "weights": weights_digest(model),
        "data": split.facts + ([] if test_split is split else test_split.facts),
        "provenance": devices.describe(device),
        "validation_accuracy": on_validation,
        "episodes": digest(rows=paired_on),
        "accuracies": on_test.tolist(),
        "confusions": answers.most_confused(),
        "classes": {name: len(rows) for name, rows in subset.classes.items()},
        "confusion_matrix": answers.confusion_matrix(),
    }
    if head and head_file:
        plugins.trust(filter(None, [head.get("plugin")]))
        centre = method.centre if isinstance(method, Head) else None
        prompts = texts[0].prompts if texts[0] else ()
        StoredHead(model, head, options | chosen, run.test_crop, centre, prompts).save(head_file)
        record["model"] = head_file.as_posix()
    write_record(output, "evaluation", record)

"""Evaluation files with invented accuracies, so that the reports can be tested without training."""

from pathlib import Path

from metamargin.files import write_record

FULL_CUB = {"layout": "cub", "classes": 200, "images": 11_788, "source_side": 357}


def invent(evaluation, accuracies=(60, 70), validation=50, data=FULL_CUB):
    training = {"chosen_step": 1, "seconds": 1.0, "precision": "float32"}
    training["provenance"] = [{"device": "cpu", "code": "0"}]
    record = {"training": training, "data": [data], "validation_accuracy": validation}
    write_record(Path(evaluation.path), "evaluation", record | {"accuracies": list(accuracies)})

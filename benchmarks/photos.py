"""How well `predict` and `assess` do on six classes of eight photos, with a pretrained backbone.

    python -m benchmarks.photos CUB_200_2011/images timm/resnet18.a1_in1k

The heads are compared on every other class. All else is measured on the remaining classes.
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

import numpy as np
import torch
from torch import Tensor

import metamargin
from benchmarks import markdown
from benchmarks.heads import head
from metamargin.catalogue import METHODS
from metamargin.inference import calibration
from metamargin.inference.opening import DEFAULT_HEAD

TASKS, WAY, SHOT, IMAGES, BINS = 50, 6, 8, 30, 10
LABELS = torch.eye(WAY).repeat_interleave(SHOT, 0)
TRUTH = torch.arange(WAY).repeat_interleave(IMAGES - SHOT)
HEADS = [
    ("proto_net", {}),
    ("simple_shot", {}),
    ("finetune", {}),
    ("logistic", {}),
    ("logistic", {"features": "centred"}),
]


def tasks(features: Tensor) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    """Yield each task's support, its classes' other photos, and those of the other classes."""
    for seed in range(TASKS):
        random = np.random.default_rng(seed)
        drawn = features[random.permutation(len(features))][:, random.permutation(IMAGES)]
        yield tuple(x.flatten(0, 1) for x in (drawn[:WAY, :SHOT], drawn[:WAY, SHOT:], drawn[WAY:]))


def accuracy(scores: Tensor) -> float:
    return 100 * float((scores.argmax(1) == TRUTH).float().mean())


def heads(features: Tensor) -> list[list[str]]:
    rows = []
    for name, options in HEADS:
        method = head(name, **options)
        found = (method.score(x[None], LABELS, y[None])[0] for x, y, _ in tasks(features))
        rows.append(
            [f"{METHODS[name].title} {options or ''}", f"{fmean(map(accuracy, found)):.1f}"]
        )
    return rows


def calibrated(features: Tensor) -> list[list[str]]:
    method = head(DEFAULT_HEAD, **METHODS[DEFAULT_HEAD].default_head)
    classes, rows, sure, right = LABELS.argmax(1), [], [], []

    def score(support: Tensor, labels: Tensor, queries: Tensor) -> Tensor:
        return method.score(support[None], labels, queries[None])[0]

    for support, queries, strangers in tasks(features):
        scores, left_out = (
            score(support, LABELS, queries),
            calibration.left_out(score, support, LABELS),
        )
        found = calibration.assessment(left_out, classes, [""] * WAY, [""] * len(support))
        sure.append((scores * calibration.temperature(left_out, classes)).softmax(1).amax(1))
        right.append((scores.argmax(1) == TRUTH).float())
        least = calibration.threshold(
            calibration.left_out(calibration.familiarity, support, LABELS)
        )
        known, other = (
            calibration.familiarity(support, LABELS, x) >= least for x in (queries, strangers)
        )
        covered = found.low <= accuracy(scores) <= found.high
        rows.append(
            [accuracy(scores) / 100, covered, known.float().mean(), 1 - other.float().mean()]
        )
    gaps, bins = (
        torch.cat(sure) - torch.cat(right),
        (torch.cat(sure) * BINS).long().clamp(max=BINS - 1),
    )
    error = torch.bincount(bins, gaps).abs().sum() / len(gaps)
    titles = ("Accuracy", "Interval covers it", "Known birds kept", "Other birds rejected")
    means = [
        [title, f"{fmean(map(float, x)):.1%}"] for title, *x in zip(titles, *rows, strict=True)
    ]
    return [*means, ["Expected calibration error", f"{error:.3f}"]]


@torch.no_grad()
def main(folder: str, backbone: str) -> None:
    model = metamargin.load(backbone)
    classes = [sorted(each.glob("*.jpg"))[:IMAGES] for each in sorted(Path(folder).iterdir())]
    features = torch.stack([model.embed(each) for each in classes])
    print(markdown.table(["Head", "Accuracy, %"], heads(features[0::2])), end="\n\n")
    print(markdown.table([METHODS[DEFAULT_HEAD].title, backbone], calibrated(features[1::2])))


if __name__ == "__main__":
    main(*sys.argv[1:])

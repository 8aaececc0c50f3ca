"""How well each head does on six classes of eight photos, with a pretrained backbone.

    python -m benchmarks.photos CUB_200_2011/images timm/resnet18.a1_in1k

It takes every other class. `benchmarks.assess` measures the chosen head on the remaining ones.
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

TASKS, WAY, SHOT, IMAGES = 50, 6, 8, 30
LABELS = torch.eye(WAY).repeat_interleave(SHOT, 0)
TRUTH = torch.arange(WAY).repeat_interleave(IMAGES - SHOT)
HEADS = [
    ("proto_net", {}),
    ("simple_shot", {}),
    ("logistic", {}),
    ("logistic", {"features": "centred"}),
]


def tasks(features: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield each task's support, and its classes' other photos."""
    for seed in range(TASKS):
        random = np.random.default_rng(seed)
        drawn = features[random.permutation(len(features))][:, random.permutation(IMAGES)]
        yield drawn[:WAY, :SHOT].flatten(0, 1), drawn[:WAY, SHOT:].flatten(0, 1)


def accuracy(scores: Tensor) -> float:
    return 100 * float((scores.argmax(1) == TRUTH).float().mean())


def heads(features: Tensor) -> list[list[str]]:
    rows = []
    for name, options in HEADS:
        method = head(name, **options)
        found = (method.score(x[None], LABELS, y[None])[0] for x, y in tasks(features))
        rows.append(
            [f"{METHODS[name].title} {options or ''}", f"{fmean(map(accuracy, found)):.1f}"]
        )
    return rows


@torch.no_grad()
def main(folder: str, backbone: str) -> None:
    model = metamargin.load(backbone)
    folders = sorted(Path(folder).iterdir())[0::2]
    features = torch.stack([model.embed(sorted(own.glob("*.jpg"))[:IMAGES]) for own in folders])
    print(markdown.table(["Head", "Accuracy, %"], heads(features)))


if __name__ == "__main__":
    main(*sys.argv[1:])

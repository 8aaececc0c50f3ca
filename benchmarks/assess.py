"""What `assess`, `--probabilities` and `--unknown` say, against what is true of other photos.

    python -m benchmarks.assess CUB_200_2011/images timm/resnet18.a1_in1k

It takes the second class, the fourth and so on. The head and the interval were chosen on the rest.
"""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean

import numpy as np
import torch
from torch import Tensor

import metamargin
from benchmarks import markdown
from metamargin.inference import assessment, calibration
from metamargin.inference.fitted import FittedClassifier
from metamargin.inference.network import Network

TASKS, IMAGES, BINS = 200, 40, 10
SUPPORTS = {"2": [2] * 6, "4": [4] * 6, "8": [8] * 6, "2 to 12": [2, 2, 4, 4, 12, 12]}


def fit(network: Network, classes: Sequence[Tensor]) -> FittedClassifier:
    sizes = {str(number): len(examples) for number, examples in enumerate(classes)}
    return FittedClassifier(network, sizes, torch.cat([*classes]), None)


def assess(fitted: FittedClassifier, scores: Tensor) -> assessment.Assessment:
    wrong = assessment.mistakes(scores, fitted.targets, fitted.classes)
    return assessment.summarise(wrong, fitted.sizes, fitted.classes, [""] * len(scores))


def shuffled(features: Tensor, tasks: int) -> Iterator[Tensor]:
    """Yield the features (classes, images, width) with both in a new order for each task."""
    for seed in range(1000, 1000 + tasks):
        random = np.random.default_rng(seed)
        yield features[random.permutation(len(features))][:, random.permutation(IMAGES)]


def measure(
    network: Network, features: Tensor, sizes: list[int], tasks: int = TASKS
) -> dict[str, str]:
    """Return one column of the table. The true accuracy weighs the classes as the support does."""
    way, results, confidences, outcomes = len(sizes), [], [], []
    truth = torch.arange(way).repeat_interleave(IMAGES - max(sizes))
    for drawn in shuffled(features, tasks):
        fitted = fit(network, [drawn[number, :size] for number, size in enumerate(sizes)])
        others, strangers = drawn[:way, max(sizes) :].flatten(0, 1), drawn[way:].flatten(0, 1)
        left_out, scores = fitted.left_out_scores(), fitted.score(others)
        found, right = assess(fitted, left_out), (scores.argmax(1) == truth).float()
        accuracy = 100 * np.average(right.view(way, -1).mean(1), weights=sizes)
        temperature = calibration.temperature(left_out, fitted.targets)
        confidences.append((temperature * scores).softmax(1).amax(1))
        outcomes.append(right)
        familiarity = calibration.Familiarity(fitted.features, fitted.labels)
        results.append(
            {
                "Accuracy on other photos": accuracy,
                "Accuracy by `assess`": found.accuracy,
                "Tasks whose interval covers the first": 100
                * (found.low <= accuracy <= found.high),
                "Width of the interval": found.high - found.low,
                "Examples called suspects": 100 * len(found.suspects) / found.images,
                "Known birds that `--unknown` keeps": 100
                * familiarity.knows(others).float().mean(),
                "Other birds that it rejects": 100 * (~familiarity.knows(strangers)).float().mean(),
            }
        )
    column = {title: f"{fmean(result[title] for result in results):.1f}" for title in results[0]}
    error = calibration_error(torch.cat(confidences), torch.cat(outcomes))
    return column | {"Calibration error of `--probabilities`": f"{100 * error:.1f}"}


def calibration_error(confidences: Tensor, outcomes: Tensor) -> float:
    bins = (confidences * BINS).long().clamp(max=BINS - 1)
    return float(torch.bincount(bins, confidences - outcomes).abs().sum()) / len(bins)


def split_in_two(network: Network, features: Tensor, size: int) -> float:
    """Return the mean assessment of two classes that are one species."""
    fits = (fit(network, drawn[0, : 2 * size].chunk(2)) for drawn in shuffled(features, TASKS))
    return fmean(assess(fitted, fitted.left_out_scores()).accuracy for fitted in fits)


def table(network: Network, features: Tensor) -> str:
    columns = [measure(network, features, sizes) for sizes in SUPPORTS.values()]
    rows = [[title, *(column[title] for column in columns)] for title in columns[0]]
    halves = [
        f"{split_in_two(network, features, sizes[0]):.1f}" if len(set(sizes)) == 1 else ""
        for sizes in SUPPORTS.values()
    ]
    rows.append(["Accuracy by `assess` of one species split in two", *halves])
    return markdown.table(["Examples a class", *SUPPORTS], rows)


def main(folder: str, backbone: str) -> None:
    model = metamargin.load(backbone)
    folders = sorted(Path(folder).iterdir())[1::2]
    features = torch.stack([model.embed(sorted(own.glob("*.jpg"))[:IMAGES]) for own in folders])
    print(table(Network(model.opened, "cpu"), features))


if __name__ == "__main__":
    main(*sys.argv[1:])

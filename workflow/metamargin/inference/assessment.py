"""The accuracy to expect of a classifier, and its mistakes, from its examples' left-out scores."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from torch import Tensor

from metamargin.inference import calibration

#: The normal quantile of a 95% interval.
Z = 1.959964
#: The variance of a cross-validated accuracy over that of independent trials. The examples are
#: one another's support, so their errors go together. Chosen on the birds of docs/predict.md.
DESIGN_EFFECT = 1.3
#: An example is a suspect if another class is this many times as probable as its own.
SUSPECT_ODDS = 5
MOST_SUSPECTS = 10


@dataclass(frozen=True)
class Assessment:
    """Cross-validated accuracy in percent, with a 95% interval for the accuracy on new images."""

    accuracy: float
    low: float
    high: float
    images: int
    #: By class: its `accuracy` and its number of `images`.
    classes: dict[str, dict[str, Any]]
    #: Most frequent first: a `class`, what it was `predicted` as, and the `count`.
    confusions: list[dict[str, Any]]
    #: The likeliest to be mislabelled: a `file`, its `class`, and the `predicted` `probability`.
    suspects: list[dict[str, Any]]


class Mistake(NamedTuple):
    """An example that was taken for another class when it was left out."""

    row: int
    own: str
    predicted: str
    #: Of the predicted class.
    probability: float
    #: That probability over its own class's.
    odds: float


def mistakes(scores: Tensor, labels: Tensor, names: Sequence[str]) -> list[Mistake]:
    """Return the examples whose left-out scores favour another class, the clearest first."""
    probabilities = (scores.double() * calibration.temperature(scores, labels)).softmax(1)
    best = probabilities.amax(1)
    odds = best / probabilities.gather(1, labels[:, None])[:, 0]
    pairs = zip(labels.tolist(), scores.argmax(1).tolist(), strict=True)
    found = [
        Mistake(row, names[own], names[predicted], float(best[row]), float(odds[row]))
        for row, (own, predicted) in enumerate(pairs)
        if predicted != own
    ]
    return sorted(found, key=lambda mistake: -mistake.odds)


def suspects(wrong: Sequence[Mistake]) -> list[Mistake]:
    """Return the mistakes that are clear enough for the example's own label to be in doubt."""
    return [mistake for mistake in wrong if mistake.odds >= SUSPECT_ODDS][:MOST_SUSPECTS]


def interval(accuracy: float, sizes: Tensor) -> tuple[float, float]:
    """Return a 95% interval for the accuracy with all the examples, given a cross-validated one.

    It is Wilson's, with two allowances. The examples count for fewer, by `DESIGN_EFFECT`. And each
    was labelled from a share of the support, so the least error shrinks by that share's root.
    """
    trials = int(sizes.sum()) / DESIGN_EFFECT
    middle = accuracy + Z**2 / (2 * trials)
    radius = Z * math.sqrt(accuracy * (1 - accuracy) / trials + Z**2 / (4 * trials**2))
    low, high = ((middle + side * radius) / (1 + Z**2 / trials) for side in (-1, 1))
    share = 1 - float((sizes / calibration.fold_counts(sizes)).sum() / sizes.sum())
    high = 1 - (1 - high) * math.sqrt(share)
    return round(max(0.0, low), 9), round(high, 9)  # so that the ends can be exactly 0 and 1


def summarise(
    wrong: Sequence[Mistake], sizes: Tensor, names: Sequence[str], files: Sequence[str]
) -> Assessment:
    """Sum up the mistakes among the examples of classes that have these `sizes`."""
    accuracy = 1 - len(wrong) / len(files)
    low, high = interval(accuracy, sizes)
    missed = Counter(mistake.own for mistake in wrong)
    pairs = Counter((mistake.own, mistake.predicted) for mistake in wrong)
    return Assessment(
        accuracy=100 * accuracy,
        low=100 * low,
        high=100 * high,
        images=len(files),
        classes={
            name: {"accuracy": 100 * (size - missed[name]) / size, "images": size}
            for name, size in zip(names, sizes.tolist(), strict=True)
        },
        confusions=[
            {"class": own, "predicted": predicted, "count": count}
            for (own, predicted), count in pairs.most_common()
        ],
        suspects=[
            {"file": files[row], "class": own, "predicted": predicted, "probability": probability}
            for row, own, predicted, probability, _ in suspects(wrong)
        ],
    )

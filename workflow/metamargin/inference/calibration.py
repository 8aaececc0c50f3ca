"""What can be learned about a classifier by leaving out each of its examples in turn."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

#: With more examples than this, they are left out in so many groups, each of all classes.
MOST_ALONE, GROUPS = 200, 20
#: The share of known classes' images that `unknown` is set to give up.
REJECTED = 0.1
SUSPECTS = 10


@dataclass(frozen=True)
class Assessment:
    """Leave-one-out accuracy in percent, with its 95% interval over images."""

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


def left_out(
    score: Callable[[Tensor, Tensor, Tensor], Tensor], examples: Tensor, labels: Tensor
) -> Tensor:
    """Return what `score(support, labels, queries)` gives each example when it is no support.

    The examples are sorted by class, and every class has two or more.
    """
    groups = len(labels) if len(labels) <= MOST_ALONE else GROUPS
    group_of = torch.arange(len(labels), device=labels.device) % groups
    found = [
        score(examples[group_of != i], labels[group_of != i], examples[group_of == i])
        for i in range(groups)
    ]
    return torch.cat(found)[group_of.cpu().argsort(stable=True).argsort()]


def temperature(scores: Tensor, labels: Tensor) -> float:
    """Return the factor on left-out scores whose softmax fits their labels best.

    The labels are smoothed as Platt's are, or a support without mistakes would give certainty.
    """
    from scipy.optimize import minimize_scalar

    scores = (scores - scores.mean(1, keepdim=True)).double()
    spread, way = float(scores.std()) or 1, scores.shape[1]
    smoothing = way / (way - 1) / (len(labels) + 2)

    def loss(power: float) -> float:
        logits = scores * math.exp(power) / spread
        return float(F.cross_entropy(logits, labels, label_smoothing=smoothing))

    return math.exp(minimize_scalar(loss, bounds=(-7, 7), method="bounded").x) / spread


def familiarity(support: Tensor, labels: Tensor, queries: Tensor) -> Tensor:
    """Return each query's cosine to the nearest class mean."""
    support, queries = (F.normalize(features.flatten(1), dim=1) for features in (support, queries))
    return (queries @ F.normalize(labels.T @ support, dim=1).T).amax(1).cpu()


def threshold(left_out_values: Tensor) -> float:
    """Return the familiarity that a known class's image falls below at most `REJECTED` of the time.

    That is the conformal quantile. Fewer than nine examples cannot give it, and give their least.
    """
    rank = math.floor(REJECTED * (len(left_out_values) + 1))
    return float(left_out_values.kthvalue(max(1, rank)).values)


def assessment(
    scores: Tensor, labels: Tensor, names: Sequence[str], files: Sequence[str]
) -> Assessment:
    """Sum up the examples' left-out scores. The interval is Wilson's."""
    from scipy.stats import binomtest

    probabilities = (scores * temperature(scores, labels)).softmax(1)
    predicted, count = scores.argmax(1), len(labels)
    right = (predicted == labels).double()
    found = binomtest(int(right.sum()), count)
    low, high = found.proportion_ci(method="wilson")

    own = probabilities.gather(1, labels[:, None])[:, 0]
    wrong = [i for i in own.argsort(stable=True).tolist() if not right[i]]
    pairs = {
        i: {"class": names[int(labels[i])], "predicted": names[int(predicted[i])]} for i in wrong
    }
    tally = Counter(tuple(pair.items()) for pair in pairs.values())
    by_class = {name: right[labels == number] for number, name in enumerate(names)}
    return Assessment(
        accuracy=100 * float(found.statistic),
        low=100 * float(low),
        high=100 * float(high),
        images=count,
        classes={
            k: {"accuracy": 100 * float(x.mean()), "images": len(x)} for k, x in by_class.items()
        },
        confusions=[dict(pair, count=number) for pair, number in tally.most_common()],
        suspects=[
            {"file": files[i], **pairs[i], "probability": float(probabilities[i].max())}
            for i in wrong[:SUSPECTS]
        ],
    )

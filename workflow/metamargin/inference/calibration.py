"""What a classifier's own examples say of its scores, by cross-validation."""

import math
from collections.abc import Callable, Iterator

import torch
import torch.nn.functional as F
from torch import Tensor

#: A fit's cost grows faster than its support, so a large support gets fewer folds: as many as keep
#: folds × examples under `FOLD_BUDGET`, within these limits.
FEWEST_FOLDS, MOST_FOLDS, FOLD_BUDGET = 4, 20, 6000
#: The share of known classes' images that `unknown` is set to give up.
REJECTED = 0.1


def fold_counts(sizes: Tensor) -> Tensor:
    """Return the number of folds that each class is cut into, given the classes' sizes."""
    affordable = FOLD_BUDGET // int(sizes.sum())
    return sizes.clamp(max=min(MOST_FOLDS, max(FEWEST_FOLDS, affordable)))


def folds(sizes: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield masks of the examples that are support, and of those that are labelled from them.

    The examples are sorted by class, and each is labelled once. If only its own class shrank, the
    others would win too often. So every class shrinks, by as much as adds the same noise to its
    mean: where one goes from k examples to k − 1, 1/size grows by 1/(k·(k − 1)) for all. Classes
    of one size thus lose one example each.
    """
    size, own_folds = sizes.repeat_interleave(sizes), fold_counts(sizes).repeat_interleave(sizes)
    position = torch.cat([torch.arange(count) for count in sizes.tolist()])
    for count in own_folds.unique().tolist():
        lost = size - (1 / (1 / size + 1 / (count * (count - 1)))).round()
        for fold in range(count):
            labelled = (own_folds == count) & (position % count == fold)
            set_aside = (own_folds != count) & ((position - fold * lost) % size < lost)
            yield ~(labelled | set_aside), labelled


def left_out(
    score: Callable[[Tensor, Tensor, Tensor], Tensor], examples: Tensor, labels: Tensor
) -> Tensor:
    """Return what `score(support, labels, queries)` gives each example when it is no support.

    The examples are sorted by class, and every class has two or more. The queries always include
    every class, as a transductive method expects.
    """
    scores, one_hot = torch.empty(labels.shape), labels.cpu()
    for support, labelled in folds(one_hot.sum(0).long()):
        absent, asked = one_hot[labelled].sum(0) == 0, labelled.clone()
        preference = torch.where(support, 1, 2)  # for an example that is set aside anyway
        asked[(preference[:, None] * one_hot[:, absent]).argmax(0)] = True
        found = score(examples[support], labels[support], examples[asked])
        scores[labelled] = found[labelled[asked]]
    return scores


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


class Familiarity:
    """Tells the images of known classes from others, by the cosine to the nearest class mean.

    An example can only be compared with its class's mean without it, which is noisier than the
    whole mean. So a new image is compared with those same means, and its cosines are averaged.
    """

    def __init__(self, examples: Tensor, labels: Tensor) -> None:
        examples = F.normalize(examples.flatten(1))
        means_without = F.normalize(labels @ (labels.T @ examples) - examples)
        self.directions = (labels / labels.sum(0)).T @ means_without
        to_own_class = (examples * means_without).sum(1, keepdim=True)
        usual = torch.where(labels > 0, to_own_class, examples @ self.directions.T).amax(1)
        # The conformal quantile. Fewer than nine examples cannot give it, and give their least.
        rank = max(1, math.floor(REJECTED * (len(usual) + 1)))
        self.threshold = float(usual.kthvalue(rank).values)

    def knows(self, queries: Tensor) -> Tensor:
        """Return whether each query is like one of the classes."""
        return (F.normalize(queries.flatten(1)) @ self.directions.T).amax(1) >= self.threshold

"""Which test classes a model takes for which."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from metamargin.data.episodes import Episodes
from metamargin.data.splits import ClassSubset

PAIRS, EXAMPLES = 6, 4


class Answers:
    """Each query's true and predicted class, by the classes' numbers in their split."""

    def __init__(
        self, subset: ClassSubset, groups: Sequence[Episodes], predictions: Sequence[np.ndarray]
    ) -> None:
        """`predictions` has each group's labels, (episodes, n_queries)."""
        numbers = np.cumsum([name in subset.classes for name in subset.store.classes]) - 1
        self.subset, found = subset, []
        #: For two classes, the first's queries in the episodes that hold both.
        self.chances = np.zeros((len(subset.classes),) * 2, np.int32)
        for group, labels in zip(groups, predictions, strict=True):
            classes, truth = numbers[group.classes_in(subset.store)], group.query_labels
            for own, true_labels in zip(classes, truth, strict=True):
                queries = np.bincount(true_labels, minlength=len(own))
                self.chances[np.ix_(own, own)] += queries[:, None]
            true, said = (np.take_along_axis(classes, x, 1) for x in (truth, labels))
            found.append([x.ravel() for x in (group.query_rows, true, said)])
        self.rows, self.true, self.said = map(np.concatenate, zip(*found, strict=True))

    def confusion_matrix(self) -> list[list[int]]:
        """Return the entries that are not zero, as [true class, predicted class, queries]."""
        return [[*pair, count] for pair, count in _tally(self.true, self.said).items()]

    def most_confused(self) -> list[dict[str, Any]]:
        """Return the pairs of classes most often confused, with example images.

        A pair's `percent` is the share of one class's queries that were predicted as the other, in
        the episodes that hold both. `rows` are the store's rows of the queries most often mistaken,
        and `others` are examples of the predicted class.
        """
        names, counts = list(self.subset.classes), _tally(self.true, self.said)
        rates = {
            pair: n / int(self.chances[pair]) for pair, n in counts.items() if pair[0] != pair[1]
        }
        found = []
        for one, other in sorted(rates, key=rates.__getitem__, reverse=True)[:PAIRS]:
            mistaken = self.rows[(self.true == one) & (self.said == other)]
            rows, times = np.unique(mistaken, return_counts=True)
            found.append(
                {
                    "class": names[one],
                    "taken_for": names[other],
                    "percent": 100 * rates[one, other],
                    "rows": rows[np.argsort(-times, kind="stable")[:EXAMPLES]].tolist(),
                    "others": list(self.subset.classes[names[other]][:EXAMPLES]),
                }
            )
        return found


def _tally(first: np.ndarray, second: np.ndarray) -> dict[tuple[int, int], int]:
    codes, counts = np.unique(first.astype(np.int64) << 32 | second, return_counts=True)
    return {divmod(code, 2**32): n for code, n in zip(codes.tolist(), counts.tolist(), strict=True)}

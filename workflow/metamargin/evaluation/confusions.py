"""Which test classes a model takes for which."""

from typing import Any

import numpy as np

from metamargin.data.episodes import Episodes
from metamargin.data.splits import ClassSubset

PAIRS, EXAMPLES = 6, 4


def most_confused(
    subset: ClassSubset, episodes: Episodes, predicted: np.ndarray
) -> list[dict[str, Any]]:
    """Return the pairs of classes most often confused, with example images.

    A pair's `percent` is the share of one class's queries that were predicted as the other, in the
    episodes that hold both. `rows` are the store's rows of the queries most often mistaken, and
    `others` are examples of the predicted class. `predicted` is (episodes, n_queries).
    """
    names = list(subset.classes)
    classes, true, said = _classes(subset, episodes, predicted)
    queries = episodes.rows[:, :, episodes.shape.shot :].reshape(true.shape)
    chances = _tally(true[:, :, None], classes[:, None, :])
    mistakes = {pair: count for pair, count in _tally(true, said).items() if pair[0] != pair[1]}
    rates = {pair: count / chances[pair] for pair, count in mistakes.items()}
    found = []
    for one, other in sorted(rates, key=rates.__getitem__, reverse=True)[:PAIRS]:
        rows, counts = np.unique(queries[(true == one) & (said == other)], return_counts=True)
        found.append(
            {
                "class": names[one],
                "taken_for": names[other],
                "percent": 100 * rates[one, other],
                "rows": rows[np.argsort(-counts, kind="stable")[:EXAMPLES]].tolist(),
                "others": list(subset.classes[names[other]][:EXAMPLES]),
            }
        )
    return found


def confusion_matrix(
    subset: ClassSubset, episodes: Episodes, predicted: np.ndarray
) -> list[list[int]]:
    """Return the matrix's entries that are not zero, as [true class, predicted class, queries]."""
    _, true, said = _classes(subset, episodes, predicted)
    return [[*pair, count] for pair, count in _tally(true, said).items()]


def _classes(subset: ClassSubset, episodes: Episodes, predicted: np.ndarray) -> list[np.ndarray]:
    """Return each episode's classes, and its queries' true and predicted ones, by their numbers."""
    starts = [rows.start for rows in subset.classes.values()]
    classes = np.searchsorted(starts, episodes.rows[:, :, 0], side="right") - 1
    return [
        classes,
        *(np.take_along_axis(classes, x, 1) for x in (episodes.query_labels, predicted)),
    ]


def _tally(first: np.ndarray, second: np.ndarray) -> dict[tuple[int, int], int]:
    codes, counts = np.unique(first.astype(np.int64) << 32 | second, return_counts=True)
    return {divmod(code, 2**32): n for code, n in zip(codes.tolist(), counts.tolist(), strict=True)}

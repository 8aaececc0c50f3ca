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
    names, shape = list(subset.classes), episodes.shape
    starts = [rows.start for rows in subset.classes.values()]
    classes = np.searchsorted(starts, episodes.rows[:, :, 0], side="right") - 1
    true, said = classes[:, shape.query_labels], np.take_along_axis(classes, predicted, axis=1)
    queries = episodes.rows[:, :, shape.shot :].reshape(true.shape)

    def tally(first: np.ndarray, second: np.ndarray) -> dict[tuple[int, int], int]:
        pairs = np.stack(np.broadcast_arrays(first, second), axis=-1).reshape(-1, 2)
        pairs, counts = np.unique(pairs[pairs[:, 0] != pairs[:, 1]], axis=0, return_counts=True)
        return dict(zip(map(tuple, pairs.tolist()), counts.tolist(), strict=True))

    met = tally(classes[:, :, None], classes[:, None, :])
    rates = {pair: count / (met[pair] * shape.query) for pair, count in tally(true, said).items()}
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

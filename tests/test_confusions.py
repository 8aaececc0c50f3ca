import numpy as np

from metamargin.data.episodes import Episodes, EpisodeSpec
from metamargin.evaluation.confusions import Answers


def test_a_rate_counts_only_the_episodes_in_which_the_two_classes_met(split):
    subset = split.subsets["test"]
    (a, rows_a), (b, rows_b), (c, rows_c), _ = subset.classes.items()
    episodes = [[rows_a[:3], rows_b[:3]], [rows_b[:3], rows_a[:3]], [rows_a[:3], rows_c[:3]]]
    predicted = np.array([[1, 1, 1, 1], [0, 0, 1, 0], [0, 0, 0, 1]])
    group = Episodes("test", EpisodeSpec(2, 1, 2), np.array(episodes))
    first, second = Answers(subset, [group], [predicted]).most_confused()
    assert (first["class"], first["taken_for"], first["percent"]) == (a, b, 75)
    assert first["rows"] == [rows_a[2], rows_a[1]]
    assert (second["class"], second["taken_for"], second["percent"]) == (c, a, 50)

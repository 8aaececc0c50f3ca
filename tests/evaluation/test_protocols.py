"""The protocols' draws, and how tasks that differ in shape are stored, grouped and scored."""

from dataclasses import replace

import numpy as np
import pytest

from metamargin.data.episodes import Episodes, EpisodeSpec, load_groups, random_streams, save_groups
from metamargin.data.transforms import Transform
from metamargin.errors import UserError
from metamargin.evaluation.job import evaluate
from metamargin.evaluation.scoring import Scorer
from metamargin.models import saved
from metamargin.protocols import PROTOCOLS, variable
from metamargin.protocols.episodes import FixedEpisodes
from metamargin.run import model_file
from metamargin.storage.files import read_record
from tests.small import CPU, SHAPE, small_run, trainer


class AnyWay(FixedEpisodes):
    def draw(self, subset, random):
        way = random.integers(2, self.way + 1)
        return EpisodeSpec(way, self.shot, self.query).episode(subset, random, self.imbalance)


def test_the_usual_protocol_gives_the_episodes_that_a_run_validates_on(split):
    (group,) = PROTOCOLS["episodes"](**vars(SHAPE)).groups(split, "test", 5)
    assert np.array_equal(group.rows, Episodes.draw(split, "test", SHAPE, 5).rows)


def test_tasks_of_several_shapes_score_as_they_do_one_by_one(split, workdir):
    protocol = AnyWay(way=4, shot=2, query=2, imbalance=2)
    save_groups(protocol.groups(split, "test", 12), workdir / "test.safetensors")
    groups = load_groups(workdir / "test.safetensors")
    assert sorted(group.shape.way for group in groups) == [2, 3, 4]

    trainer(small_run(), workdir, split).train_to([0])
    evaluate(model_file(workdir, 0), split, groups, groups, {}, CPU, workdir / "record.json")
    method, expected = saved.load(model_file(workdir, 0))[0], []
    for random in random_streams("test", 12):
        shape, rows, labels = protocol.draw(split.subsets["test"], random)
        alone = Episodes("test", shape, rows[None], labels[None])
        expected += Scorer(split, alone, Transform(22), CPU).accuracies(method).tolist()
    record = read_record(workdir / "record.json", "evaluation")
    assert record["accuracies"] == expected and len(set(expected)) > 2
    queries = sum(group.query_labels.size for group in groups)
    assert sum(count for *_, count in record["confusion_matrix"]) == queries


def pool(split, sizes):
    starts = np.cumsum([0, *sizes])
    classes = {str(i): range(starts[i], starts[i + 1]) for i in range(len(sizes))}
    subset = split.subsets["test"]
    return replace(subset, classes=classes, store=replace(subset.store, classes=classes))


def test_the_support_of_a_variable_episode_has_meta_datasets_size():
    assert variable.support_size([600] * 5, 10, 0.25) == 130
    assert variable.support_size([600] * 50, 10, 0.25) == 500
    assert variable.support_size([4, 600], 2, 0.99) == 2 + 100


def test_variable_episodes_keep_meta_datasets_rules(split):
    sizes = np.array([2, 7, 15, *[600] * 57])
    subset, ways, supports, ratios = pool(split, sizes), set(), [], []
    for random in random_streams("test", 300):
        shape, rows, labels = PROTOCOLS["variable"](5, 5, 15).draw(subset, random)
        episodes = Episodes("test", shape, rows[None], labels[None])
        (classes,), shots = episodes.classes_in(subset.store), np.array(shape.shots)
        query = min(10, sizes[classes].min() // 2)
        assert len({*rows}) == len(rows) and len({*classes}) == shape.way and shots.min() >= 1
        for number, (support, queries) in zip(classes, episodes.first_by_class(), strict=True):
            assert len(queries) == query and {*support, *queries} <= {*subset.classes[str(number)]}
        ways.add(shape.way)
        supports.append(shots.sum())
        large = shots[sizes[classes] == 600]
        ratios.append((large.max() - 1) / large.min())
    assert (min(ways), max(ways)) == (5, 50) and 480 < max(supports) <= 500
    assert 3 < max(ratios) <= 4


@pytest.mark.parametrize(
    ("sizes", "message"), [([9] * 4, "4 test classes"), ([9] * 9 + [1], "'9' .* has 1 image")]
)
def test_too_few_for_variable_episodes(split, sizes, message):
    with pytest.raises(UserError, match=message):
        PROTOCOLS["variable"](5, 5, 15).draw(pool(split, sizes), np.random.default_rng(0))

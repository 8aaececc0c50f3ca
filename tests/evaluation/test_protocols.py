"""A protocol whose tasks differ in shape is stored, grouped and scored."""

import numpy as np

from metamargin.data.episodes import Episodes, EpisodeSpec, load_groups, random_streams, save_groups
from metamargin.data.transforms import Transform
from metamargin.evaluation.job import evaluate
from metamargin.evaluation.scoring import Scorer
from metamargin.models import saved
from metamargin.protocols import PROTOCOLS, Protocol
from metamargin.run import model_file
from metamargin.storage.files import read_record
from tests.small import CPU, SHAPE, small_run, trainer


class AnyWay(Protocol):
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

"""A user's method learns nothing from a query's position, and its silent slips are found."""

import pytest
import torch
from PIL import Image

import metamargin
from metamargin.data.episodes import Episodes
from metamargin.data.transforms import Transform
from metamargin.errors import Interrupted, UserError
from metamargin.evaluation import job
from metamargin.evaluation.scoring import Scorer
from metamargin.inference import opening
from metamargin.losses import cross_entropy
from metamargin.methods.base import Setup
from metamargin.models import building, guards, heads, plugins, saved
from metamargin.run import model_file
from tests.small import CPU, SHAPE, WITHOUT_TEXT, outcome, pictures, small_run, trainer

START = """import numpy, torch
from torch import nn
from metamargin.methods.proto_net import ProtoNet
def by_position(count, way):
    return 50 * torch.eye(way)[torch.arange(count) * way // count]
"""
SCORE = (
    START
    + """class Mine(ProtoNet):
    backbone_only = True
    def __init__(self, setup):
        super().__init__(setup)
        self.part = {part}
    def score(self, support, labels, queries):
        plain = lambda queries: ProtoNet.score(self, support, labels, queries)
        return {scores}
"""
)
BY_POSITION = "0 * plain(queries) + by_position(queries.shape[1], labels.shape[1])"
POOLED = "plain(queries - 0.1 * queries.mean(1, keepdim=True))"
FORWARD = (
    START
    + """class Mine(ProtoNet):
    def forward(self, images, labels):
        scores = super().forward(images, labels)
        return {}
    def auxiliary_loss(self, features, labels, way):
        self.given = features.detach(), labels
        return 0
"""
)
EMBED = (
    START
    + """class Mine(ProtoNet):
    def embed(self, images):
        features = super().embed(images)
        if not self.training:
            return features
        return 0 * features[:, :3] + by_position(6, 3).repeat(2, 1)
"""
)
SUPPORT = {name: [*map(Image.fromarray, pictures(name)[:2])] for name in "abc"}


def source_of(scores="plain(queries)", part="None"):
    return SCORE.format(scores=scores, part=part)


def run_of(source):
    return small_run("mine", plugins={"method": source}, image_size=16)


def accuracy_of(method, split):
    episodes = Episodes.draw(split, "test", SHAPE, 60)
    return Scorer(split, episodes, Transform(16), CPU).accuracies(method).mean()


@pytest.mark.parametrize(
    "source",
    [source_of(BY_POSITION), FORWARD.format("0 * scores + by_position(*scores.shape)"), EMBED],
    ids=["score", "forward", "embed"],
)
def test_position_says_nothing_in_training(source, split, tmp_path):
    update = trainer(run_of(source), tmp_path, split).update
    assert torch.stack([update.take(step)[1] for step in range(12)]).mean() < 55


@pytest.mark.parametrize("at_once", [1, 20])
def test_position_says_nothing_in_evaluation(at_once, split):
    run = run_of(source_of(BY_POSITION))
    own = building.build(run, 3, "float32")
    trained = building.build(small_run(image_size=16), 3, "float32")
    head = heads.on_backbone(heads.class_of(run, "mine", run.plugins["method"]), {}, trained, run)
    for method in (own, head):
        method.episodes_at_once = at_once
        assert accuracy_of(method, split) == pytest.approx(100 / 3, abs=8)


def test_a_class_given_in_python_is_guarded_too(split, tmp_path):
    trainer(small_run(image_size=16), tmp_path, split).train_to([0])

    own = model_file(tmp_path, 0)
    torch.save(saved.load(own)[0].state_dict(), tmp_path / "foreign")

    def loaded(scores, path=own, **how):
        return metamargin.load(path, method=plugins.load("method", source_of(scores)), **how)

    for model in (loaded(BY_POSITION), loaded(BY_POSITION, tmp_path / "foreign", image_size=16)):
        assert accuracy_of(model.method, split) == pytest.approx(100 / 3, abs=8)
    with pytest.raises(UserError, match="transductive = True"):
        loaded(POOLED).predict(SUPPORT, SUPPORT["a"])


def test_shuffling_changes_no_honest_loss_and_draws_no_random_number(split, tmp_path):
    runs = small_run(image_size=16), run_of(FORWARD.format("scores")), run_of(source_of())
    updates = [trainer(run, tmp_path, split).update for run in runs]
    measures, states = zip(*[(x.take(0), torch.get_rng_state()) for x in updates], strict=True)
    for index in (1, 2):
        torch.testing.assert_close(measures[index], measures[0], atol=1e-4, rtol=1e-4)
        assert torch.equal(states[index], states[0])
    features, labels = updates[1].method.given
    by_base = trainer(run_of(FORWARD.replace("forward", "unused")), tmp_path, split).update
    by_base.take(0)
    torch.testing.assert_close((features, labels), by_base.method.given, atol=1e-4, rtol=1e-4)


def test_a_method_that_sees_the_order_resumes_exactly(split, tmp_path):
    run = run_of(source_of(f"plain(queries) * torch.rand_like(plain(queries)) + {BY_POSITION}"))
    trainer(run, tmp_path / "whole", split).train_to([4])
    stopped = trainer(run, tmp_path, split)
    stopped.stop.set()
    with pytest.raises(Interrupted):
        stopped.train_to([4])
    trainer(run, tmp_path, split).train_to([4])
    assert outcome(tmp_path, 4) == outcome(tmp_path / "whole", 4)


BATCH_STATISTICS = """from torch import nn
def backbone():
    return nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4, track_running_stats=False))
"""


@pytest.mark.parametrize(
    ("sources", "cure"),
    [
        ({"method": source_of(POOLED)}, "declare `transductive = True`"),
        ({"method": source_of(POOLED + " + torch.rand(1, 1, 3)")}, "transductive = True"),
        ({"method": source_of(POOLED, part="self.transductive = True")}, "transductive = True"),
        ({"method": source_of(part="[nn.Linear(2, 2)]")}, "`part` .* plain list.*ModuleList"),
        ({"method": source_of(part="{1: (nn.Linear(2, 2),)}")}, "plain dict"),
        ({"method": source_of(part="(nn.Parameter(torch.ones(1)),)")}, "plain tuple"),
        ({"backbone": BATCH_STATISTICS}, "keep running statistics"),
    ],
)
def test_a_silent_slip_is_refused_before_any_training(sources, cure, split, tmp_path):
    run = small_run(**dict.fromkeys(sources, "mine"), plugins=sources, image_size=16)
    with pytest.raises(UserError, match=f"plug-in 'mine'.*{cure}"):
        trainer(run, tmp_path, split)


def test_pooling_that_training_switches_on_is_found_too(split, tmp_path):
    source = source_of(
        "plain(queries - self.part * queries.mean(1, True))", "nn.Parameter(torch.zeros(64))"
    )
    method = trainer(run_of(source), tmp_path, split).method
    method.part.data += 0.1
    with pytest.raises(UserError, match="transductive = True"):
        accuracy_of(method, split)


@pytest.mark.parametrize(
    "source",
    [
        source_of(POOLED).replace("backbone_only", "transductive"),
        source_of("plain(nn.functional.dropout(queries))"),
        source_of("plain(queries) + torch.poisson(20 * queries[..., :3])"),
        source_of(
            "plain(queries) + torch.tensor(self.part.random(3))", "numpy.random.default_rng(0)"
        ),
        source_of("plain(self.part(queries.mT).mT)", "nn.BatchNorm1d(64)"),
        source_of("plain(queries) - plain(queries).max()"),
        source_of(part="[self.backbone[0], nn.ReLU(), nn.Linear(2, 2).requires_grad_(False)]"),
    ],
    ids=["declared", "dropout", "rejection", "own_generator", "batch_norm", "shift", "harmless"],
)
def test_a_sound_method_raises_no_alarm(source, split, tmp_path):
    fitting = trainer(run_of(source), tmp_path, split)
    fitting.update.take(0)
    assert accuracy_of(fitting.method, split) > 0


@pytest.mark.slow
@pytest.mark.parametrize("name", WITHOUT_TEXT)
def test_no_built_in_method_raises_an_alarm(name, caplog):
    kind, info = opening.find_method(name)
    setup = Setup(info.smallest_image, 3, cross_entropy)
    caplog.set_level("DEBUG", guards.__name__)
    guards.rehearse(lambda: guards.guarded(kind, name, info)(setup), setup.image_size, 3, 2, 2)
    assert not caplog.text


@pytest.mark.parametrize("source", [source_of(POOLED), source_of(part="[nn.Linear(2, 2)]")])
def test_a_stored_model_of_such_a_plugin_predicts_but_enters_no_table(
    source, split, tmp_path, caplog
):
    run, path = run_of(source), tmp_path / "model"
    record = {"run": vars(run), "outputs": 3, "precision": "float32", "store_side": 24}
    saved.save(path, building.build(run, 3, "float32").state_dict(), record)
    assert len(metamargin.load(path, trust_code=True).predict(SUPPORT, SUPPORT["a"])) == 2
    assert caplog.text.count("In the method plug-in 'mine'") == 1
    episodes = [Episodes.draw(split, "test", SHAPE, 2)]
    with pytest.raises(UserError, match="In the method plug-in 'mine'"):
        job.evaluate(path, split, episodes, episodes, {}, CPU, tmp_path / "record.json")

"""Optimisers, schedules, checkpoint rules and transforms, in the loop."""

import copy
import random
from itertools import product

import numpy as np
import pytest
import torch
from torch.optim import SGD, Adam, AdamW
from torch.optim.lr_scheduler import CosineAnnealingLR, LinearLR, MultiStepLR, SequentialLR

from metamargin.errors import Interrupted, UserError
from metamargin.models import building, saved
from metamargin.run import model_file
from metamargin.training import graphs, loop
from metamargin.training.choices import Choice
from metamargin.training.schedules import learning_rate
from tests.small import SHAPE, outcome, small_run, trainer

OPTIMISERS = {
    "adam": ({"weight_decay": 0.1}, Adam),
    "adamw": ({"optimizer": "adamw", "weight_decay": 0.1}, AdamW),
    "sgd": ({"optimizer": "sgd", "weight_decay": 0.1, "momentum": 0.8}, SGD),
}
SCHEDULES = {
    "constant": ({}, lambda x: MultiStepLR(x, [])),
    "step": ({"decay_at": [5, 12], "decay_factor": 0.3}, lambda x: MultiStepLR(x, [5, 12], 0.3)),
    "cosine": ({"horizon": 20}, lambda x: CosineAnnealingLR(x, 20)),
    "warm": (
        {"horizon": 20, "warmup": 4},
        lambda x: SequentialLR(x, [LinearLR(x, 1 / 4, 1, 3), CosineAnnealingLR(x, 16)], [4]),
    ),
}
NOISE = """
import random, numpy, torch
def transform(image):
    return image * random.random() + numpy.random.rand() + torch.rand(image.shape)
"""


def recipe(optimiser, schedule):
    settings = OPTIMISERS[optimiser][0] | SCHEDULES[schedule][0]
    return small_run(image_size=16, validate_every=20, **settings)


def assert_resumes(run, budget, stop_at, split, folder):
    broken = trainer(run, folder / "broken", split)
    take = broken.update.take
    broken.update.take = lambda step: (step == stop_at and broken.stop.set()) or take(step)
    with pytest.raises(Interrupted):
        broken.train_to([budget])
    trainer(run, folder / "broken", split).train_to([budget])
    assert outcome(folder / "broken", budget) == outcome(folder, budget)


@pytest.mark.parametrize(("optimiser", "schedule"), [*product(OPTIMISERS, SCHEDULES)])
def test_a_recipe_is_torch_s_own_and_resumes(optimiser, schedule, split, tmp_path):
    """Both take the same gradients, since training would magnify their rounding."""
    run, (settings, kind) = recipe(optimiser, schedule), OPTIMISERS[optimiser]
    ours = trainer(run, tmp_path, split)
    weights = copy.deepcopy([*ours.method.parameters()])
    theirs = kind(weights, 1e-3, **{k: v for k, v in settings.items() if k != "optimizer"})
    scheduler = SCHEDULES[schedule][1](theirs)

    def follow(*_):
        for their, our in zip(weights, ours.method.parameters(), strict=True):
            their.grad = our.grad.clone()
        theirs.step()
        scheduler.step()

    ours.update.optimiser.register_step_pre_hook(follow)
    ours.train_to([20])
    assert scheduler.last_epoch == 20
    torch.testing.assert_close([*ours.method.parameters()], weights, atol=2e-6, rtol=0)
    assert_resumes(run, 20, 6, split, tmp_path)


def test_a_method_that_pretrains_counts_in_epochs():
    run = small_run("baseline_pp", learning_rate=1, warmup=1, decay_at=[2], decay_factor=0.5)
    assert [learning_rate(run, step, 2) for step in range(6)] == [0.5, 1, 1, 1, 0.5, 0.5]
    assert learning_rate(small_run(learning_rate=1, horizon=4), 6, 3) == pytest.approx(0.5)


@pytest.mark.parametrize("optimiser", OPTIMISERS)
def test_a_graph_is_captured_once_and_sees_every_rate(optimiser, split, tmp_path, monkeypatch):
    run, captures, rates = recipe(optimiser, "warm"), [], []

    def capture(step, example):
        captures.append(fitting.update.optimiser.param_groups[0]["lr"])
        return lambda batch: rates.append(float(captures[0])) or step(batch)

    monkeypatch.setattr(graphs, "_capture", capture)
    monkeypatch.setattr(graphs, "_on_side_stream", lambda step, batch: step(batch))
    fitting = trainer(run, tmp_path, split)
    fitting.use(Choice(graph=True))
    fitting.train_to([9])
    assert len(captures) == 1 and fitting.progress.provenance[0]["cuda_graph"]
    assert rates == pytest.approx([learning_rate(run, x, 1) for x in range(graphs.WARM_UP, 9)])


@pytest.mark.parametrize(
    ("run", "budget", "step"),
    [
        (small_run(), 6, 2),
        (small_run(checkpoint="last"), 6, 6),
        (small_run("baseline_pp"), 3, 9),
        (small_run("baseline_pp", checkpoint="best", validation_episodes=2, **vars(SHAPE)), 3, 3),
    ],
)
def test_the_checkpoint_rule(run, budget, step, split, tmp_path, monkeypatch):
    accuracies = iter([60.0, 50.0, 40.0])
    monkeypatch.setattr(loop.Trainer, "_validate", lambda x: x.validator and next(accuracies))
    fitting = trainer(run, tmp_path, split)
    fitting.train_to([budget])
    method, record = saved.load(model_file(tmp_path, budget))
    is_last = torch.equal(method.backbone[0].weight, fitting.method.backbone[0].weight)
    assert (record["chosen_step"], is_last) == (step, step == record["steps"])


def test_training_has_its_own_shape(split, tmp_path):
    fitting = trainer(small_run(train_way=4, train_shot=1, train_query=5), tmp_path, split)
    batch = fitting.sampler.batch(0)
    assert (batch.pixels.shape[1], batch.labels.shape[1]) == (4 * 6, 4 * 5)
    assert fitting.validator.shape == SHAPE


def own(source, method="proto_net"):
    return small_run(method, augment="own", plugins={"transform": source})


@pytest.mark.parametrize("method", ["maml", "baseline_pp"])
def test_a_transform_is_given_what_evaluation_sees(method, split, tmp_path):
    same = own("def transform(x):\n    assert 0 <= x.min() < x.max() <= 1\n    return x", method)
    runs = (same, small_run(method, augment=False), own(NOISE, method))
    first, second, noisy = (trainer(run, tmp_path, split).update.take(0)[0].item() for run in runs)
    assert first == pytest.approx(second, rel=1e-4) and noisy != pytest.approx(second, rel=1e-4)


def test_a_random_transform_resumes_and_differs_by_step_and_image(split, tmp_path):
    state = random.getstate(), np.random.get_state()[1].tolist()
    trainer(own(NOISE), tmp_path, split).train_to([4])
    assert (random.getstate(), np.random.get_state()[1].tolist()) == state
    random.random(), np.random.rand(), torch.rand(1)
    assert_resumes(own(NOISE), 4, 1, split, tmp_path)
    sampler = trainer(own(NOISE.replace("image *", "0 *")), tmp_path, split).sampler
    assert len(torch.cat([sampler.batch(step).pixels[0] for step in (0, 1)]).unique(dim=0)) == 24


@pytest.mark.parametrize("result", ["x[:, 1:]", "None", "x.byte()"])
def test_a_transform_must_return_an_image(result, split, tmp_path):
    with pytest.raises(UserError, match=r"a float tensor of shape \(3, 22, 22\), not "):
        trainer(own(f"def transform(x):\n    return {result}"), tmp_path, split).train_to([1])


def test_baseline_pp_s_scale_holds_in_pretraining_and_in_episodes():
    usual, two, ten = (
        building.build(small_run("baseline_pp", options=options), 3, "float32").eval()
        for options in ({}, {"scale": 2}, {"scale": 10})
    )
    images, labels = torch.randn(6, 3, 22, 22), torch.eye(3)
    torch.testing.assert_close(ten.classify(images), 5 * usual.classify(images))
    assert torch.equal(two(images, labels), usual(images, labels))
    assert not torch.allclose(ten(images, labels), usual(images, labels), rtol=0.1)

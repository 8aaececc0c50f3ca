import csv
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from metamargin import kernels
from metamargin.catalogue import TRAINED
from metamargin.data.splits import Split
from metamargin.errors import Interrupted, UserError
from metamargin.models import saved
from metamargin.run import model_file
from metamargin.training import checkpoints, loop
from tests.small import outcome, small_run, trainer, write_small_split


def names(folder):
    return sorted(path.stem for path in folder.glob("checkpoint-*.safetensors"))


@pytest.mark.parametrize("method", TRAINED)
def test_a_stopped_run_ends_as_an_unbroken_one(method, split, tmp_path):
    run, budget = small_run(method, "multi_margin"), 2 if TRAINED[method].pretrains else 4
    trainer(run, tmp_path / "whole", split).train_to([budget])
    for _ in range(3):
        stopped = trainer(run, tmp_path / "broken", split)
        stopped.stop.set()
        with pytest.raises(Interrupted):
            stopped.train_to([budget])
    assert stopped.progress.step == 3
    trainer(run, tmp_path / "broken", split).train_to([budget])
    assert outcome(tmp_path / "broken", budget) == outcome(tmp_path / "whole", budget)


def test_each_budget_of_a_long_run_equals_a_run_of_that_length(split, tmp_path):
    budgets = [0, 1, 4, 7, 12]
    trainer(small_run(), tmp_path / "long", split).train_to(budgets)
    for budget in budgets:
        trainer(small_run(), tmp_path / str(budget), split).train_to([budget])
        assert outcome(tmp_path / str(budget), budget) == outcome(tmp_path / "long", budget)
    assert outcome(tmp_path / "long", 0)[0] != outcome(tmp_path / "long", 12)[0]


def test_a_larger_budget_goes_on_and_a_smaller_one_spares_its_checkpoint(split, tmp_path):
    trainer(small_run(), tmp_path / "whole", split).train_to([3, 9])
    trainer(small_run(), tmp_path, split).train_to([7])
    again, steps = trainer(small_run(), tmp_path, split), []
    batch = again.sampler.batch
    again.sampler.batch = lambda step: steps.append(step) or batch(step)
    again.train_to([3, 9])
    assert steps == [0, 1, 2, 7, 8]
    assert all(outcome(tmp_path, each) == outcome(tmp_path / "whole", each) for each in (3, 9))


def test_the_model_is_the_one_that_validates_best(split, tmp_path, monkeypatch):
    accuracies, weights = iter([40.0, 60.0, 60.0, 50.0]), {}

    def validate(self):
        weights[self.progress.step] = {k: v.clone() for k, v in self.method.state_dict().items()}
        return next(accuracies)

    monkeypatch.setattr(loop.Trainer, "_validate", validate)
    trainer(small_run(), tmp_path, split).train_to([8])
    method, record = saved.load(model_file(tmp_path, 8))
    assert record["chosen_step"] == 4
    torch.testing.assert_close(method.state_dict(), weights[4], atol=0, rtol=0)
    with (tmp_path / "curve.csv").open() as file:
        curve = [
            (int(row["step"]), float(row["validation_accuracy"])) for row in csv.DictReader(file)
        ]
    assert curve == [(2, 40), (4, 60), (6, 60), (8, 50)]


@pytest.mark.parametrize("method", ["proto_net", "baseline_pp"])
def test_test_images_play_no_part(method, split, tmp_path):
    other = Split.open(write_small_split(tmp_path, test_seed=1))
    assert not np.array_equal(
        other.subsets["test"].store.images, split.subsets["test"].store.images
    )
    trainer(small_run(method), tmp_path / "a", split).train_to([4])
    trainer(small_run(method), tmp_path / "b", other).train_to([4])
    assert outcome(tmp_path / "a", 4) == outcome(tmp_path / "b", 4)


def test_seeds_differ(split, tmp_path):
    first, second = (trainer(small_run(seed=seed), tmp_path, split) for seed in (0, 1))
    assert not torch.equal(first.method.backbone[0].weight, second.method.backbone[0].weight)
    assert not torch.equal(first.sampler.batch(0).pixels, second.sampler.batch(0).pixels)


def test_an_epoch_shows_every_training_image_once_with_its_class(split, tmp_path):
    sampler, subset = (
        trainer(small_run("baseline_pp"), tmp_path, split).sampler,
        split.subsets["train"],
    )
    epochs = [[sampler._draw(3 * epoch + step) for step in range(3)] for epoch in range(2)]
    orders = [np.hstack([rows for rows, _ in epoch])[0] for epoch in epochs]
    assert sorted(orders[0]) == sorted(orders[1]) == list(subset.rows)
    assert list(orders[0]) != list(orders[1])
    rows, labels = epochs[0][0]
    classes = list(subset.classes.values())
    assert all(row in classes[label] for row, label in zip(rows[0], labels[0], strict=True))


def test_a_maml_update_is_four_episodes(split, tmp_path):
    pixels = trainer(small_run("maml"), tmp_path, split).sampler.batch(0).pixels
    assert len(pixels) == len(pixels.unique(dim=0)) == 4


@pytest.mark.parametrize("damage", ["cut", "flip", "empty"])
def test_a_damaged_checkpoint_gives_way_to_the_one_before(damage, split, tmp_path, caplog):
    trainer(small_run(), tmp_path / "whole", split).train_to([8])
    trainer(small_run(), tmp_path, split, checkpoint_seconds=0).train_to([5])
    assert names(tmp_path) == ["checkpoint-4", "checkpoint-5"]
    path = tmp_path / "checkpoint-5.safetensors"
    data = path.read_bytes()
    flipped = data[:-999] + bytes([data[-999] ^ 1]) + data[-998:]
    path.write_bytes({"cut": data[:-100], "flip": flipped, "empty": b""}[damage])
    caplog.set_level("INFO")
    trainer(small_run(), tmp_path, split).train_to([8])
    assert "checkpoint-5.safetensors is damaged" in caplog.text
    assert "resuming from step 4" in caplog.text
    assert outcome(tmp_path, 8) == outcome(tmp_path / "whole", 8)


def test_a_finished_run_keeps_one_checkpoint_if_they_are_large(split, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "LARGE_CHECKPOINT_BYTES", 1000)
    trainer(small_run(), tmp_path, split, checkpoint_seconds=0).train_to([3])
    assert names(tmp_path) == ["checkpoint-3"]


@pytest.mark.parametrize(("size", "steps"), [(2**20, [2, 4, 6, 8, 9]), (3 * 2**28, [2, 8, 9])])
def test_large_checkpoints_come_less_often(size, steps, split, tmp_path, monkeypatch):
    fitting, saved = trainer(small_run(), tmp_path, split, checkpoint_seconds=2), []
    monkeypatch.setattr(loop, "time", SimpleNamespace(monotonic=lambda: fitting.progress.step))
    monkeypatch.setattr(
        checkpoints, "save", lambda *_, **__: saved.append(fitting.progress.step) or size
    )
    fitting.train_to([9])
    assert saved == steps


def test_a_non_finite_loss_names_its_step_and_is_never_saved(split, tmp_path):
    fitting = trainer(small_run(validate_every=10), tmp_path, split)
    factors = iter([1, 1, torch.nan, 1, 1])
    loss = fitting.method.loss
    fitting.method.loss = lambda *arguments: loss(*arguments) * next(factors)
    with pytest.raises(UserError, match="loss became nan at step 3"):
        fitting.train_to([5])
    assert list(tmp_path.glob("*.safetensors")) == []


def test_auto_precision_is_fixed_at_the_first_step(split, tmp_path, monkeypatch):
    for budget, offered in ((2, "bfloat16"), (4, "float32")):
        monkeypatch.setattr(loop.devices, "choose_precision", lambda *_, offered=offered: offered)
        fitting = trainer(small_run(precision="auto"), tmp_path, split)
        fitting.train_to([budget])
    assert (
        fitting.method.precision == saved.load(model_file(tmp_path, 4))[0].precision == "bfloat16"
    )


@pytest.mark.parametrize(
    ("setting", "on_a100", "on_t4", "on_cpu"),
    [
        ("float32", "tf32", "float32", "float32"),
        ("tf32", "tf32", "float32", "float32"),
        ("strict", "strict", "strict", "strict"),
    ],
)
def test_a_gpu_that_has_tf32_uses_it_unless_strict(setting, on_a100, on_t4, on_cpu, monkeypatch):
    cards = {0: (8, 0), 1: (7, 5)}
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: cards[device.index])
    for device, expected in {"cuda:0": on_a100, "cuda:1": on_t4, "cpu": on_cpu}.items():
        assert loop.devices.choose_precision(setting, torch.device(device)) == expected
        with kernels.convolutions_in(expected):
            assert (torch.backends.cudnn.conv.fp32_precision == "tf32") == (expected == "tf32")


def test_strict_is_a_run_of_its_own_with_the_same_results_on_a_cpu(split, tmp_path):
    runs = small_run(), small_run(precision="strict")
    for run in runs:
        trainer(run, tmp_path / run.name, split).train_to([2])
    default, strict = (outcome(folder, 2) for folder in tmp_path.iterdir())
    assert default == strict


def test_a_run_that_began_without_tf32_never_takes_it_up(split, tmp_path, monkeypatch):
    trainer(small_run(), tmp_path, split).train_to([4])
    monkeypatch.setattr(loop.devices, "choose_precision", lambda *_: "tf32")
    trainer(small_run(), tmp_path, split).train_to([2, 6])
    models = [saved.load(model_file(tmp_path, budget))[0] for budget in (2, 6)]
    assert [model.precision for model in models] == ["float32", "float32"]


def test_the_rate_halves_and_training_may_have_its_own_way(split, tmp_path):
    fitting, rates = trainer(small_run(halve_every=2, train_way=5), tmp_path, split), []
    fitting.update.optimiser.register_step_pre_hook(
        lambda optimiser, *_: rates.append(optimiser.param_groups[0]["lr"])
    )
    fitting.train_to([5])
    assert rates == [1e-3, 1e-3, 5e-4, 5e-4, 2.5e-4]
    assert (fitting.sampler.batch(0).labels.max(), fitting.validator.shape.way) == (4, 3)

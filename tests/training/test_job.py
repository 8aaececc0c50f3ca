"""The training job's curve, and what becomes of a run that diverges."""

import signal
from pathlib import Path

import pytest
import torch

from metamargin.data.episodes import Episodes, save_groups
from metamargin.errors import Diverged
from metamargin.models import saved
from metamargin.run import model_file
from metamargin.training import job
from metamargin.training.loop import Trainer
from tests.small import SHAPE, small_run

RESOURCES = {"device": "cpu", "threads": 1, "gpu_mb": 0, "checkpoint_seconds": 60}


@pytest.fixture
def train(split, split_file, workdir, monkeypatch):
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    save_groups([Episodes.draw(split, "validation", SHAPE, 3)], Path("episodes"))
    files = {"split": split_file, "validation": Path("episodes")}

    def train(run, folder, budget, **more):
        job.train(run, [budget], output=Path(folder, "trained.json"), **files, **RESOURCES, **more)
        return model_file(Path(folder), budget)

    return train


def test_a_smaller_budget_leaves_the_whole_curve_and_a_lost_curve_returns(train):
    curve = train(small_run(), "run", 8).with_name("curve.csv")
    whole = curve.read_text()
    train(small_run(), "run", 2)
    assert curve.read_text() == whole and whole.count("\n") == 5
    curve.unlink()
    train(small_run(), "run", 2)
    assert curve.read_text() == whole


def test_a_job_trains_with_subnormal_numbers_flushed(train, monkeypatch):
    halves = []

    def halve_the_smallest_normal_number(*_):
        halves.append((torch.tensor(torch.finfo().tiny) / 2).item())

    monkeypatch.setattr(Trainer, "train_to", halve_the_smallest_normal_number)
    halve_the_smallest_normal_number()
    train(small_run(), "run", 2)
    assert halves == [2**-127, 0]


def test_a_diverging_run_fails_only_if_no_other_rho_is_left(train):
    run = small_run(loss="multi_margin", learning_rate=1e30)
    lost = train(run, "first", 6, rivals=[Path("second/model-6.safetensors")])
    method, record = saved.load(lost)
    assert record["diverged"] and all(each.isfinite().all() for each in method.parameters())
    for rivals in ([lost], []):
        with pytest.raises(Diverged):
            train(run, "second", 6, rivals=rivals)

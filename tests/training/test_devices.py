"""What can be checked of the GPU path without a GPU."""

import logging
import os
import threading
import time
from functools import partial
from types import SimpleNamespace

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from metamargin.catalogue import TRAINED
from metamargin.cli import main
from metamargin.errors import UserError
from metamargin.runtime import devices, gpus, machine
from metamargin.training import graphs
from metamargin.training.samplers import Batch
from tests.small import small_run, trainer

GB = 2**30


class OnlyOn(TorchDispatchMode):
    def __init__(self, device):
        super().__init__()
        self.device, self.operations = device, 0

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, torch.Tensor)]
        assert all(each.device == self.device for each in tensors if each.ndim), operation
        self.operations += 1
        return operation(*args, **kwargs or {})


@pytest.mark.parametrize("method", TRAINED)
def test_an_update_stays_on_its_device_and_reads_nothing_back(method, split, tmp_path, monkeypatch):
    """The meta device holds no values, so any read fails on it. It has no fused Adam."""
    meta = torch.device("meta")
    monkeypatch.setattr("metamargin.kernels.svm.UNCHECKED_ITERATIONS", 2)
    monkeypatch.setattr("metamargin.methods.maml.INNER_STEPS", 1)
    fitting = trainer(small_run(method, "multi_margin"), tmp_path, split, meta)
    fitting.update.optimiser.step = lambda: None
    batch = fitting.sampler.batch(0)
    with OnlyOn(meta) as watch:
        measures = fitting.update(batch)
    assert watch.operations > 100 and measures.is_meta
    assert all(each.grad.is_meta for each in fitting.method.parameters())


@pytest.fixture
def no_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    for name in machine.GPU_VARIABLES:
        monkeypatch.delenv(name, raising=False)


@pytest.mark.parametrize("variable", machine.GPU_VARIABLES)
def test_a_gpu_that_was_given_and_does_not_work_is_an_error(variable, no_gpu, monkeypatch):
    assert devices.start("auto", 1).type == "cpu"
    monkeypatch.setenv(variable, "0")
    with pytest.raises(
        UserError, match=rf"was given a GPU \({variable}=0\), but cannot use one: \w"
    ):
        devices.start("auto", 1)
    assert devices.start("cpu", 1).type == "cpu"


def test_hiding_the_gpus_means_the_cpu_unless_cuda_is_asked_for(no_gpu, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert devices.start("auto", 1).type == "cpu"
    with pytest.raises(UserError, match="has `device: cuda`"):
        devices.start("cuda", 1)


@pytest.fixture
def slots(tmp_path, monkeypatch):
    """The file whose lines a stand-in for nvidia-smi prints."""
    program, lines = tmp_path / "nvidia-smi", tmp_path / "nvidia-smi.csv"
    program.write_text('#!/bin/sh\ncat "$0.csv"\n')
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setattr(gpus.tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(gpus, "POLL_SECONDS", 0.01)
    return lines


def card(uuid, gigabytes=24, major=9):
    return SimpleNamespace(uuid=uuid, total_memory=gigabytes * GB, major=major, minor=0)


@pytest.fixture
def cards(slots, monkeypatch):
    """The visible GPUs. Under MIG torch counts too many until CUDA starts, and so it does here."""
    cards, started = [], []
    monkeypatch.setattr(devices, "_held_slots", [])
    monkeypatch.setattr(devices.cuda, "problem", lambda: None)
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", False)
    for name, function in {
        "is_available": lambda: True,
        "init": lambda: started.append(True),
        "device_count": lambda: len(cards) + (not started),
        "get_device_properties": cards.__getitem__,
        "get_arch_list": lambda: ["sm_75", "sm_90", "compute_120"],
        "set_device": lambda index: None,
    }.items():
        monkeypatch.setattr(torch.cuda, name, function)
    return cards


def test_jobs_spread_over_the_visible_gpus(cards):
    cards += [card("a"), card("b")]
    assert [devices.start("auto", 1).index for _ in range(5)] == [0, 1, 0, 1, 0]
    cards.reverse()  # as another CUDA_VISIBLE_DEVICES would number them
    assert devices.start("auto", 1).index == 0


@pytest.mark.parametrize("unfit", [card("small", 2), card("old", 80, major=7), card("full", 80)])
def test_a_card_that_is_too_small_old_or_full_is_passed_over(unfit, cards, slots):
    slots.write_text("GPU-full, 900\nGPU-good, 40000\nGPU-small, [N/A]\n")
    cards += [unfit, card("good", 48)]
    assert [devices.start("auto", 1, 10_000).index for _ in range(2)] == [1, 1]
    assert devices.start("auto", 1, wait=False).index == 1


def test_with_no_card_large_enough_the_largest_is_tried(cards, slots, caplog):
    slots.write_text("GPU-b, 7000\n")
    cards += [card("a", 2), card("b", 8)]
    assert devices.start("auto", 1, 10_000).index == 1
    assert "may need 10.5 GB, and the largest GPU has 8.6 GB" in caplog.text


def test_every_job_that_waits_for_a_full_card_says_so(cards, slots, caplog):
    caplog.set_level(logging.INFO)
    slots.write_text("GPU-a, 900\n")
    cards.append(card("a"))
    start = partial(devices.start, "auto", 1, 5000)
    jobs = [threading.Thread(target=start, daemon=True) for _ in range(2)]
    for job in jobs:
        job.start()
    deadline = time.monotonic() + 10
    while len(caplog.messages) < 2 and time.monotonic() < deadline:
        time.sleep(0.01)
    assert "waiting for a GPU with a free slot and 5.2 GB" in caplog.text
    assert "ahead in the queue for a GPU" in caplog.text
    slots.write_text("GPU-a, 24000\n")
    for job in jobs:
        job.join(30)
    assert len(devices._held_slots) == 2


@pytest.mark.parametrize("command", ["predict", "plan"])
def test_a_command_does_not_wait_for_a_study(command, cards, workdir, monkeypatch, capsys):
    def full(*_):
        raise torch.OutOfMemoryError("CUDA out of memory")

    def load(model, device, **_):
        raise UserError(f"loading on {device}")

    cards.append(card("a"))
    monkeypatch.setattr(gpus, "claim", lambda *_: pytest.fail("it queued"))
    monkeypatch.setattr("metamargin.inference.classifier.Classifier", load)
    monkeypatch.setattr("metamargin.training.stopwatch.measure", full)
    arguments = ["demo"] if command == "plan" else ["model", __file__, "--support", "."]
    assert main([command, *arguments]) == 1
    expected = "too little free memory" if command == "plan" else "loading on cuda:0"
    assert expected in capsys.readouterr().err


def test_a_job_waits_until_the_memory_is_free(slots):
    memory = {"a": 16 * GB}
    _, large = gpus.claim(memory, 11 * GB)
    _, small = gpus.claim(memory, 1 * GB)
    assert (len(large), len(small)) == (3, 1)
    claims = []
    waiter = threading.Thread(target=lambda: claims.append(gpus.claim(memory, 5 * GB)), daemon=True)
    waiter.start()
    small[0].release()
    waiter.join(0.2)
    assert claims == []
    large[0].release()
    waiter.join(30)
    assert len(claims[0][1]) == 2


@pytest.mark.parametrize("capturable", [True, False])
def test_every_batch_is_computed_once_with_or_without_a_graph(capturable, monkeypatch, caplog):
    done = []

    def capture(step, example):
        if not capturable:
            raise RuntimeError("not allowed")
        return lambda batch: done.append(("graph", batch.labels))

    monkeypatch.setattr(graphs, "_capture", capture)
    monkeypatch.setattr(graphs, "_on_side_stream", lambda step, batch: step(batch))
    graphed = graphs.Graphed(lambda batch: done.append(("eager", batch.labels)))
    for number, size in enumerate([4, 4, 4, 4, 2, 4]):
        graphed(Batch(torch.empty(size), None, number))
    later = "graph" if capturable else "eager"
    assert done == list(zip([*["eager"] * 3, later, "eager", later], range(6), strict=True))
    assert caplog.text.count("without a CUDA graph") == (not capturable)
    assert graphed.captured == capturable

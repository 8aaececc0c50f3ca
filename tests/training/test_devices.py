"""What can be checked of the GPU path without a GPU."""

import threading
from types import SimpleNamespace

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from metamargin.catalogue import METHODS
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


@pytest.mark.parametrize("method", METHODS)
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
    monkeypatch.setattr(gpus.tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(gpus, "POLL_SECONDS", 0.01)


def test_jobs_spread_over_the_visible_gpus(slots, monkeypatch):
    cards = [SimpleNamespace(uuid=name, total_memory=24 * GB) for name in "ab"]
    monkeypatch.setattr(devices, "_held_slots", [])
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(devices.cuda, "problem", lambda: None)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: len(cards))
    monkeypatch.setattr(torch.cuda, "get_device_properties", cards.__getitem__)
    monkeypatch.setattr(torch.cuda, "set_device", lambda index: None)
    assert [devices.start("auto", 1).index for _ in range(5)] == [0, 1, 0, 1, 0]
    cards.reverse()  # as another CUDA_VISIBLE_DEVICES would number them
    assert devices.start("auto", 1).index == 0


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

"""The CUDA path against the CPU's. `make gpu` runs these, and then the benchmark."""

import pytest
import torch

from metamargin import devices
from metamargin.data import feed
from metamargin.data.episodes import Episodes
from metamargin.data.transforms import Transform
from metamargin.errors import Interrupted
from metamargin.evaluation.scoring import Scorer
from metamargin.models import building, saved
from metamargin.study.catalogue import METHODS
from metamargin.study.runs import model_file
from tests.small import CPU, PAIRS, SHAPE, small_run, trainer

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.fixture(scope="module")
def gpu():
    device = devices.start("cuda", 1)
    with torch.backends.cudnn.flags(
        enabled=True, deterministic=True, allow_tf32=torch.backends.cudnn.allow_tf32
    ):
        yield device


def losses(fitting, steps):
    return torch.stack([fitting.update(fitting.curriculum.batch(i))[0] for i in range(steps)]).cpu()


@pytest.mark.parametrize(("method", "loss"), PAIRS)
def test_an_update_has_the_cpus_loss_and_gradients(method, loss, gpu, split, tmp_path):
    here, there = (trainer(small_run(method, loss), tmp_path, split, each) for each in (CPU, gpu))
    torch.testing.assert_close(losses(there, 1), losses(here, 1), atol=1e-3, rtol=1e-3)
    for ours, theirs in zip(here.method.parameters(), there.method.parameters(), strict=True):
        assert (theirs.grad.cpu() - ours.grad).norm() <= 0.02 * ours.grad.norm() + 1e-6


@pytest.mark.parametrize("method", METHODS)
def test_evaluation_has_the_cpus_scores(method, gpu, split):
    model, episodes = (
        building.build(small_run(method, image_size=30), 3, "float32"),
        Episodes.draw(split, "test", SHAPE, 3),
    )
    expected = Scorer(split, episodes, Transform(30), CPU).scores(model)
    found = Scorer(split, episodes, Transform(30), gpu).scores(model.to(gpu))
    torch.testing.assert_close(found, expected, atol=1e-2, rtol=1e-2)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("precision", ["float32", "auto"])
def test_a_step_never_waits_for_the_gpu(method, precision, gpu, split, tmp_path):
    fitting = trainer(small_run(method, precision=precision), tmp_path, split, gpu)
    losses(fitting, 2)
    torch.cuda.set_sync_debug_mode("error")
    try:
        measures = fitting.update(fitting.curriculum.batch(3))
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert measures.isfinite().all()


def test_streamed_images_equal_resident_ones(gpu, split, monkeypatch):
    pool = split.pools["train"]
    resident = feed.Feed(pool.store, pool.rows, gpu)
    monkeypatch.setattr(feed, "RESIDENT_SHARE", 0)
    streamed = feed.Feed(pool.store, pool.rows, gpu)
    assert resident.resident.is_cuda and streamed.resident is None
    assert torch.equal(resident.pixels(pool.rows[::3]), streamed.pixels(pool.rows[::3]))


@pytest.mark.parametrize("method", METHODS)
def test_a_graph_trains_as_eager_steps_do(method, gpu, split, tmp_path, monkeypatch, caplog):
    eager = losses(trainer(small_run(method), tmp_path, split, gpu), 13)
    monkeypatch.setenv("METAMARGIN_CUDA_GRAPHS", "1")
    graphed = losses(trainer(small_run(method), tmp_path, split, gpu), 13)
    torch.testing.assert_close(graphed, eager, atol=1e-2, rtol=1e-2)
    assert "without a CUDA graph" not in caplog.text


def test_a_run_moves_between_the_gpu_and_the_cpu(gpu, split, tmp_path):
    for device in (gpu, CPU, gpu):
        fitting = trainer(small_run(), tmp_path, split, device)
        fitting.stop.set()
        with pytest.raises(Interrupted):
            fitting.train_to([6])
    trainer(small_run(), tmp_path, split, gpu).train_to([6])
    _, record = saved.load(model_file(tmp_path, 6))
    assert (record["steps"], len(record["provenance"])) == (6, 2)

"""The CUDA path against the CPU's. `make gpu` runs these."""

import pytest
import torch
from PIL import Image

import metamargin
from metamargin.catalogue import TRAINED
from metamargin.data import loader
from metamargin.data.episodes import Episodes
from metamargin.data.transforms import Transform
from metamargin.errors import Interrupted
from metamargin.evaluation.scoring import Scorer
from metamargin.models import building, saved
from metamargin.run import model_file
from metamargin.runtime import devices
from metamargin.storage.files import read_record
from metamargin.theory.job import measure
from metamargin.training.choices import Choice
from tests import small
from tests.small import CPU, PAIRS, SHAPE, pictures, trainer

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.fixture(scope="module")
def gpu():
    """cuDNN's search for its fastest kernels would take most of these tests' time."""
    device = devices.start("cuda", 1, wait=False)
    torch.backends.cudnn.benchmark = False
    return device


def small_run(*given, **changes):
    """Without TF32, which is too coarse to be held to the CPU."""
    return small.small_run(*given, **{"precision": "strict"} | changes)


def losses(fitting, steps):
    return torch.stack([fitting.update(fitting.sampler.batch(i))[0] for i in range(steps)]).cpu()


@pytest.mark.parametrize(("method", "loss"), PAIRS)
def test_an_update_has_the_cpus_loss_and_gradients(method, loss, gpu, split, tmp_path):
    here, there = (trainer(small_run(method, loss), tmp_path, split, each) for each in (CPU, gpu))
    torch.testing.assert_close(losses(there, 1), losses(here, 1), atol=1e-3, rtol=1e-3)
    for ours, theirs in zip(here.method.parameters(), there.method.parameters(), strict=True):
        assert (theirs.grad.cpu() - ours.grad).norm() <= 0.02 * ours.grad.norm() + 1e-6


@pytest.mark.parametrize("method", [name for name in TRAINED if not TRAINED[name].pretrains])
def test_several_episodes_have_the_cpus_gradients_in_float64(method, gpu):
    """The GPU has MAML's episodes share kernels, a fused LSTM cell, and a fixed SVM solver."""
    model = building.build(small_run(method, image_size=32), 3, "float32").double()
    for name, each in model.named_parameters():
        if name.startswith("backbone") and name.endswith("scale"):
            each.detach().normal_()
    images, weights = torch.randn(36, 3, 32, 32).double(), torch.randn(3, 6, 3).double()

    def outcome(device):
        features = model.to(device).embed(images.to(device)).unflatten(0, (3, 12))
        labels = torch.tensor(SHAPE.support_labels).to(features)
        scores = model.score(features[:, :6], labels, features[:, 6:])
        grads = torch.autograd.grad((scores * weights.to(device)).sum(), [*model.parameters()])
        return torch.cat([each.flatten() for each in (scores, *grads)]).cpu()

    expected = outcome(CPU)
    assert (outcome(gpu) - expected).norm() <= 1e-6 * expected.norm()


@pytest.mark.parametrize("method", TRAINED)
def test_evaluation_has_the_cpus_scores(method, gpu, split):
    model, episodes = (
        building.build(small_run(method, image_size=30), 3, "float32"),
        Episodes.draw(split, "test", SHAPE, 3),
    )
    expected = Scorer(split, episodes, Transform(30), CPU).scores(model)
    found = Scorer(split, episodes, Transform(30), gpu).scores(model.to(gpu))
    torch.testing.assert_close(found, expected, atol=1e-2, rtol=1e-2)


@pytest.mark.parametrize("method", TRAINED)
@pytest.mark.parametrize("precision", ["float32", "auto"])
def test_a_step_never_waits_for_the_gpu(method, precision, gpu, split, tmp_path):
    fitting = trainer(small_run(method, precision=precision), tmp_path, split, gpu)
    losses(fitting, 2)
    torch.cuda.set_sync_debug_mode("error")
    try:
        measures = fitting.update(fitting.sampler.batch(3))
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert measures.isfinite().all()


def test_streamed_images_equal_resident_ones(gpu, split, monkeypatch):
    subset = split.subsets["train"]
    resident = loader.ImageLoader(subset.store, subset.rows, gpu)
    monkeypatch.setattr(loader, "RESIDENT_SHARE", 0)
    streamed = loader.ImageLoader(subset.store, subset.rows, gpu)
    assert resident.resident.is_cuda and streamed.resident is None
    assert torch.equal(resident.pixels(subset.rows[::3]), streamed.pixels(subset.rows[::3]))


@pytest.mark.parametrize("method", TRAINED)
def test_a_graph_trains_as_eager_steps_do(method, gpu, split, tmp_path):
    """The rate is low, as training magnifies the rounding by which two updates may differ."""
    eager, graphed = (
        trainer(small_run(method, learning_rate=1e-5), tmp_path, split, gpu) for _ in range(2)
    )
    graphed.use(Choice(graph=True))
    torch.testing.assert_close(losses(graphed, 13), losses(eager, 13), atol=1e-2, rtol=1e-2)
    assert graphed.update.graph.captured and not graphed.update.graph.failure


def test_a_run_with_every_fast_choice_resumes_and_records_them(gpu, split, tmp_path):
    pytest.importorskip("triton")
    for budget in (6, 12):
        fitting = trainer(small_run(precision="float32"), tmp_path, split, gpu)
        fitting.use(Choice(triton=True, graph=True))
        fitting.train_to([budget])
    _, record = saved.load(model_file(tmp_path, 12))
    ((route, graph),) = [(entry["kernels"], entry["cuda_graph"]) for entry in record["provenance"]]
    assert (record["steps"], route, graph) == (12, "triton", True)


def test_a_run_moves_between_the_gpu_and_the_cpu(gpu, split, tmp_path):
    for device in (gpu, CPU, gpu):
        fitting = trainer(small_run(), tmp_path, split, device)
        fitting.stop.set()
        with pytest.raises(Interrupted):
            fitting.train_to([6])
    trainer(small_run(), tmp_path, split, gpu).train_to([6])
    _, record = saved.load(model_file(tmp_path, 6))
    assert (record["steps"], len(record["provenance"])) == (6, 2)


@pytest.mark.parametrize("method", TRAINED)
def test_measuring_and_predicting_agree_with_the_cpu(method, gpu, split, tmp_path):
    run = small_run(method, "multi_margin")
    trainer(run, tmp_path, split, gpu).train_to([2])
    model, output = model_file(tmp_path, 2), tmp_path / "measured.json"
    complexity = {"budgets": [2], "draws": 2, "examples": 12} if run.info.within_theory else None
    how = {"options": {}, "rho": 1, "episodes": 2, "complexity": complexity}
    support = {name: [*map(Image.fromarray, pictures(name))] for name in "abc"}
    found = []
    for device in (CPU, gpu):
        measure({"2": model}, split, Episodes.draw(split, "test", SHAPE, 2), device, output, **how)
        record = read_record(output, "measurement")["models"]["2"]
        assert ("complexity" in record) == run.info.within_theory
        (first, *_) = metamargin.load(model, device=str(device)).predict(support, support["a"])
        found.append([*record["test"]["query"]["multi_margin"], *first.scores.values()])
    assert found[1] == pytest.approx(found[0], rel=1e-2, abs=1e-2)


@pytest.mark.parametrize("precision", ["float32", "strict"])
def test_the_default_rounds_to_tf32_and_strict_does_not(precision, gpu, split):
    if torch.cuda.get_device_capability(gpu) < (8, 0):
        pytest.skip("this card has no TF32")
    model = building.build(small_run(image_size=84), 3, devices.choose_precision(precision, gpu))
    episodes = Episodes.draw(split, "test", SHAPE, 3)
    expected = Scorer(split, episodes, Transform(84), CPU).scores(model)
    found = Scorer(split, episodes, Transform(84), gpu).scores(model.to(gpu))
    error = (found - expected).norm() / expected.norm()
    assert (error > 2e-5) == (precision == "float32") and error < 1e-2, error

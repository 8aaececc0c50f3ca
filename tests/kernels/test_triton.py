"""What the meta device and the compiler show of the Triton route, with no GPU."""

from importlib import import_module
from itertools import product
from types import SimpleNamespace

import pytest
import torch

from benchmarks.counts import count, count_update
from benchmarks.ours import run_of
from metamargin import kernels
from metamargin.kernels import svm
from tests.kernels.test_matrix import TRAINING, arguments, moved, ours

triton = pytest.importorskip("triton")
tl = triton.language
tiles = import_module("metamargin.kernels.triton.tiles")
launching = import_module("metamargin.kernels.triton.launching")

#: The most shared memory that a program may take, in kB, by compute capability.
SHARED_KB = {75: 64, 80: 163, 90: 227}


@pytest.fixture(autouse=True)
def _triton_route():
    with kernels.using(kernels.TRITON):
        yield


@pytest.fixture
def launches(monkeypatch):
    made = []
    monkeypatch.setattr(launching, "run", lambda *call: made.append(call))
    return made


def empty(*shape, dtype=torch.float32):
    return torch.empty(shape, dtype=dtype, device="meta")


def differentiate_twice(inputs, outputs, dtype=torch.float32, *, tracked=False, **options):
    """Run a block of the paper's size on the meta device, which has no autocast."""
    maps, *parameters = moved(arguments(inputs, outputs), "meta")
    maps = empty(100, inputs, *[84 if inputs == 3 else 21] * 2, dtype=dtype)
    leaves = [tensor.requires_grad_() for tensor in parameters if tensor is not None]
    running = kernels.Running(empty(64), empty(64), 0.1) if tracked else None
    output = ours(maps, *parameters, running, **TRAINING | options)
    first = torch.autograd.grad(output.square().sum(), leaves, create_graph=True)
    torch.autograd.grad(sum(gradient.square().sum() for gradient in first), leaves)


@pytest.mark.parametrize(
    ("method", "most_kernels", "gigabytes"),
    [("proto_net", 100, 1), ("metaopt_net", 250, 1), ("maml", 1000, 17)],
)
def test_an_update_keeps_to_its_kernels_and_traffic(method, most_kernels, gigabytes):
    counts = count_update(run_of(method, "float32"))
    assert counts.kernels <= most_kernels and counts.traffic <= gigabytes * 1e9


def test_a_launch_counts_as_one_kernel_and_the_bytes_of_its_tensors():
    images, boxes = empty(2, 9, 9, 3, dtype=torch.uint8), empty(2, 4)
    counts = count(lambda: kernels.crop_and_colour(images, boxes, None, 8))
    result, greys = empty(2, 8, 8, 3), empty(2)
    assert counts[:2] == (1, sum(tensor.nbytes for tensor in (images, boxes, result, greys)))


@pytest.mark.parametrize(("setting", "used"), [("tf32", "tf32"), ("strict", "ieee")])
def test_products_use_tf32_only_where_convolutions_may(setting, used, launches):
    with kernels.convolutions_in(setting):
        differentiate_twice(3, 64)
    named = [dict(zip(kernel.arg_names, values, strict=True)) for kernel, _, values, *_ in launches]
    assert {call["precision"] for call in named if "precision" in call} == {used}


def test_offsets_pass_two_to_the_31():
    """The interpreter computes the last offsets of maps with 2³⁴ values."""

    @triton.jit
    def last_offsets(result, tile, count):
        pooled, _, windows = tiles.windows_of(tile, count, 2, 2, 2)
        tl.store(result, tl.max(pooled))
        tl.store(result + 1, tl.max(tiles.pixel_of(windows, 3)[0]))

    result, images = torch.zeros(2, dtype=torch.int64), 2**26
    launching.launch(last_offsets, (1, 1), result, images // tiles.WINDOWS.value - 1, images)
    assert result.tolist() == [images * 64 - 1, images * 4 * 64 - 1]


def launch_everything():
    for precision, dtype in [
        ("strict", torch.float32),
        ("tf32", torch.float32),
        ("bfloat16", torch.bfloat16),
    ]:
        with kernels.convolutions_in(precision):
            differentiate_twice(3, 64, dtype, tracked=precision == "tf32")
    kernels.convolve_and_pool(empty(1, 3, 84, 84), empty(64, 3, 3, 3), 0)
    for dtype, pool in product([torch.float32, torch.bfloat16], [True, False]):
        differentiate_twice(64, None, dtype, tracked=pool, pool=pool)
        running = kernels.Running(empty(64), empty(64), 0.1)
        maps = empty(1, 64, 5, 5, dtype=dtype)
        kernels.norm_block(maps, empty(64), empty(64), running, training=False, pool=pool)
    for colours in (None, empty(100, 3)):
        images = empty(100, 160, 160, 3, dtype=torch.uint8)
        kernels.crop_and_colour(images, empty(100, 4), colours, 84)
    for way, examples in [(5, 25), (svm.MOST_FUSED, svm.MOST_FUSED)]:
        gram, labels = empty(1, examples, examples), empty(examples, way)
        svm.solve_svm(gram.double(), labels.double())


def specialisation(kernel, values):
    """Return what a launch compiles: its kernel, its tensors' types and its other arguments."""
    return kernel, *(getattr(value, "dtype", value) for value in values)


@pytest.mark.slow
@pytest.mark.parametrize("capability", SHARED_KB)
def test_every_kernel_compiles_within_the_cards_shared_memory(
    capability, launches, tmp_path, monkeypatch
):
    from triton.backends.compiler import GPUTarget

    driver = SimpleNamespace(
        get_current_target=lambda: GPUTarget("cuda", capability, 32),
        get_current_device=lambda: f"sm_{capability}",
        get_current_stream=lambda device: 0,
    )
    monkeypatch.setattr(triton.runtime.driver, "_active", driver)
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    launch_everything()
    distinct = {specialisation(call[0], call[2]): call for call in launches}
    assert len({kernel for kernel, *_ in distinct}) == 17
    for kernel, grid, values, warps, _ in distinct.values():
        compiled = kernel.warmup(*values, grid=grid, num_warps=warps)
        assert compiled.metadata.shared <= SHARED_KB[capability] * 1024, kernel

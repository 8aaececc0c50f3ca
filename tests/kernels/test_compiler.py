"""Building, caching and doing without the compiled kernels."""

import platform
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch

from metamargin.kernels import compiler, conv_block, route_of, route_on
from metamargin.models import building
from metamargin.runtime import devices
from tests.small import small_run

pytestmark = pytest.mark.usefixtures("compiled")


@pytest.fixture
def cache(compiled, tmp_path, monkeypatch):
    """Start from an empty cache, with nothing loaded."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "my cache"))
    compiler._load.cache_clear()
    yield tmp_path / "my cache" / "metamargin"
    compiler._load.cache_clear()


@pytest.fixture
def source(cache, tmp_path, monkeypatch):
    """Replace the sources with one that compiles at once."""
    monkeypatch.setattr(compiler, "SOURCES", tmp_path)
    path = tmp_path / "answer.c"
    path.write_text("int answer(void) { return 42; }")
    return path


def recorded_route():
    return devices.describe(torch.device("cpu"))["kernels"]


def restart():
    compiler._load.cache_clear()
    return recorded_route()


def two_blocks():
    """Return the output of a first and a later block, and the gradients of their weights."""
    torch.manual_seed(0)
    maps = torch.randn(2, 3, 14, 18)
    weights = [torch.randn(64, inputs, 3, 3, requires_grad=True) for inputs in (3, 64)]
    for weight in weights:
        scale, shift = torch.randn(2, 64)
        maps = conv_block(maps, weight, scale, shift, None, training=True, padding=1, pool=True)
    return maps, *torch.autograd.grad(maps.square().mean(), weights)


def test_builds_once_for_each_source_and_target(source, cache, monkeypatch):
    assert recorded_route() == "c"
    (built,) = cache.iterdir()
    inode = built.stat().st_ino
    assert restart() == "c"
    assert built.stat().st_ino == inode
    source.write_text("int answer(void) { return 43; }")
    assert restart() == "c"
    monkeypatch.setattr(compiler, "FLAGS", (*compiler.FLAGS, "-DANOTHER_PROCESSOR"))
    assert restart() == "c"
    assert len(list(cache.iterdir())) == 3


def test_simultaneous_first_uses(source, cache):
    with ThreadPoolExecutor(4) as pool:
        libraries = list(pool.map(compiler._load.__wrapped__, [torch.float32] * 4))
    assert [library.answer() for library in libraries] == [42] * 4
    assert len(list(cache.iterdir())) == 1


@pytest.mark.parametrize("fault", ["no compiler", "bad source"])
def test_falls_back_with_one_log_line(fault, source, cache, monkeypatch, caplog):
    if fault == "no compiler":
        monkeypatch.setenv("CC", "no-such-compiler")
    else:
        source.write_text("not C")
    assert recorded_route() == "pytorch"
    with torch.autocast("cpu", torch.bfloat16):
        assert all(tensor.isfinite().all() for tensor in two_blocks())
    (message,) = caplog.messages
    assert "\n" not in message


def test_a_cache_that_cannot_be_written_costs_no_speed(source, cache):
    cache.parent.touch()
    assert recorded_route() == "c"


def test_environment_forces_pytorch(cache, monkeypatch, caplog):
    monkeypatch.setenv("METAMARGIN_KERNELS", "pytorch")
    assert recorded_route() == "pytorch"
    assert not cache.exists()
    assert not caplog.messages


def test_only_the_cpus_float32_and_bfloat16_take_the_c_route():
    assert route_on(torch.device("cuda")).name == "pytorch"
    assert route_of(torch.ones(1, dtype=torch.float64)).name == "pytorch"
    assert route_of(torch.ones(1)).name == "c"
    with torch.autocast("cpu", torch.bfloat16):
        assert route_of(torch.ones(1)).name == "c"
    with torch.autocast("cpu", torch.float16):
        assert route_of(torch.ones(1)).name == "pytorch"


def test_usual_blocks_never_reach_pytorch(monkeypatch):
    monkeypatch.setattr("metamargin.kernels.blocks.plain_blocks", None)
    two_blocks()


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the flags are for x86")
@pytest.mark.parametrize("flag", ["-mno-avx512f", "-mno-avx"])
@pytest.mark.slow
def test_narrower_vectors(flag, cache, monkeypatch):
    monkeypatch.setattr(compiler, "FLAGS", (*compiler.FLAGS, flag))
    assert_compiled_as_pytorch(monkeypatch)


def test_a_compiler_like_apples_builds_without_openmp(cache, tmp_path, monkeypatch):
    refusing = tmp_path / "cc"
    refusal = "for x; do case $x in -fopenmp|-march=native) exit 1;; esac; done"
    refusing.write_text(f'#!/bin/sh\n{refusal}\nexec cc "$@"\n')
    refusing.chmod(0o755)
    monkeypatch.setenv("CC", str(refusing))
    assert_compiled_as_pytorch(monkeypatch)
    assert not compiler.is_threaded()


def test_building_a_model_calls_no_compiler(cache):
    """Its shapes are found on the CPU, even in a job for a GPU."""
    building.build(small_run(), 3, "float32")
    assert not cache.exists()


def assert_compiled_as_pytorch(monkeypatch):
    assert recorded_route() == "c"
    found = two_blocks()
    monkeypatch.setenv("METAMARGIN_KERNELS", "pytorch")
    for one, other in zip(found, two_blocks(), strict=True):
        assert (one - other).norm() < 1e-4 * other.norm()


@pytest.mark.skipif(platform.system() != "Linux", reason="reads /proc")
def test_shares_the_threads_of_pytorch():
    torch.ones(1 << 20).sum()
    threads = set(Path("/proc/self/task").iterdir())
    two_blocks()
    assert set(Path("/proc/self/task").iterdir()) <= threads

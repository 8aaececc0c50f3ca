"""How much arithmetic a work nominally takes, and how much the machine can do."""

import time
from collections.abc import Callable, Iterator
from functools import cache

import torch
import torch.nn.functional as F
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.plain.jobs import TRAINING_CLASSES, labels
from benchmarks.plain.layers import conv4
from benchmarks.plain.methods import METHODS
from benchmarks.protocol import BATCH_SIZE, IMAGE_SIZE, QUERY, SHOT, WAY, Setting
from metamargin import kernels

SIDES = {"cpu": (1024, 2048), "cuda": (4096, 8192)}
TRIALS = 5


@cache
def training_flops(name: str) -> int:
    """Of the plain method's products and convolutions, forward and backward, in one step."""
    with torch.device("meta"):
        pretrains = METHODS[name].pretrains
        model = METHODS[name](IMAGE_SIZE, TRAINING_CLASSES if pretrains else WAY)
        with FlopCounterMode(display=False) as counter:
            if pretrains:
                scores = model.classify(_images(BATCH_SIZE))
            else:
                scores = model(_images(WAY * SHOT), labels(SHOT, "meta"), _images(WAY * QUERY))
            scores.sum().backward()
    return counter.get_total_flops()


@cache
def embedding_flops() -> int:
    """Of Conv-4 on one image."""
    with torch.device("meta"), FlopCounterMode(display=False) as counter:
        conv4().eval()(_images(1))
    return counter.get_total_flops()


def peak_rate(setting: Setting) -> Iterator[float]:
    """Yields the best FLOP/s of any matrix product, from a process of its own."""
    torch.set_num_threads(setting.threads)
    kernels.keep_freed_memory()
    # cuDNN convolves float32 in TF32 by default, so that is the peak to compare with.
    torch.backends.cuda.matmul.allow_tf32 = True
    rates = []
    for side in SIDES[setting.device]:
        matrix = torch.randn(side, side).to(setting.device, getattr(torch, setting.precision))
        forms = [matrix]
        # The default for float32 is MKL, which can be far from the best on other makers' chips.
        if setting.device == "cpu" and torch.backends.mkldnn.is_available():
            forms.append(matrix.to_mkldnn())
        for form in forms:
            trials = (_seconds(lambda x=form: F.linear(x, x), setting) for _ in range(TRIALS))
            rates.append(2 * side**3 / min(trials))
    yield max(rates)


def _seconds(product: Callable[[], object], setting: Setting) -> float:
    wait = getattr(torch, setting.device).synchronize
    wait()
    start = time.perf_counter()
    product()
    wait()
    return time.perf_counter() - start


def _images(count: int) -> torch.Tensor:
    return torch.empty(count, 3, IMAGE_SIZE, IMAGE_SIZE)

"""Choosing where a job computes and in what precision, and saying what was used."""

import logging
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from typing import Any

import torch

from metamargin import __version__, kernels
from metamargin.errors import UserError
from metamargin.runtime import cuda, gpus, machine

log = logging.getLogger(__name__)

_held_slots: list[object] = []


def start(setting: str, threads: int, gpu_mb: int = 0, *, wait: bool = True) -> torch.device:
    """Set this process up for computing, and return its device.

    A job waits for `gpu_mb` of room on a GPU. A command that someone is watching should not `wait`.
    """
    torch.set_num_threads(threads)
    kernels.keep_freed_memory()
    if setting == "cpu":
        return torch.device("cpu")
    if not (machine.expects_gpu(setting) or torch.cuda.is_available()):
        return torch.device("cpu")
    if problem := cuda.problem():
        given = machine.given_gpus()
        claim = "has `device: cuda`" if setting == "cuda" else "runs beside a GPU"
        claim = f"was given a GPU ({given})" if given else claim
        raise UserError(f"This job {claim}, but cannot use one: {problem}\n{machine.CPU_INSTEAD}")
    device = _claim_gpu(max(1, gpu_mb) * 2**20) if wait else freest_gpu()
    torch.cuda.set_device(device.index)
    torch.backends.cudnn.benchmark = True
    return device


def freest_gpu() -> torch.device:
    """Return the usable GPU with the most free memory, at once and without taking a slot on it."""
    indices, memory = _usable_gpus()
    free = gpus.free_memory(memory)
    uuid = max(free, key=free.__getitem__)
    if free[uuid] < gpus.IDLE_SHARE * memory[uuid]:
        log.warning("sharing a GPU that is in use, which makes the work slower")
    return torch.device("cuda", indices[uuid])


@contextmanager
def room_on_gpu(cure: str) -> Iterator[None]:
    """Turn a full GPU's error into a message that ends with `cure`, for work that does not wait."""
    try:
        yield
    except RuntimeError as error:  # a context that cannot be made is no OutOfMemoryError
        if "out of memory" not in str(error):
            raise
        raise UserError(f"The GPU has too little free memory. Try later, or {cure}.") from None


def _claim_gpu(needed: int) -> torch.device:
    indices, memory = _usable_gpus()
    uuid, slots = gpus.claim(memory, needed)
    _held_slots.extend(slots)
    return torch.device("cuda", indices[uuid])


def _usable_gpus() -> tuple[dict[str, int], dict[str, int]]:
    """The index and the bytes of each card that this build of torch has kernels for.

    CUDA numbers just the visible GPUs, and each job differently, so they go by their UUIDs.
    """
    torch.cuda.init()  # until then, under MIG, the count can exceed what CUDA will see
    cards = [torch.cuda.get_device_properties(i) for i in range(torch.cuda.device_count())]
    indices = {
        str(card.uuid): index
        for index, card in enumerate(cards)
        if cuda.has_kernels_for((card.major, card.minor))
    }
    if not indices:
        raise UserError(f"No GPU can be used: {cuda.problem()}")
    return indices, {uuid: cards[index].total_memory for uuid, index in indices.items()}


def choose_precision(setting: str, device: torch.device) -> str:
    """Return the precision in which a new run computes on a device, and which its files record.

    Of those, only "tf32" uses TF32. So a model that records "float32" has never used it.
    `auto` is bfloat16 only where the hardware computes in it, as emulation is slower than float32.
    """
    # TF32 and bfloat16 both came with compute capability 8.0.
    recent_gpu = device.type == "cuda" and torch.cuda.get_device_capability(device) >= (8, 0)
    if setting in ("float32", "tf32"):
        return "tf32" if recent_gpu else "float32"
    if setting != "auto":
        return setting
    if device.type == "cuda":
        native = recent_gpu
    else:
        native = getattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)()
    return "bfloat16" if native else "float32"


def describe(device: torch.device) -> dict[str, Any]:
    """Return the hardware and software, for a result's provenance."""
    on_gpu = device.type == "cuda"
    return {
        "device": torch.cuda.get_device_name(device) if on_gpu else machine.processor(),
        "threads": torch.get_num_threads(),
        "kernels": kernels.route_on(device).name,
        "versions": {
            "metamargin": __version__,
            "python": platform.python_version(),
            **{name: version(name) for name in ("torch", "numpy", "pillow")},
        },
    }

"""Choosing where a job computes and in what precision, and saying what was used."""

import logging
import platform
from importlib.metadata import version
from typing import Any

import torch

from metamargin import __version__, kernels
from metamargin.errors import UserError
from metamargin.runtime import cuda, gpus, machine

log = logging.getLogger(__name__)

_held_slots: list[object] = []


def start(setting: str, threads: int, gpu_mb: int = 0) -> torch.device:
    """Set this process up for computing, and return its device."""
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
    return _claim_gpu(max(1, gpu_mb) * 2**20)


def _claim_gpu(needed: int) -> torch.device:
    """CUDA numbers just the visible GPUs, and each job differently, so they go by their UUIDs."""
    cards = [torch.cuda.get_device_properties(i) for i in range(torch.cuda.device_count())]
    memory = {str(card.uuid): card.total_memory for card in cards}
    name, slots = gpus.claim(memory, needed)
    _held_slots.extend(slots)
    index = list(memory).index(name)
    torch.cuda.set_device(index)
    torch.backends.cudnn.benchmark = True
    return torch.device("cuda", index)


def choose_precision(setting: str, device: torch.device) -> str:
    """Return the precision that a setting means on a device.

    `auto` is bfloat16 only where the hardware computes in it, as emulation is slower than float32.
    """
    if setting == "tf32" and device.type != "cuda":
        return "float32"
    if setting != "auto":
        return setting
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = getattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)()
    return "bfloat16" if native else "float32"


def describe(device: torch.device) -> dict[str, Any]:
    """Return the hardware and software, for a result's provenance."""
    on_gpu = device.type == "cuda"
    return {
        "device": torch.cuda.get_device_name(device) if on_gpu else machine.processor(),
        "threads": torch.get_num_threads(),
        "kernels": "pytorch" if on_gpu else kernels.backend(),
        "versions": {
            "metamargin": __version__,
            "python": platform.python_version(),
            **{name: version(name) for name in ("torch", "numpy", "pillow")},
        },
    }

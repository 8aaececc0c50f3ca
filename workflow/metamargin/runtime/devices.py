"""Choosing where a job computes and in what precision, and saying what was used."""

import logging
import os
import platform
from importlib.metadata import version
from typing import Any

import torch

from metamargin import __version__, kernels
from metamargin.errors import UserError
from metamargin.runtime import gpus, machine

log = logging.getLogger(__name__)

#: A scheduler or the user sets one of these to hand a job its GPUs.
GPU_VARIABLES = ("SLURM_STEP_GPUS", "SLURM_JOB_GPUS", "CUDA_VISIBLE_DEVICES")

_held_slots: list[object] = []


def start(setting: str, threads: int, gpu_mb: int = 0) -> torch.device:
    """Set this process up for computing, and return its device."""
    torch.set_num_threads(threads)
    kernels.keep_freed_memory()
    if setting == "cpu":
        return torch.device("cpu")
    if torch.cuda.is_available():
        return _claim_gpu(max(1, gpu_mb) * 2**20)
    given = [
        f"{key}={os.environ[key]}"
        for key in GPU_VARIABLES
        if os.getenv(key, "") not in machine.NO_GPU
    ]
    if setting == "cuda" or given:
        claim = f"was given a GPU ({given[0]})" if given else "has `device: cuda`"
        raise UserError(
            f"This job {claim}, but cannot use one: {_why_no_gpu()}. "
            "Correct that, or set `device: cpu` to compute without a GPU."
        )
    if machine.has_gpu():
        log.warning("computing on the CPU, as the GPU cannot be used: %s", _why_no_gpu())
    return torch.device("cpu")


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


def _why_no_gpu() -> str:
    if torch.version.cuda is None:
        return f"torch {torch.__version__} was built without CUDA"
    try:
        torch.cuda.init()
    except RuntimeError as error:
        return str(error).split(". ")[0].strip().rstrip(".")
    return "CUDA finds no device"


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

"""What this machine has, as far as that can be told without torch."""

import os
import platform
import re
from contextlib import suppress
from pathlib import Path

#: The values of CUDA_VISIBLE_DEVICES that hide every GPU.
NO_GPU = ("", "-1", "NoDevFiles")
#: A scheduler or the user sets one of these to hand a job its GPUs.
GPU_VARIABLES = ("SLURM_STEP_GPUS", "SLURM_JOB_GPUS", "CUDA_VISIBLE_DEVICES")
CPU_INSTEAD = "To compute without a GPU, set `device: cpu`."
#: Where a container's memory limit is, in either version of cgroups.
MEMORY_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def cores() -> int:
    """Return the number of cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def memory_mb() -> int:
    """Return the machine's memory, or the limit that a container or SLURM allocation sets."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2**20]
    for path in MEMORY_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()) // 2**20)
    with suppress(KeyError, ValueError):
        limits.append(int(os.environ["SLURM_MEM_PER_NODE"]) or limits[0])
    return min(limits)


def has_gpu() -> bool:
    """Return whether an NVIDIA GPU is present and not hidden."""
    hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in NO_GPU
    return not hidden and any(Path("/dev").glob("nvidia[0-9]*"))


def gpu_count() -> int:
    """Return the number of visible NVIDIA GPUs, of a machine that has some."""
    listed = os.environ.get("CUDA_VISIBLE_DEVICES")
    return len(listed.split(",") if listed else list(Path("/dev").glob("nvidia[0-9]*")))


def given_gpus() -> str | None:
    """Return the variable by which a scheduler or the user hands this process GPUs, if any."""
    given = (key for key in GPU_VARIABLES if os.getenv(key, "") not in NO_GPU)
    return next((f"{key}={os.environ[key]}" for key in given), None)


def expects_gpu(setting: str) -> bool:
    """Say whether, with this `device` setting, computing on the CPU here would be a mistake."""
    return setting == "cuda" or (setting == "auto" and bool(given_gpus() or has_gpu()))


def processor() -> str:
    """Return the CPU's name, for provenance."""
    with suppress(OSError):
        if model := re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.M):
            return f"cpu ({model[1]})"
    return f"cpu ({platform.machine()})"


def cache_folder() -> Path:
    """Return the user's cache folder, for what any project may reuse."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "metamargin"

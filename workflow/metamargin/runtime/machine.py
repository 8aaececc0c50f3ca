"""What this machine has, as far as that can be told without torch."""

import os
import platform
import re
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

#: The values of CUDA_VISIBLE_DEVICES that hide every GPU.
NO_GPU = ("", "-1", "NoDevFiles")
#: A scheduler or the user sets one of these to hand a job its GPUs.
GPU_VARIABLES = ("SLURM_STEP_GPUS", "SLURM_JOB_GPUS", "CUDA_VISIBLE_DEVICES")
CPU_INSTEAD = "To compute without a GPU, set `device: cpu`."
#: Where a container's memory limit is, in either version of cgroups.
MEMORY_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
#: More than a file system keeps in a file's own entry.
PROBE_BYTES = 2**14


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


def write_error(folder: Path, files: int = 1) -> OSError | None:
    """Try to write small files in a folder, made if need be, and return what prevents that."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with ExitStack() as stack:
            for _ in range(files):
                stack.enter_context(tempfile.TemporaryFile(dir=folder)).write(bytes(PROBE_BYTES))
    except OSError as error:
        return error
    return None


def home_cache() -> Path:
    """Return where the cache belongs."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "metamargin"


def cache_folder() -> Path:
    """Return the user's cache, for what any project may reuse. Failing a home, it is temporary."""
    if not write_error(home_cache()):
        return home_cache()
    folder = Path(tempfile.gettempdir(), f"metamargin-cache-{os.getuid()}")
    folder.mkdir(0o700, exist_ok=True)
    # It holds code that is run, so no one else may have made it, or be able to write in it.
    status = folder.lstat()
    if status.st_uid == os.getuid() and status.st_mode & 0o077 == 0:
        return folder
    return Path(tempfile.mkdtemp(prefix=folder.name))


def avoid_unwritable_home() -> None:
    """Point the libraries that write in the home to our cache, if that had to go elsewhere."""
    with suppress(OSError):  # with nowhere to write, only what needs a cache should fail
        if (folder := cache_folder()) != home_cache():
            os.environ.setdefault("MPLCONFIGDIR", str(folder / "matplotlib"))
            os.environ.setdefault("TRITON_HOME", str(folder))
            if not home_cache().with_name("huggingface").exists():  # or it may hold the weights
                os.environ.setdefault("HF_HOME", str(folder / "huggingface"))

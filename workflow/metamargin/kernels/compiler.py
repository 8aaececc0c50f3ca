"""Build the C kernels on first use, keep them in the user's cache, and call them."""

import ctypes
import functools
import hashlib
import logging
import os
import platform
import shlex
import subprocess
import tempfile
from pathlib import Path

import torch
from torch import Tensor

from metamargin.runtime.machine import cache_folder

logger = logging.getLogger(__name__)

SOURCES = Path(__file__).parent / "c"
# No -ffast-math, which would let the compiler assume that NaN never occurs.
FLAGS: tuple[str, ...] = (
    *("-O3", "-ffp-contract=fast", "-fno-trapping-math"),
    # For Intel's processors, compilers would else give plain loops half of each AVX-512 register.
    *(["-mprefer-vector-width=512"] if platform.machine() == "x86_64" else []),
)
#: Tried in turn. Apple's clang has no OpenMP, and older ones no -march=native. On a Mac, another
#: compiler's OpenMP would be a second runtime beside PyTorch's, which aborts the process.
BUILDS: tuple[tuple[str, ...], ...] = (
    *([] if platform.system() == "Darwin" else [("-march=native", "-fopenmp")]),
    ("-march=native", "-fopenmp-simd"),
    ("-fopenmp-simd",),
)
PRECISIONS = {torch.float32: "FLOAT32", torch.bfloat16: "BFLOAT16"}


def available(dtype: torch.dtype) -> bool:
    """Say whether the kernels can run on maps of this type, building them if need be."""
    return dtype in PRECISIONS and _load(torch.float32) is not None and _load(dtype) is not None


def is_threaded(dtype: torch.dtype = torch.float32) -> bool:
    """Say whether the kernels were built with OpenMP. Without it they use one core."""
    return hasattr(_load(dtype), "omp_set_num_threads")


def call(name: str, dtype: torch.dtype, *arguments: Tensor | int | None) -> int:
    """Run a kernel built for `dtype` maps. The caller answers for its tensors' shapes and types."""
    library = _load(dtype)
    assert library is not None
    # PyTorch's OpenMP runtime is already loaded, so the kernels link to it and share its threads.
    if is_threaded(dtype):
        library.omp_set_num_threads(torch.get_num_threads())
    return getattr(library, name)(*map(_to_c, arguments))


def _to_c(argument: Tensor | int | None) -> ctypes.c_void_p | ctypes.c_int64 | None:
    if isinstance(argument, Tensor):
        if not (argument.is_cpu and argument.is_contiguous()):
            raise ValueError("a compiled kernel takes only contiguous tensors on the CPU")
        return ctypes.c_void_p(argument.data_ptr())
    return None if argument is None else ctypes.c_int64(argument)


@functools.cache
def _load(dtype: torch.dtype) -> ctypes.CDLL | None:
    compiler = [*shlex.split(os.environ.get("CC") or "cc"), *FLAGS, f"-D{PRECISIONS[dtype]}"]
    for flags in BUILDS:
        try:
            path = cache_folder() / f"kernels-{_fingerprint([*compiler, *flags])}.so"
            if not path.exists():
                _build([*compiler, *flags], path)
            return ctypes.CDLL(str(path))
        except (OSError, RuntimeError) as error:
            failure = error
    logger.warning("Using PyTorch in place of the faster compiled kernels: %s", failure)
    return None


def _fingerprint(command: list[str]) -> str:
    """Hash the sources, and the macros that name the compiler's version and the CPU's features."""
    macros = sorted(_run([*command, "-dM", "-E", "-x", "c", os.devnull]).splitlines())
    sources = [path.read_text(encoding="utf-8") for path in sorted(SOURCES.glob("*.[ch]"))]
    return hashlib.sha256("\n".join([*command, *macros, *sources]).encode()).hexdigest()[:20]


def _build(command: list[str], path: Path) -> None:
    """Compile apart and then rename, so that jobs starting together never load half a file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    sources = [str(source) for source in sorted(SOURCES.glob("*.c"))]
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        built = Path(folder) / path.name
        _run([*command, "-shared", "-fPIC", *sources, "-o", str(built), "-lm"])
        built.replace(path)


def _run(command: list[str]) -> str:
    result = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if result.returncode:
        lines = result.stderr.splitlines()
        reason = next((line for line in lines if "error" in line), f"status {result.returncode}")
        raise RuntimeError(f"{command[0]} failed: {reason}")
    return result.stdout

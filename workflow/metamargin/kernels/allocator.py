"""A setting of the C allocator that halves the time of an update on the CPU."""

import ctypes
import platform

M_TRIM_THRESHOLD = -1
M_MMAP_MAX = -4


def keep_freed_memory() -> None:
    """Have glibc reuse large freed blocks; do nothing under any other C library.

    By default each large tensor is a fresh mapping, whose every page faults when first written.
    """
    if platform.libc_ver()[0] != "glibc":
        return
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(M_MMAP_MAX, 0)
    mallopt(M_TRIM_THRESHOLD, -1)  # -1 turns trimming off.

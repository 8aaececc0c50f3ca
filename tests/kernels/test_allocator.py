import platform
import subprocess
import sys

import pytest

from metamargin.kernels import allocator

# Loading the file alone spares the child an import of PyTorch.
COUNT_FAULTS = """
import resource, runpy, sys
runpy.run_path(sys.argv[1])["keep_freed_memory"]()
size = 64 << 20
b"x" * size
before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
b"x" * size
print(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="the setting is glibc's")
def test_a_freed_block_is_reused_without_page_faults():
    command = [sys.executable, "-c", COUNT_FAULTS, allocator.__file__]
    assert int(subprocess.check_output(command)) < 16


def test_does_nothing_under_another_c_library(monkeypatch):
    monkeypatch.setattr(platform, "libc_ver", lambda: ("", ""))
    monkeypatch.setattr(allocator, "ctypes", None)
    allocator.keep_freed_memory()

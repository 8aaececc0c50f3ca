"""Why torch cannot use this machine's GPUs, and what cures that.

Run as a module, it exits with that message. So the workflow can ask the Python of its jobs.
"""

import re
import shlex
import subprocess
import sys
import warnings
from contextlib import suppress

import torch

#: The oldest driver that runs each major version of CUDA.
DRIVERS = {12: 525, 13: 580}
#: The last builds for CUDA 12. They serve older drivers, and cards from compute capability 5.0.
CUDA_12 = "'torch<2.15' torchvision --index-url https://download.pytorch.org/whl/cu126"
OLDEST_CARD = (5, 0)


def driver() -> str | None:
    """Return the version of NVIDIA's driver, if it answers."""
    query = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"]
    with suppress(OSError, subprocess.SubprocessError):
        if found := re.match(r"\d+[.\d]*", subprocess.check_output(query, text=True, timeout=20)):
            return found[0]
    return None


def has_kernels_for(capability: tuple[int, int]) -> bool:
    """Say whether this build of torch runs on cards of a compute capability."""
    for kind, major, minor in re.findall(
        r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list())
    ):
        built = int(major), int(minor)
        if built <= capability and (kind == "compute" or built[0] == capability[0]):
            return True
    return False


def problem() -> str | None:
    """Return the cause and its cure in one line, or None if a GPU can be used."""
    install = f"{shlex.quote(sys.executable)} -m pip install --upgrade --force-reinstall"
    build = f"torch {torch.__version__}"
    if torch.version.cuda is None:
        return f"{build} was built without CUDA. Install one with it: {install} torch torchvision"
    try:
        with warnings.catch_warnings(action="ignore"):
            torch.cuda.init()
            cards = [torch.cuda.get_device_properties(i) for i in range(torch.cuda.device_count())]
    except RuntimeError as error:
        version, needed = driver(), DRIVERS.get(int(torch.version.cuda.split(".")[0]), 0)
        if not version:
            return (
                "NVIDIA's driver does not answer. Install or reload it, until `nvidia-smi` works."
            )
        if (major := int(version.split(".")[0])) >= needed:
            reason = str(error).split(". ")[0].strip().rstrip(".")
            return f"CUDA does not start: {reason}. Check CUDA_VISIBLE_DEVICES and `nvidia-smi`."
        other = f", or install torch for CUDA 12: {install} {CUDA_12}"
        cause = f"{build} needs driver {needed} or later, and this one is {version}."
        return f"{cause} Update the driver{other if major >= DRIVERS[12] else '.'}"
    if any(has_kernels_for((card.major, card.minor)) for card in cards):
        return None
    major, minor, name = max((card.major, card.minor, card.name) for card in cards)
    cause = f"{build} has no kernels for the {name} (compute capability {major}.{minor})."
    if (major, minor) < OLDEST_CARD:
        return f"{cause} Nor has any torch that metamargin runs on, so use another card."
    packages = CUDA_12 if major < 8 else "torch torchvision"
    return f"{cause} Install one that has: {install} {packages}"


if __name__ == "__main__":
    sys.exit(problem())

"""The checks of the cache, file locks, conda and SLURM."""

import fcntl
import re
import shutil
import subprocess
from collections.abc import Iterator
from tempfile import TemporaryFile

from metamargin.doctor import Finding
from metamargin.runtime import machine

OLDEST_CONDA = (24, 7, 1)
PATIENCE = 20


def cache() -> Finding:
    """Check that there is a lasting place for the compiled kernels and other caches."""
    home = machine.home_cache()
    if not (error := machine.write_error(home)):
        return Finding("Cache", "ok", f"It is in {home}.")
    cause = f"Cannot write in {home} ({error.strerror}), so a temporary folder is used."
    return Finding("Cache", "warning", f"{cause} To keep the cache, set XDG_CACHE_HOME.")


def locks() -> Finding:
    """Check that the working directory can be written, and has file locks."""
    try:
        with TemporaryFile(dir=".") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except OSError as error:
                cure = "Studies run, but `status` cannot see running jobs. Mount it with `flock`."
                text = f"This file system has no locks ({error.strerror}). {cure}"
                return Finding("Locks", "warning", text)
    except OSError as error:
        text = f"Cannot write here: {error.strerror}. Choose another place with --directory."
        return Finding("Locks", "problem", text)
    return Finding("Locks", "ok", "This file system has locks.")


def conda() -> Iterator[Finding]:
    """Check conda for --use-conda, if it is installed."""
    if not shutil.which("conda"):
        return
    version = re.search(r"(\d+)\.(\d+)\.(\d+)", _ask("conda", "--version"))
    if not version or tuple(map(int, version.groups())) < OLDEST_CONDA:
        needed = ".".join(map(str, OLDEST_CONDA))
        found = f"this is {version[0]}" if version else "`conda --version` fails"
        cure = "Update it: conda update -n base conda"
        yield Finding("conda", "warning", f"--use-conda needs {needed}, and {found}. {cure}")
    elif "defaults" in _ask("conda", "config", "--show", "channels").split():
        cause = "Its `defaults` channel can stop --use-conda at a prompt for terms of service."
        cure = "conda config --add channels conda-forge && conda config --remove channels defaults"
        yield Finding("conda", "warning", f"{cause} Drop it: {cure}")
    else:
        yield Finding("conda", "ok", f"{version[0]}.")


def slurm() -> Iterator[Finding]:
    """Check that SLURM answers and has GPUs, if it is installed."""
    if not shutil.which("sinfo"):
        return
    lines = _ask("sinfo", "--noheader", "--format=%P %G").splitlines()
    names = [*dict.fromkeys(line.split()[0] for line in lines if "gpu" in line.partition(" ")[2])]
    if not lines:
        yield Finding(
            "SLURM", "warning", "`sinfo` fails. To use a cluster, work on its login node."
        )
    elif not names:
        yield Finding("SLURM", "warning", "No partition has GPUs. Set `device: cpu` to use it.")
    elif any(name.endswith("*") for name in names):
        yield Finding("SLURM", "ok", f"Partitions with GPUs: {', '.join(names)}.")
    else:
        cure = f"Set `slurm_partition` in profiles/slurm/config.yaml to one of: {', '.join(names)}."
        yield Finding("SLURM", "warning", f"The default partition has no GPUs. {cure}")


def _ask(*command: str) -> str:
    """Return what a command prints, or nothing if it fails."""
    try:
        return subprocess.check_output(
            command, text=True, timeout=PATIENCE, stderr=subprocess.DEVNULL
        )
    except (OSError, subprocess.SubprocessError):
        return ""

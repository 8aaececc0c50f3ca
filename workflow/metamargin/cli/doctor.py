"""`metamargin doctor`: whether this machine can run a study, and what to change if not."""

import platform
import sys
from collections.abc import Iterator

import torch

from metamargin import __version__
from metamargin.doctor import Finding, computing, quick, tools
from metamargin.jobs.data import why_unreachable
from metamargin.planning.datasets import Download
from metamargin.planning.graph import Graph
from metamargin.planning.planner import Planner
from metamargin.planning.study import Study
from metamargin.runtime import machine
from metamargin.wording import count, size


def doctor(planner: Planner, study: Study, *, offline: bool) -> int:
    """Print each finding as it is made, and return 1 if any is a problem."""
    print(
        f"metamargin {__version__}, Python {platform.python_version()}, torch {torch.__version__} "
        f"(CUDA {torch.version.cuda or 'none'}), {platform.platform()}\n"
        f"{machine.processor()}, {count(machine.cores(), 'core')}, "
        f"{size(machine.memory_mb() * 2**20)} of memory"
    )
    problems = 0
    for finding in _findings(planner, study, offline):
        print(finding, flush=True)
        problems += finding.level == "problem"
    verdict = f"{count(problems, 'problem')} would stop" if problems else "This machine can run"
    print(f"{verdict} the study '{study.name}'.")
    return int(problems > 0)


def _findings(planner: Planner, study: Study, offline: bool) -> Iterator[Finding]:
    yield from computing.gpus(study.device)
    yield computing.c_compiler()
    yield quick.disk(planner, study)
    yield tools.cache()
    yield tools.locks()
    yield from tools.conda()
    yield from tools.slurm()
    yield from () if offline else quick.text_halves(study, sys.executable)
    plan = planner.plan(study.name)
    due = (plan.jobs[path] for path in Graph(plan, fixed=False).due())
    yield from (_download(job) for job in due if isinstance(job, Download) and not offline)


def _download(job: Download) -> Finding:
    if not (reason := why_unreachable(job)):
        return Finding("Download", "ok", f"{job.name} can be reached.")
    cure = (
        f"Check the network and HTTPS_PROXY, or set `datasets.{job.name}.source` to a local copy."
    )
    return Finding("Download", "problem", f"{job.name}: {reason} {cure}")

"""The server from which a machine's jobs are forked: what it imports, and which jobs it takes."""

import gc
import shutil
from contextlib import suppress
from pkgutil import resolve_name

from metamargin.catalogue import TIMM
from metamargin.cli import jobs, main, make_parser
from metamargin.fingerprint import scoring_fingerprint, training_fingerprint
from metamargin.planning.cost import RunJob
from metamargin.planning.jobs import Evaluation, Training
from metamargin.planning.plans import Job
from metamargin.run import PretrainedWeights
from metamargin.runtime import forking, machine, project

# Matplotlib is in no list: on exit it may delete a temporary folder, which forks would share.
FOR_REPORTS = ("scipy.special", "scipy.optimize")
FOR_RUNS = (
    *("metamargin.training.loop", "metamargin.evaluation.job", "metamargin.theory.job"),
    "torch._dynamo",  # which every optimiser imports
    "tensorboard.summary",
)
FOR_TRANSFORMERS = ("transformers:PreTrainedModel", "transformers:AutoImageProcessor")
CODE = project.fingerprint()


def prepare(arguments: list[str]) -> bool:
    """Read a job's plan and import its libraries, and say whether a fork can do it."""
    options = make_parser().parse_args(arguments)
    job = jobs.read_plan(options.plan.absolute()).find(options.output.as_posix())
    # A fork cannot use CUDA if any import has started it.
    if isinstance(job, RunJob) and options.device != "cpu" and _may_have_gpu():
        return False
    for name in ("metamargin.jobs.dispatch", *_libraries(job, options.output.name)):
        with suppress(ImportError):  # an optional one
            resolve_name(name)
    if isinstance(job, Training):  # each is remembered, and takes the parsing of many files
        training_fingerprint(job.run)
    elif isinstance(job, Evaluation):
        scoring_fingerprint(job.training.run, job.head)
    gc.freeze()
    # After an edit, a result would bear the fingerprint of code that did not compute it.
    return project.fingerprint() == CODE


def _may_have_gpu() -> bool:
    return machine.expects_gpu("auto") or shutil.which("nvidia-smi") is not None


def _libraries(job: Job | None, output: str) -> tuple[str, ...]:
    if isinstance(job, PretrainedWeights):
        return ("timm",) if job.name.startswith(TIMM) else FOR_TRANSFORMERS
    if isinstance(job, RunJob):
        backbone = (job if isinstance(job, Training) else job.training).run.pretrained
        return (*FOR_RUNS, *(_libraries(backbone, output) if backbone else ()))
    if job:
        return ("metamargin.data.splits",)
    return () if output == "study.json" else FOR_REPORTS


if __name__ == "__main__":
    jobs.collect_garbage_seldom()
    machine.avoid_unwritable_home()
    forking.serve(prepare, main)

"""The parts of `make gpu`, with the most telling first."""

import re
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
import torch._dynamo  # Every part's optimiser would import it, which takes seconds.

from benchmarks import markdown
from benchmarks.gpu.deadlines import Figures, Part
from benchmarks.gpu.sizes import SIZES
from benchmarks.ours import run_of, updates
from benchmarks.plain import resident
from benchmarks.protocol import QUERY, SHOT, TRAINING_CLASSES, VALIDATION_CLASSES, WAY, Job, Setting
from metamargin.data.episodes import Episodes, EpisodeSpec
from metamargin.evaluation.scoring import Scorer
from metamargin.models import building
from metamargin.runtime import devices
from metamargin.runtime.machine import cores
from metamargin.runtime.project import ROOT
from metamargin.training.choices import PLAIN
from metamargin.training.qualification import trials
from metamargin.training.qualification.cases import Case, choices_for
from metamargin.training.samplers import sampler_of
from metamargin.training.stopwatch import noise

NO_GPU = ("no GPU",)


def schedule(device: str) -> list[Part]:
    """Return the parts. Their limits add up to more than the whole, which the last ones pay for."""

    def timing(work: Callable[[str, str], Figures], method: str, seconds: float) -> Part:
        return Part(f"{method}: {work.__name__}", seconds, partial(work, method, device))

    def testing(path: str, seconds: float, *flags: str) -> Part:
        return Part(path, seconds, partial(tests, device, path, *flags))

    others = ("matching_net", "relation_net", "metaopt_net", "baseline_pp")
    return [
        Part("machine", 30, partial(machine, device)),
        *(timing(plain, "proto_net", 30), timing(ours, "proto_net", 120)),
        *(timing(plain, "maml", 20), timing(ours, "maml", 140)),
        timing(easyfsl, "proto_net", 20),
        timing(compiled, "proto_net", 60),
        testing("tests/gpu", 70),
        *(timing(ours, method, 60) for method in others),
        *(timing(plain, method, 15) for method in others),
        testing("tests/kernels/test_matrix.py", 60, "-k", "triton"),
        testing("tests/kernels/test_images.py", 20, "-k", "triton"),
        # The fixtures of that folder need the planner's libraries.
        testing("tests/models/test_svm.py", 20, "-k", "triton", "--noconftest"),
        timing(compiled, "maml", 300),
    ]


def machine(device: str) -> Figures:
    """The command, the hardware and the software."""
    if device == "cuda" and not torch.cuda.is_available():
        yield NO_GPU, None
    else:
        yield ("machine",), markdown.conditions("benchmarks.gpu", Setting(Path(), device, cores()))


def plain(method: str, device: str) -> Figures:
    """Plain PyTorch at its defaults, on images that are on the card already."""
    yield ("rate", method, "plain"), _rate(resident.train(method, device, SIZES[device]), device)


def compiled(method: str, device: str) -> Figures:
    """The same, with `torch.compile` of the forward and backward passes together."""
    job = resident.train(method, device, SIZES[device], compiled=True)
    yield ("rate", method, "compiled"), _rate(job, device)


def easyfsl(method: str, device: str) -> Figures:
    """easyfsl as its documentation uses it, if it is installed. It has no smaller size."""
    if not find_spec("easyfsl"):
        yield ("skipped", "easyfsl"), "It is not installed."
        return
    from benchmarks import easy, images

    with TemporaryDirectory() as folder:
        images.write_synthetic(Path(folder, "images"), {"train": (2 * WAY, SHOT + QUERY)})
        job = easy.train(method, Setting(Path(folder), device, cores()))
        # Its 16 workers have 32 episodes ready at the start, which must not come free.
        yield ("rate", method, "easyfsl"), _rate(job, device, 10 * SIZES[device].warm_up)


def ours(method: str, setting: str) -> Figures:
    """Our updates without a fast choice, the card's trials, and then what a job would run."""
    size, device = SIZES[setting], devices.start(setting, 1, wait=False)
    precision = devices.choose_precision("float32", device)
    first = replace(run_of(method, precision), image_size=size.image_size)
    if first.batch_size:
        runs = [replace(first, batch_size=size.batch_size)]
        examples = size.batch_size // 4  # so that no epoch ends in a short batch, of another shape
    else:
        runs = [replace(first, shot=shot, query=size.query) for shot in size.shots]
        examples = size.shots[-1] + size.query
    subset = noise(TRAINING_CLASSES, examples, size.side).subsets["train"]
    samplers = [sampler_of(run, subset, device) for run in runs]
    yield ("rate", method, "eager"), _rate(updates(samplers[0], PLAIN), setting)

    outcomes = trials.run(Case.of(samplers[0], precision), choices_for(first, device), device)
    for number, (sentence, is_fault) in enumerate(trials.explain(outcomes)):
        yield ("failure" if is_fault else "verdict", method, number), sentence
    choice = trials.best(outcomes)

    validation = noise(VALIDATION_CLASSES, size.examples, size.side) if first.shot else None
    for sampler in samplers:
        run, job = sampler.run, updates(sampler, choice)
        rate = _rate(job, setting)
        if sampler is samplers[0]:
            yield ("rate", method, "ours"), rate
        seconds = job.count / rate
        if validation:
            shape, model = EpisodeSpec(*run.training_shape), building.build(run, WAY, precision)
            episodes = Episodes.draw(validation, "validation", shape, size.validation_episodes)
            scorer = Scorer(validation, episodes, sampler.transform, device)
            with choice.route():
                validate = Job(partial(scorer.accuracies, model.to(device)))
                seconds += 1 / _rate(validate, setting, warm_up=1) / run.validate_every
        yield ("seconds", method, run.shot), seconds


def tests(device: str, path: str, *flags: str) -> Figures:
    """A running tally of some tests, and each failure. A rehearsal only sets them up."""
    if not find_spec("pytest"):
        yield ("skipped", path), "pytest is not installed."
        return
    command = [sys.executable, "-u", "-m", "pytest", "-v", "--tb=short", path, *flags]
    if device == "cpu":
        command.append("--setup-plan")
    tally = Counter[str]()
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as process:
        for line in process.stdout:
            if not (found := re.match(r"(\S+::.+) (PASSED|FAILED|ERROR|SKIPPED)", line)):
                print(line, end="", file=sys.stderr)
                continue
            tally[found[2].lower()] += 1
            yield ("tests", path), ", ".join(f"{n} {outcome}" for outcome, n in tally.items())
            if found[2] in ("FAILED", "ERROR"):
                yield ("failure", found[1]), found[2].lower()
    if process.returncode:
        yield ("failure", path), f"pytest ended with status {process.returncode}."


def _rate(job: Job, device: str, warm_up: int | None = None) -> float:
    """Return a job's episodes or batches a second, from ever more steps until they last."""
    size, wait = SIZES[device], getattr(torch, device).synchronize
    for _ in range(size.warm_up if warm_up is None else warm_up):
        job.step()
    steps = 1
    while True:
        wait()
        start = time.perf_counter()
        for _ in range(steps):
            last = job.step()
        wait()
        seconds = time.perf_counter() - start
        if not torch.as_tensor(last).isfinite().all():
            raise RuntimeError("The loss is not finite.")
        if seconds >= size.seconds:
            return steps * job.count / seconds
        steps *= 2

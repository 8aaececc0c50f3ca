"""Qualify a GPU: run its tests, then time each method in every way that it can train.

It needs no Snakemake and no data. `--device cpu` rehearses all but the tests and the graphs.
"""

import argparse
import multiprocessing
import os
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from statistics import geometric_mean
from tempfile import TemporaryDirectory
from threading import Barrier
from typing import NamedTuple

import torch

from benchmarks import easy, images, markdown
from benchmarks.contest import BASELINES, OURS, WARM_UP_STEPS
from benchmarks.plain.methods import METHODS as PLAIN_METHODS
from benchmarks.protocol import IMAGE_SIZE, QUERY, SHOT, WAY, Setting
from metamargin import kernels
from metamargin.catalogue import TRAINED
from metamargin.runtime.gpus import RUNS_PER_GPU
from metamargin.runtime.machine import cores

PRECISIONS = ("float32", "tf32", "bfloat16")
#: Classes, and images in each.
IMAGES = {"train": (64, 20), "validation": (5, 20), "test": (5, 20)}
LONGEST_WAIT = 120


class Trial(NamedTuple):
    """One way to train a method."""

    method: str
    precision: str
    contender: str = OURS
    graphs: bool = False
    #: Processes that share the device.
    runs: int = 1


class Outcome(NamedTuple):
    """A trial's episodes or batches a second, over all its runs, or why it failed."""

    rate: float = 0
    gpu_bytes: int = 0
    failure: str = ""


def trials(method: str, runs: int) -> Iterator[list[Trial]]:
    """Yield groups that share processes. Graphs go last, as a failed capture can spoil one."""
    for count in dict.fromkeys((1, runs)):
        yield [
            Trial(method, x, OURS, graphs, count) for graphs in (False, True) for x in PRECISIONS
        ]
    if method in PLAIN_METHODS:
        rival = "easyfsl" if method in easy.METHODS and find_spec("easyfsl") else "plain"
        yield [Trial(method, precision, rival) for precision in PRECISIONS]


def run_group(group: Sequence[Trial], setting: Setting, seconds: float) -> list[Outcome]:
    """Time a group of trials in fresh processes, which start each trial together."""
    runs, context = group[0].runs, multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["torch", "torchvision", "torch._dynamo"])
    with context.Manager() as manager, ProcessPoolExecutor(runs, context) as pool:
        barrier = manager.Barrier(runs, timeout=LONGEST_WAIT)
        futures = [pool.submit(_work, group, setting, seconds, barrier) for _ in range(runs)]
        if error := next(filter(None, (each.exception() for each in futures)), None):
            return [Outcome(failure=repr(error))] * len(group)
        columns = [zip(*x, strict=True) for x in zip(*(y.result() for y in futures), strict=True)]
    return [Outcome(sum(rates), max(sizes), max(failures)) for rates, sizes, failures in columns]


def _work(group: Sequence[Trial], common: Setting, seconds: float, gate: Barrier) -> list[Outcome]:
    multiprocessing.set_start_method("fork", force=True)  # for a DataLoader's workers
    os.environ["METAMARGIN_RUNS_PER_GPU"] = "200"  # each trial claims the card anew
    torch.backends.cudnn.benchmark = True
    outcomes = []
    for trial in group:
        timing = _time(trial, replace(common, precision=trial.precision), seconds)
        try:
            next(timing)
            failure = ""
        except Exception as error:  # the other trials still count
            failure = f"{type(error).__name__}: {error}".splitlines()[0]
        gate.wait()
        outcomes.append(Outcome(failure=failure) if failure else next(timing))
        timing.close()
        gate.wait()
    return outcomes


def _time(trial: Trial, setting: Setting, seconds: float) -> Iterator[Outcome]:
    """Yield once after the warm-up, and then the outcome."""
    on_gpu, module = setting.device == "cuda", BASELINES.get(trial.contender, "benchmarks.ours")
    os.environ["METAMARGIN_CUDA_GRAPHS"] = str(int(trial.graphs))
    if trial.contender == OURS:  # as in a job beside a GPU
        setting = replace(setting, threads=1)
    torch.set_num_threads(1)
    with kernels.convolutions_in(trial.precision):
        job = import_module(module).train(trial.method, setting)
        for _ in range(WARM_UP_STEPS[setting.device]):
            job.step()
        if on_gpu:
            torch.cuda.synchronize()
            torch.cuda.empty_cache()
            torch.cuda.reset_peak_memory_stats()
        yield Outcome()
        start, steps = time.perf_counter(), 0
        while not steps or time.perf_counter() - start < seconds:
            last, steps = job.step(), steps + 1
            if on_gpu and steps % 8 == 0:  # or graphs would be queued far beyond the time
                torch.cuda.synchronize()
        finite = bool(torch.as_tensor(last).isfinite().all())  # which waits for the device
        rate = steps * job.count / (time.perf_counter() - start)
        memory = torch.cuda.max_memory_reserved() if on_gpu else 0
        yield Outcome(rate, memory, "" if finite else "the loss is not finite")


def paragraphs(results: dict[Trial, Outcome], runs: int) -> Iterator[str]:
    """Yield the table of rates, the gains that decide the defaults, and the failures."""

    def cell(trial: Trial) -> str:
        outcome = results.get(trial)
        return "–" if not outcome else "failed" if outcome.failure else f"{outcome.rate:.3g}"

    def row(ours: Trial) -> list[str]:
        rivals = (ours._replace(contender=name) for name in BASELINES)
        rival = next((f"{cell(x)} ({x.contender})" for x in rivals if x in results), "–")
        ways = [ours._replace(graphs=g, runs=n) for n in (1, runs) for g in (False, True)]
        memory = markdown.gigabytes(max(results[each].gpu_bytes for each in ways))
        return [TRAINED[ours.method].title, ours.precision, rival, *map(cell, ways), memory]

    def gain(base: Trial, **change: object) -> float | None:
        pair = results[base._replace(**change)], results[base]
        return None if any(each.failure for each in pair) else pair[0].rate / pair[1].rate

    plain = [each for each in results if each == Trial(each.method, each.precision)]
    yield (
        f"Training episodes a second, or batches for a method that pre-trains: {WAY}-way "
        f"{SHOT}-shot, {QUERY} queries, {IMAGE_SIZE} pixels, synthetic images, loading included."
    )
    ways = ["Eager", "Graphs", f"{runs} runs", f"{runs} runs, graphs"]
    yield markdown.table(["Method", "Precision", "Baseline", *ways, "GB a run"], map(row, plain))
    yield "Gains over one eager run in float32: the geometric mean over methods, and the least."
    changes = {
        "CUDA graphs": {"graphs": True},
        f"{runs} runs to a card": {"runs": runs},
        "Both": {"graphs": True, "runs": runs},
        **{name: {"precision": name} for name in PRECISIONS[1:]},
    }
    rows = []
    for title, change in changes.items():
        gains = [gain(each, **change) for each in plain if each.precision == "float32"]
        mean = f"{geometric_mean(filter(None, gains)):.2f}×" if any(gains) else "failed"
        rows.append([title, mean, f"{min(filter(None, gains)):.2f}×" if all(gains) else "failed"])
    yield markdown.table(["Change", "Mean", "Least"], rows)
    yield from (f"- {trial}: {x.failure}" for trial, x in results.items() if x.failure)


def main(arguments: Sequence[str] | None = None) -> int:
    """Return 1 if a test or a trial failed."""
    parser = argparse.ArgumentParser("python -m benchmarks.qualify", description=__doc__)
    add = parser.add_argument
    add("--device", choices=["cpu", "cuda"], default="cuda")
    add("--only", nargs="+", choices=TRAINED, default=list(TRAINED), metavar="METHOD")
    add("--runs", type=int, default=RUNS_PER_GPU, help="runs to a card (default: %(default)s)")
    add("--seconds", type=float, default=0.6, help="of each trial (default: %(default)s)")
    add("--output", type=Path, default=markdown.RESULTS / "gpu.md", help="default: %(default)s")
    options, started = parser.parse_args(arguments), time.monotonic()
    if options.device == "cuda" and not torch.cuda.is_available():
        print('torch finds no GPU. `metamargin doctor` says why; ARGS="--device cpu" rehearses.')
        return 0
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "tests/gpu"]
    tests = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    print(tests.stdout, file=sys.stderr)
    *lines, tally = tests.stdout.splitlines()
    failed = [f"  - {line}" for line in lines if line.startswith(("FAILED", "ERROR"))]
    results: dict[Trial, Outcome] = {}
    with TemporaryDirectory() as folder:
        setting = Setting(images.synthetic(Path(folder), IMAGES), options.device, cores())
        for group in (each for name in options.only for each in trials(name, options.runs)):
            print(f"Timing {group[0].method}: {group[0].contender}", file=sys.stderr)
            results |= zip(group, run_group(group, setting, options.seconds), strict=True)
    took = f"- Time: {time.monotonic() - started:.0f} s"
    head = [markdown.conditions("benchmarks.qualify", setting), f"- Tests: {tally}", *failed, took]
    markdown.publish(options.output, ["\n".join(head), *paragraphs(results, options.runs)])
    return int(bool(tests.returncode or any(each.failure for each in results.values())))


if __name__ == "__main__":
    sys.exit(main())

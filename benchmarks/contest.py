"""Who does which work, and timing them in turns."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import NamedTuple

import torch

from benchmarks import easy
from benchmarks.isolation import Isolated
from benchmarks.plain.methods import METHODS
from benchmarks.protocol import TEST_EPISODES, Setting
from metamargin import kernels

OURS = "metamargin"
BASELINES = {"plain": "benchmarks.plain.jobs", "easyfsl": "benchmarks.easy"}
#: A turn is as many whole steps as it takes to pass this time.
TURN_SECONDS = {"cpu": 0.5, "cuda": 1.0}
#: cuDNN's search and the capture of a graph take a GPU's first several steps.
WARM_UP_STEPS = {"cpu": 1, "cuda": 10}
#: A contender whose first two turns have taken this long together takes no more.
ENOUGH_SECONDS = 6


class Work(NamedTuple):
    #: The name of the function that gives the job, in each contender's module.
    kind: str
    method: str

    def __str__(self) -> str:
        return f"{self.kind}:{self.method}"


WORKS = [
    *(Work("train", name) for name in METHODS),
    Work("evaluate", "proto_net"),
    Work("evaluate", "baseline_pp"),
    Work("heads", "baseline_pp"),
]


@dataclass(frozen=True)
class Contender:
    name: str
    module: str
    allocator: bool = False
    environment: dict[str, str] = field(default_factory=dict)


class Turn(NamedTuple):
    work: Work
    precision: str
    contender: str
    round: int
    seconds: float
    #: Episodes or batches done in that time.
    count: int
    host_bytes: int
    gpu_bytes: int


def contenders(work: Work, device: str) -> list[Contender]:
    names = ["plain"]
    if work.method in easy.METHODS and find_spec("easyfsl"):
        names.append("easyfsl")
    found = []
    for name in names:
        found.append(Contender(name, BASELINES[name]))
        if device == "cpu":
            found.append(Contender(f"{name}, our allocator", BASELINES[name], allocator=True))
    ours = partial(Contender, module="benchmarks.ours")
    if device == "cpu" and work.kind == "train":
        found.append(ours(f"{OURS}, no C kernels", environment={"METAMARGIN_KERNELS": "pytorch"}))
    found.append(ours(OURS))
    return found


def compete(work: Work, setting: Setting, rounds: int) -> list[Turn]:
    turns: list[Turn] = []
    with ExitStack() as stack:
        processes = {}
        for contender in contenders(work, setting.device):
            process = Isolated(partial(_turns, contender, work, setting), contender.environment)
            processes[contender.name] = stack.enter_context(process)
            process.advance()  # the warm-up
        for number in range(rounds):
            for name, process in processes.items():
                spent = [turn.seconds for turn in turns if turn.contender == name]
                if number < 2 or sum(spent[:2]) < ENOUGH_SECONDS:
                    (seconds, count, gpu), host = process.advance()
                    turns.append(
                        Turn(work, setting.precision, name, number, seconds, count, host, gpu)
                    )
    return turns


def _turns(contender: Contender, work: Work, setting: Setting) -> Iterator[tuple[float, int, int]]:
    """The first is the warm-up."""
    torch.set_num_threads(setting.threads)
    torch.manual_seed(0)
    torch.backends.cudnn.benchmark = True
    if contender.allocator:
        kernels.keep_freed_memory()
    job = getattr(import_module(contender.module), work.kind)(work.method, setting)
    on_gpu = setting.device == "cuda"

    def turn(step: Callable[[], object], least_steps: int) -> tuple[float, int, int]:
        start, steps = time.perf_counter(), 0
        while steps < least_steps or time.perf_counter() - start < TURN_SECONDS[setting.device]:
            step()
            steps += 1
        if on_gpu:
            torch.cuda.synchronize()
        seconds = time.perf_counter() - start
        return seconds, steps * job.count, torch.cuda.max_memory_allocated() if on_gpu else 0

    yield turn(job.warm_up or job.step, WARM_UP_STEPS[setting.device])
    in_full = setting.all_episodes and work.kind != "train"
    while True:
        yield turn(job.step, TEST_EPISODES // job.count if in_full else 1)

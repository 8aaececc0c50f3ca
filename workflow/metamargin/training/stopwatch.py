"""A short measurement of a run's speed on this machine, through the real code, on noise."""

import subprocess
import sys
from collections.abc import Callable
from functools import cache
from statistics import median
from timeit import timeit

import numpy as np
import torch

from metamargin.data.episodes import Episodes, EpisodeSpec
from metamargin.data.split_fractions import PARTS
from metamargin.data.splits import ClassSubset, Split
from metamargin.data.store import Store
from metamargin.evaluation.scoring import Scorer, episodes_per_batch
from metamargin.models import building
from metamargin.planning.cost import Speed
from metamargin.planning.jobs import EpisodeFile, Training
from metamargin.runtime import devices
from metamargin.training.samplers import Batch, sampler_of
from metamargin.training.update import Update

#: How long each kind of work is repeated for.
SECONDS, MOST_SECONDS = 0.7, 20


def measure(job: Training, test: EpisodeFile, side: int, device: torch.device) -> Speed:
    """Time a run's updates, and its scoring of episodes like `test`, on images of that `side`."""
    run = building.with_native_size(job.run)
    way, size = max(test.way, run.train_way or 0), test.shot + test.query
    size = max(size, sum(run.training_shape[1:]) if run.validate_every else 0)
    split = noise(way, max(size, (run.batch_size or 0) // way + 1), side)
    sampler = sampler_of(run, split.subsets["train"], device)
    precision = devices.choose_precision(run.precision, device)
    method = building.build(run, sampler.outputs, precision).to(device)
    # An update takes its episodes in groups, and one group is enough to time.
    together, step = sampler.parts_together(method), Update(method, sampler)
    batch = Batch(*(each[:together] for each in sampler.batch(0)))
    groups = run.info.episodes_per_update / len(batch.pixels)
    update = groups * _seconds(lambda: step(batch).tolist()) if max(job.budgets) else 0
    update += _seconds(lambda: sampler.batch(0), share=0.05)

    shape = EpisodeSpec(test.way, test.shot, test.query)
    number = min(100, episodes_per_batch(method.eval(), shape, device))
    scorer = Scorer(split, Episodes.draw(split, "test", shape, number), sampler.transform, device)
    with torch.no_grad():
        embedding = _seconds(lambda: scorer.features(method)(scorer.rows[:1]).cpu(), share=0.5)
    scoring = _seconds(lambda: scorer.scores(method), share=0.5) - embedding
    image = 0 if method.adapts_backbone else embedding / len(scorer.rows)
    return Speed(start_seconds(), update, image, max(0, scoring) / number)


@cache
def start_seconds() -> float:
    """Time a job's start. Its other imports add about half to torch's."""
    return 1.5 * timeit(lambda: subprocess.run([sys.executable, "-c", "import torch"]), number=1)


def _seconds(work: Callable[[], object], share: float = 1) -> float:
    """The first call also allocates and compiles, and is left out unless it is very long."""
    times: list[float] = []
    while sum(times[1:]) < share * SECONDS and sum(times) < MOST_SECONDS:
        times.append(timeit(work, number=1))
    return median(times[1:] or times)


def noise(classes: int, examples: int, side: int) -> Split:
    """Return a dataset of random pixels, whose three splits share their classes."""
    total = classes * examples
    images = np.random.default_rng(0).integers(256, size=(total, side, side, 3), dtype=np.uint8)
    rows = {str(i): range(i * examples, (i + 1) * examples) for i in range(classes)}
    store = Store(images, np.full((total, 2), side), [], rows, {}, [], side)
    return Split({part: ClassSubset(part, "noise", store, rows) for part in PARTS}, [])

"""A short measurement of a run's speed on this machine, through the real code, on noise."""

import time
from collections.abc import Callable
from itertools import count
from statistics import median

import numpy as np
import torch

from metamargin.data.episodes import Episodes, EpisodeSpec
from metamargin.data.split_fractions import PARTS
from metamargin.data.splits import ClassSubset, Split
from metamargin.data.store import Store
from metamargin.evaluation.scoring import Scorer
from metamargin.models import building
from metamargin.planning.cost import Speed
from metamargin.run import Run
from metamargin.runtime import devices
from metamargin.training.samplers import Batch, sampler_of
from metamargin.training.update import Update

#: How long each kind of work is repeated for.
SECONDS, MOST_SECONDS = 0.7, 20


def measure(
    run: Run, shape: EpisodeSpec, side: int, device: torch.device, start: float, *, trains: bool
) -> Speed:
    """`side` is the store's, and `start` the seconds that a job takes to start."""
    run = building.with_native_size(run)
    way, size = max(shape.way, run.train_way or 0), shape.shot + shape.query
    split = noise(way, max(size, (run.batch_size or 0) // way + 1), side)
    sampler = sampler_of(run, split.subsets["train"], device)
    precision = devices.choose_precision(run.precision, device)
    method = building.build(run, sampler.outputs, precision).to(device)
    # Of an update of several episodes, one is enough to time.
    batch, step = Batch(*(part[:1] for part in sampler.batch(0))), Update(method, sampler)
    update = _seconds(lambda: step(batch).tolist()) * run.info.episodes_per_update if trains else 0
    steps = count()
    update += _seconds(lambda: sampler.batch(next(steps)), share=0.05)

    method.eval()
    episodes = Episodes.draw(split, "test", shape, min(method.episodes_at_once, 100))
    scorer = Scorer(split, episodes, sampler.transform, device)
    with torch.no_grad():
        embedding = _seconds(lambda: scorer.features(method)(scorer.rows[:1]).cpu(), share=0.5)
    scoring = _seconds(lambda: scorer.scores(method), share=0.5) - embedding
    image = 0 if method.adapts_backbone else embedding / len(scorer.rows)
    return Speed(start, update, image, max(0, scoring) / len(episodes.rows))


def _seconds(work: Callable[[], object], share: float = 1) -> float:
    """The first call also allocates and compiles, and is left out unless it is very long."""
    times: list[float] = []
    while sum(times[1:]) < share * SECONDS and sum(times) < MOST_SECONDS:
        before = time.perf_counter()
        work()
        times.append(time.perf_counter() - before)
    return median(times[1:] or times)


def noise(classes: int, examples: int, side: int) -> Split:
    """Return a dataset of random pixels, whose three splits share their classes."""
    total = classes * examples
    images = np.random.default_rng(0).integers(256, size=(total, side, side, 3), dtype=np.uint8)
    rows = {str(i): range(i * examples, (i + 1) * examples) for i in range(classes)}
    store = Store(images, np.full((total, 2), side), [], rows, {}, [], side)
    return Split({part: ClassSubset(part, "noise", store, rows) for part in PARTS}, [])

"""A short measurement of a run's speed on this machine, through the real code, on noise."""

import time
from collections.abc import Callable
from itertools import count
from pathlib import Path
from statistics import median

import numpy as np
import torch

from metamargin.data.episodes import Episodes, Shape
from metamargin.data.splits import PARTS, Pool, Split
from metamargin.data.store import Store
from metamargin.evaluation.scoring import Scorer
from metamargin.study.cost import Speed
from metamargin.study.runs import Run
from metamargin.training.curricula import Batch
from metamargin.training.loop import Trainer

#: How long each kind of work is repeated for.
SECONDS = 0.7


def measure(run: Run, shape: Shape, side: int, device: torch.device, start: float) -> Speed:
    """`side` is the store's, and `start` the seconds that a job takes to start."""
    size = shape.shot + shape.query
    split = _noise(shape.way, max(size, (run.batch_size or 0) // shape.way + 1), side)
    trainer = Trainer(run, Path(), split, None, device)
    # Of an update of several episodes, one is enough to time.
    batch = Batch(*(part[:1] for part in trainer.curriculum.batch(0)))
    update = _seconds(lambda: trainer.update(batch).tolist()) * run.info.episodes_per_update
    steps = count()
    update += _seconds(lambda: trainer.curriculum.batch(next(steps)), share=0.05)

    method = trainer.method.eval()
    episodes = Episodes.draw(split, "test", shape, min(method.episodes_at_once, 100))
    scorer = Scorer(split, episodes, run.image_size, device)
    with torch.no_grad():
        embedding = _seconds(lambda: scorer.features(method)(scorer.rows[:1]).cpu(), share=0.5)
    scoring = _seconds(lambda: scorer.scores(method), share=0.5) - embedding
    image = 0 if method.transductive else embedding / len(scorer.rows)
    return Speed(start, update, image, max(0, scoring) / len(episodes.rows))


def _seconds(work: Callable[[], object], share: float = 1) -> float:
    """The first call also allocates and compiles, and is left out."""
    work()
    times: list[float] = []
    while sum(times) < share * SECONDS:
        before = time.perf_counter()
        work()
        times.append(time.perf_counter() - before)
    return median(times)


def _noise(classes: int, examples: int, side: int) -> Split:
    total = classes * examples
    images = np.random.default_rng(0).integers(256, size=(total, side, side, 3), dtype=np.uint8)
    rows = {str(i): range(i * examples, (i + 1) * examples) for i in range(classes)}
    store = Store(images, np.full((total, 2), side), [], rows, {}, [], side)
    return Split({part: Pool(part, "noise", store, rows) for part in PARTS}, [])

"""A short measurement of a run's speed on this machine, through the real code, on noise."""

import subprocess
import sys
from collections.abc import Callable
from functools import cache
from statistics import median
from timeit import timeit

import numpy as np
import torch

from metamargin.backbones.texts import Texts
from metamargin.data.episodes import Episodes, EpisodeSpec
from metamargin.data.split_fractions import PARTS
from metamargin.data.splits import ClassSubset, Split
from metamargin.data.store import Store
from metamargin.evaluation.scoring import Scorer, episodes_per_batch
from metamargin.models import building
from metamargin.planning.cost import Speed, episode_work
from metamargin.planning.jobs import Training
from metamargin.protocols import Protocol
from metamargin.runtime import devices
from metamargin.storage.naming import digest
from metamargin.training.samplers import Batch, sampler_of
from metamargin.training.update import Update

#: Seconds for which work is repeated, and from which its first call is not repeated at all.
SECONDS, LONGEST_WARM_UP = 0.7, 20
#: A CPU has compiled and allocated by the time that it scores, so its first call counts sooner.
LONGEST_WARM_UP_OF_SCORING = 2


class Stopwatch:
    """Times each kind of run once. On a CPU it scales that to the kind's other shapes of episode.

    A GPU's time does not follow the work, and is quick to take, so there each shape is timed.
    """

    def __init__(self, device: torch.device, cores: int) -> None:
        self.device, self.cores = device, cores
        #: By kind of run: its speed, and the work in one of its training and its test episodes.
        self._timed: dict[str, tuple[Speed, float, float]] = {}

    def speed(self, job: Training, test: Protocol, side: int) -> Speed:
        """Return what `measure` would. The dataset, loss, seed and named options play no part."""
        run = job.run
        training = episode_work(run, *run.training_shape) if run.validate_every else 1
        testing = episode_work(run, test.way, test.shot, test.query)
        kind = digest(
            network=[run.method, run.backbone, run.backbone_options, run.frozen, run.plugins],
            options={key: run.options[key] for key in run.options.keys() - run.info.named_options},
            steps=[run.image_size, run.precision, run.batch_size, max(job.budgets) > 0],
            shape=None if self.device.type == "cpu" else [training, testing],
        )
        if kind not in self._timed:
            print(f"Timing {run.info.title}", file=sys.stderr)
            torch.set_num_threads(min(job.threads, self.cores))
            self._timed[kind] = measure(job, test, side, self.device), training, testing
        speed, timed_training, timed_testing = self._timed[kind]
        return speed._replace(
            update=speed.update * training / timed_training,
            episode=speed.episode * testing / timed_testing,
        )


def measure(job: Training, test: Protocol, side: int, device: torch.device) -> Speed:
    """Time a run's updates, and its scoring of episodes like `test`, on images of that `side`."""
    run = building.with_native_size(job.run)
    way, size = max(test.way, run.train_way or 0), test.shot + test.query
    size = max(size, sum(run.training_shape[1:]) if run.validate_every else 0)
    split = noise(way, max(size, (run.batch_size or 0) // way + 1), side)
    sampler = sampler_of(run, split.subsets["train"], device)
    precision = devices.choose_precision(run.precision, device)
    method = building.build(run, sampler.outputs, precision).to(device)
    if method.uses_text:
        names = torch.randn(test.way, method.width, device=device)
        method.texts = Texts([], names, names, names.new_ones(()))
    # An update takes its episodes in groups, and one group is enough to time.
    together, step = sampler.episodes_together(method), Update(method, sampler)
    batch = Batch(*(tensor[:together] for tensor in sampler.batch(0)))
    groups = run.info.episodes_per_update / len(batch.pixels)
    update = groups * _seconds(lambda: step(batch).tolist()) if max(job.budgets) else 0
    update += _seconds(lambda: sampler.batch(0), share=0.05)

    shape = EpisodeSpec(test.way, test.shot, test.query)
    number = min(100, episodes_per_batch(method.eval(), shape, device))
    scorer = Scorer(split, Episodes.draw(split, "test", shape, number), sampler.transform, device)
    with torch.no_grad():
        embedding = _seconds(lambda: scorer.features(method)(scorer.rows[:1]).cpu(), share=0.5)
    warm_up = LONGEST_WARM_UP_OF_SCORING if device.type == "cpu" else LONGEST_WARM_UP
    scoring = _seconds(lambda: scorer.scores(method), 0.5, warm_up) - embedding
    image = 0 if method.adapts_backbone else embedding / len(scorer.rows)
    return Speed(start_seconds(), update, image, max(0, scoring) / number)


@cache
def start_seconds() -> float:
    """Time a job's start. Its other imports add about half to torch's."""
    return 1.5 * timeit(lambda: subprocess.run([sys.executable, "-c", "import torch"]), number=1)


def _seconds(
    work: Callable[[], object], share: float = 1, warm_up: float = LONGEST_WARM_UP
) -> float:
    """Return the time of one call. The first also compiles, and counts only if over `warm_up`."""
    times: list[float] = []
    while sum(times[1:]) < share * SECONDS and sum(times) < warm_up:
        times.append(timeit(work, number=1))
    return median(times[1:] or times)


def noise(classes: int, examples: int, side: int) -> Split:
    """Return a dataset of random pixels, whose three splits share their classes."""
    total = classes * examples
    images = np.random.default_rng(0).integers(256, size=(total, side, side, 3), dtype=np.uint8)
    rows = {str(i): range(i * examples, (i + 1) * examples) for i in range(classes)}
    store = Store(images, np.full((total, 2), side), [], rows, {}, [], side)
    return Split({part: ClassSubset(part, "noise", store, rows) for part in PARTS}, [])

"""The time, memory and disk that a job takes, estimated without torch or numpy.

Time is a count of work times a `Speed`. `metamargin plan` measures the speed. The rules cannot, so
they model it from the `cost` that each method and backbone declares, and round up to a class.
"""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from metamargin.planning.datasets import Dataset
from metamargin.planning.jobs import EpisodeFile, Evaluation, Training
from metamargin.planning.measurements import ASCENT_STEPS, JOINT_TASKS, Measurement
from metamargin.run import LARGE_CHECKPOINT_BYTES, Run
from metamargin.runtime import machine
from metamargin.storage.files import read_record

RunJob = Training | Evaluation | Measurement

#: The time limits that jobs ask for. A job that needs more resumes in its next attempt.
MINUTE_CLASSES = (15, 30, 60, 120, 240, 480, 960, 1440)
#: An assumption, and a cautious one: how many times faster a GPU is than two CPU cores.
GPU_SPEEDUP = 5
#: On the host: Python, torch and a store's index; and what starting CUDA adds. On a GPU: a context.
BASE_MB, CUDA_HOST_MB, CUDA_CONTEXT_MB = 900, 2000, 600
#: A quarter of an 80 GB card, the most that resident images may take.
MOST_RESIDENT_MB = 20_000
#: Pixels that evaluation embeds at once on a GPU: enough to keep it busy.
GPU_BATCH_PIXELS = 512 * 84**2
#: The keys of a method's `cost`, and their defaults. All is at 84 pixels.
METHOD_COST = {
    "time": 2,  # of an episode, as a multiple of a plain pass through the backbone
    "memory": 1.5,  # likewise
    "feature_kb": 6.4,  # one image's cached features; 0 if the backbone adapts, so that none are
    "head_mb": 0,  # weights that grow with the square of the features' width, as an LSTM's do
    "support_together": 0,  # on a GPU, episodes go together up to this many support images
}
#: The same for a backbone. These suit a ResNet-50.
BACKBONE_COST = {
    "milliseconds": 25,  # one image's forward and backward pass on two CPU cores
    "training_mb": 15,  # the memory for that
    "inference_mb": 5,  # and for a forward pass without gradients
    "weight_mb": 100,
}


class Speed(NamedTuple):
    """The seconds to start a job, take an update, embed an image and score an embedded episode."""

    start: float
    update: float
    image: float
    episode: float


class Size(NamedTuple):
    """A dataset's number of images in each split, and their side in its store."""

    images: Mapping[str, float]
    side: int


#: Stands in until a dataset is prepared. Snakemake asks again before it starts a job.
USUAL_SIZE = Size({"train": 40_000, "validation": 10_000, "test": 10_000}, 160)


def size_of(dataset: Dataset) -> Size:
    """Return the size of a prepared dataset, taking its classes to be equally large."""
    if not Path(dataset.split).exists():
        return USUAL_SIZE
    record = read_record(Path(dataset.split), "split")
    per_class = {facts["name"]: facts["images"] / facts["classes"] for facts in record["facts"]}
    parts = record["parts"].items()
    images = {
        name: len(part["classes"]) * per_class[part["source"]] - len(part.get("left_out", ()))
        for name, part in parts
    }
    return Size(images, max(facts["store_side"] for facts in record["facts"]))


class Estimate:
    """What one job takes on a dataset of `size`, which by default is the prepared one's."""

    def __init__(self, job: RunJob, size: Size | None = None) -> None:
        self.job, self.trains = job, isinstance(job, Training)
        self.training = job if isinstance(job, Training) else job.training
        self.run = run = self.training.run
        self.size = size or size_of(self.training.dataset)
        self.cost = METHOD_COST | BACKBONE_COST | run.info.cost | run.backbone_info.cost
        #: An image's pixels, as a multiple of those at 84.
        self.area = (run.image_size / 84) ** 2
        #: The episodes that it scores, and how many different images they hold.
        self.scored = [(file, self._distinct(file)) for file in _episodes(job) if file]
        #: The most images whose features it holds at once.
        self.cached = max((images for _, images in self.scored), default=0)
        protocols = (file.protocol for file, _ in self.scored)
        shapes = (max(x.way, run.train_way or 0) * (x.shot + x.query) for x in protocols)
        #: The images in one episode, or in a batch of a run that trains on batches.
        self.images = next(shapes, run.batch_size or 0)
        if self.trains and run.validate_every:
            way, shot, query = run.training_shape
            self.images = max(self.images, way * (shot + query))
        epoch = math.ceil(self.size.images["train"] / run.batch_size) if run.batch_size else 1
        self.epoch, self.steps = epoch, max(self.training.budgets) * epoch
        head = self.cost["head_mb"] * (1 if run.backbone else self.area**2)
        self.model_mb = self.cost["weight_mb"] + head

    def seconds(self, speed: Speed, steps_done: int = 0) -> float:
        """Return the time that the job still takes at `speed`."""
        job, steps = self.job, max(0, self.steps - steps_done)
        scoring = sum(
            images * speed.image + file.count * speed.episode for file, images in self.scored
        )
        if isinstance(job, Evaluation):
            steps, passes = 0, 1.0
        elif isinstance(job, Measurement):  # it also scores each support set by itself
            tasks = job.settings.draws * (1 + JOINT_TASKS) * len(job.reported)
            steps, passes = tasks * ASCENT_STEPS * job.estimates_complexity, 1.5 * len(job.budgets)
        else:
            passes = math.ceil(steps / (self.run.validate_every or self.epoch))
        return speed.start + steps * speed.update + passes * scoring

    def modelled_speed(self) -> Speed:
        """Return the speed on two CPU cores. A forward pass is taken as a third of an update."""
        image, time = max(self.area, 0.25) * self.cost["milliseconds"] / 1000, self.cost["time"]
        update = self.run.info.episodes_per_update * time * self.images * image
        return Speed(10, update, image / 3, 0.02 + max(0, time - 1) * self.images * image / 3)

    def host_mb(self, *, on_gpu: bool) -> int:
        """Return the host's memory, rounded up to 1, 1.5, 2, 3, 4, 6 … GB.

        On a CPU that leaves out the mapped store, whose pages the system shares and can drop.
        """
        more = CUDA_HOST_MB + self._resident_mb() if on_gpu else self._working_mb(on_gpu=False)
        peak = BASE_MB + self._weights_mb() + more
        power = 2 ** math.ceil(math.log2(peak))
        return 3 * power // 4 if peak <= 3 * power // 4 else power

    def gpu_mb(self) -> int:
        """Return the peak on a GPU."""
        tensors = self._weights_mb() + self._working_mb(on_gpu=True) + self._resident_mb()
        return CUDA_CONTEXT_MB + math.ceil(tensors)

    def disk_bytes(self) -> float:
        """Return the size of a run's models, and of the checkpoints that it keeps."""
        model = self.model_mb * 2**20
        checkpoints = 1 if 4 * model > LARGE_CHECKPOINT_BYTES else 2
        return model * (len(self.training.budgets) + 4 * checkpoints)

    def _working_mb(self, *, on_gpu: bool) -> float:
        """The activations of an update and of scoring, and the cached features."""
        cost, images = self.cost, self.images * self.area * self.cost["memory"]
        if on_gpu and self.run.way and self.run.shot:
            images *= max(1, cost["support_together"] // (self.run.way * self.run.shot * self.area))
        backward = images * cost["training_mb"]
        embedding = GPU_BATCH_PIXELS / 84**2 * cost["inference_mb"] if on_gpu else 0
        # A method that caches no features adapts the backbone, by first derivatives only.
        scoring = max(embedding, 3 * images) if cost["feature_kb"] else backward / 2
        parts = (backward if self.trains else 0, scoring if self.scored else 0)
        peak = sum(parts) if on_gpu else max(parts)  # a CUDA graph keeps its memory in validation
        if isinstance(self.job, Measurement) and self.job.estimates_complexity:
            peak = max(peak, JOINT_TASKS * backward)
        return peak + self.cached * self.area * cost["feature_kb"] / 1024

    def _resident_mb(self) -> float:
        """Training keeps its training and validation images, and scoring one split at a time."""
        images = self.cached + (self.size.images["train"] if self.trains else 0)
        return min(MOST_RESIDENT_MB, images * 3 * self.size.side**2 / 2**20)

    def _weights_mb(self) -> float:
        """Training also holds gradients, Adam's moments, the best weights and their checkpoint."""
        return self.model_mb * (8 if self.trains else 2)

    def _distinct(self, episodes: EpisodeFile) -> float:
        """Return the expected number of different images in some episodes."""
        images = max(1, self.size.images[episodes.part])
        if episodes.protocol.by_image:  # its examples and validation images are few beside the test
            return images if episodes.part == "test" else 0
        share = min(1, episodes.protocol.images / images)
        return images * (1 - (1 - share) ** episodes.count)


def _episodes(job: RunJob) -> list[EpisodeFile | None]:
    if isinstance(job, Training):
        return [job.validation]
    return [job.test, job.validation if isinstance(job, Evaluation) else job.train]


def episode_work(run: Run, way: int, shot: int, query: int) -> float:
    """Return the work of a run's method on an episode, in passes of one image through the backbone.

    A method's `time` holds where a quarter of the images are support. Up to twice a plain pass, it
    is taken to grow with all images. The rest, such as inner steps, grows with the support alone.
    """
    time = (METHOD_COST | run.info.cost)["time"]
    return min(time, 2) * way * (shot + query) + max(0, time - 2) * 4 * way * shot


def minutes(job: RunJob, attempt: int = 1) -> int:
    """Return a time limit: at least thrice the modelled time, and doubled with each retry."""
    estimate = Estimate(job)
    modelled = estimate.seconds(estimate.modelled_speed()) / GPU_SPEEDUP**estimate.training.gpus
    wanted = (10 + 3 * modelled / 60) * 2 ** (attempt - 1)
    return next((limit for limit in MINUTE_CLASSES if limit >= wanted), MINUTE_CLASSES[-1])


def memory_mb(job: RunJob, attempt: int = 1, *, cluster: bool = False) -> int:
    """Return the host's memory for a job, which doubles with each of the first two retries.

    More could exceed a node's, and a cluster that cancels jobs may need many retries.
    """
    estimate = Estimate(job)
    on_gpu = estimate.training.gpus > 0 and (cluster or machine.has_gpu())
    return estimate.host_mb(on_gpu=on_gpu) * 2 ** min(attempt - 1, 2)


def gpu_mb(job: RunJob) -> int:
    """Return a job's peak on a GPU, with its CUDA context and the images that it keeps there."""
    return Estimate(job).gpu_mb()

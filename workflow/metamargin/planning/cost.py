"""The time, memory and disk that jobs take.

Time is counts of work, times a `Speed`. `metamargin plan` measures the speed on the machine at
hand; the rules cannot, and declare their resources from a reference machine's.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

from metamargin.planning.datasets import EpisodeFile
from metamargin.planning.jobs import Evaluation, Training
from metamargin.planning.measurements import ASCENT_STEPS, JOINT_TASKS, Measurement
from metamargin.run import LARGE_CHECKPOINT_BYTES, Run

#: Images in each part of a dataset.
Images = Mapping[str, int]

#: miniImageNet's, for rules, which declare resources before any image has been counted.
USUAL_IMAGES = {"train": 60_000, "validation": 9_600, "test": 12_000}
#: An assumption, and a cautious one: how many times faster a GPU is than the reference cores.
GPU_SPEEDUP = 5
#: A job that its time limit stops goes on in the next attempt.
MOST_MINUTES = 24 * 60
#: Python, torch and the index of a store.
BASE_MB = 900


@dataclass(frozen=True)
class Speed:
    """Seconds for each."""

    start: float
    update: float
    #: Embedding one image in evaluation.
    image: float
    #: Scoring one episode from its features.
    episode: float


@dataclass(frozen=True)
class Footprint:
    """What an episode or a batch takes in training, beyond a plain pass through the backbone.

    All is at 84 pixels, and time is on the two cores of docs/performance.md.
    """

    milliseconds_per_support: float = 0
    megabytes_per_support: float = 0
    #: For each pair of a query and a class, or, if `reads_support`, a support image.
    milliseconds_per_pair: float = 0
    megabytes_per_pair: float = 0
    reads_support: bool = False
    #: One image's features, kept throughout an evaluation.
    feature_kilobytes: float = 6.4
    #: Weights, as a multiple of the square of the backbone's features.
    recurrent_weights: int = 0


FOOTPRINTS = {
    "maml": Footprint(milliseconds_per_support=20, megabytes_per_support=22, feature_kilobytes=0),
    "matching_net": Footprint(
        milliseconds_per_pair=0.5, megabytes_per_pair=0.12, reads_support=True, recurrent_weights=28
    ),
    "saml": Footprint(milliseconds_per_pair=0.05, megabytes_per_pair=0.2),
    "relation_net": Footprint(
        milliseconds_per_pair=0.3, megabytes_per_pair=0.5, feature_kilobytes=93
    ),
}


@dataclass(frozen=True)
class Backbone:
    """Time and memory are for one image in training, as in a `Footprint`."""

    milliseconds: float
    megabytes: float
    weights: int


BUILT_IN_BACKBONES = {None: Backbone(1.7, 3, 250_000), "wrn28": Backbone(1300, 130, 37_000_000)}
#: A pretrained backbone or a plug-in is taken to be like ResNet-50.
OTHER_BACKBONE = Backbone(25, 15, 25_000_000)
MOST_SCORING_MB = 2000
#: PyTorch's own operations, which a GPU runs, keep this many times more than our kernels.
GPU_MEMORY_FACTOR = 4
#: Of the weights. Training also holds gradients, Adam's two moments and the best weights, and
#: reads all of a checkpoint at once.
TRAINING_COPIES, EVALUATION_COPIES = 10, 4


def training_seconds(training: Training, speed: Speed, images: Images, done: int = 0) -> float:
    """From step `done` on."""
    steps = max(0, total_steps(training, images) - done)
    seconds = speed.start + steps * speed.update
    if training.validation and training.run.validate_every:
        validations = math.ceil(steps / training.run.validate_every)
        seconds += validations * _seconds(training.validation, speed, images)
    return seconds


def scoring_seconds(job: Evaluation | Measurement, speed: Speed, images: Images) -> float:
    if isinstance(job, Evaluation):
        return speed.start + sum(
            _seconds(each, speed, images) for each in (job.validation, job.test)
        )
    # Queries are scored, and then the support by itself.
    episodes = [job.train, job.test, replace(job.train, query=0), replace(job.test, query=0)]
    seconds = len(job.budgets) * sum(_seconds(each, speed, images) for each in episodes)
    tasks = job.settings["draws"] * (1 + JOINT_TASKS) * len(job.tabled) * job.estimates_complexity
    return speed.start + seconds + tasks * (ASCENT_STEPS + 1 / 3) * speed.update


def total_steps(training: Training, images: Images) -> int:
    batch_size = training.run.batch_size
    return max(training.budgets) * (math.ceil(images["train"] / batch_size) if batch_size else 1)


def _seconds(episodes: EpisodeFile, speed: Speed, images: Images) -> float:
    return _distinct(episodes, images) * speed.image + episodes.count * speed.episode


def _distinct(episodes: EpisodeFile, images: Images) -> float:
    """How many different images the episodes are expected to hold."""
    subset = max(1, images[episodes.part])
    share = min(1, episodes.way * (episodes.shot + episodes.query) / subset)
    return subset * (1 - (1 - share) ** episodes.count)


def _counts(run: Run, episodes: EpisodeFile | None) -> tuple[int, int, int]:
    """The images, support images and pairs in an episode, or else in a pre-training batch."""
    if episodes is None:
        return run.batch_size or 0, 0, 0
    way = max(episodes.way, run.train_way or 0)
    support, queries = way * episodes.shot, way * episodes.query
    others = support if _footprint(run).reads_support else way
    return support + queries, support, queries * others


def _footprint(run: Run) -> Footprint:
    return FOOTPRINTS.get(run.method, Footprint())


def _backbone(run: Run) -> Backbone:
    return BUILT_IN_BACKBONES.get(run.backbone, OTHER_BACKBONE)


def _area(run: Run) -> float:
    return (run.image_size / 84) ** 2


def reference_speed(run: Run, episodes: EpisodeFile | None, on_gpu: bool) -> Speed:
    """Evaluation, with no backward pass, is taken as a third of training."""
    footprint, (images, support, pairs) = _footprint(run), _counts(run, episodes)
    unit = max(_area(run), 0.25) / 1000 / (GPU_SPEEDUP if on_gpu else 1)
    head = support * footprint.milliseconds_per_support + pairs * footprint.milliseconds_per_pair
    update = run.info.episodes_per_update * (images * _backbone(run).milliseconds + head)
    return Speed(10, update * unit, _backbone(run).milliseconds / 3 * unit, (20 + head / 3) * unit)


def minutes(job: Training | Evaluation | Measurement, attempt: int = 1) -> int:
    """A time limit: thrice the reference time, and more with each attempt."""
    if isinstance(job, Training):
        speed = reference_speed(job.run, job.validation, job.gpus > 0)
        seconds = training_seconds(job, speed, USUAL_IMAGES)
    else:
        speed = reference_speed(job.training.run, job.test, job.training.gpus > 0)
        seconds = scoring_seconds(job, speed, USUAL_IMAGES)
    return min(MOST_MINUTES, attempt * (10 + math.ceil(3 * seconds / 60)))


def weight_bytes(run: Run) -> int:
    features = 64 * (run.image_size // 16) ** 2
    return 4 * (_backbone(run).weights + _footprint(run).recurrent_weights * features**2)


def memory_mb(job: Training | Evaluation | Measurement, activation_factor: int = 1) -> int:
    """The peak, without the mapped store."""
    if isinstance(job, Training):
        run, copies = job.run, TRAINING_COPIES
        activations = _activations_mb(run, job.validation)
        images = _distinct(job.validation, USUAL_IMAGES) if job.validation else 0
    else:
        run, copies = job.training.run, EVALUATION_COPIES
        activations, images = _scoring_activations_mb(job), _images_scored(job)
    features = _area(run) * images * _footprint(run).feature_kilobytes / 1000
    weights = copies * weight_bytes(run) / 2**20
    return 100 * math.ceil((BASE_MB + weights + activation_factor * activations + features) / 100)


def gpu_mb(job: Training | Evaluation | Measurement) -> int:
    """Without the images, which are kept there only if there is room."""
    return memory_mb(job, GPU_MEMORY_FACTOR)


def _activations_mb(run: Run, episodes: EpisodeFile | None) -> float:
    footprint, (images, support, pairs) = _footprint(run), _counts(run, episodes)
    head = support * footprint.megabytes_per_support + pairs * footprint.megabytes_per_pair
    return _area(run) * (images * _backbone(run).megabytes + head)


def _scoring_activations_mb(job: Evaluation | Measurement) -> float:
    """Scoring has no backward pass, unless the method adapts, and embeds few images at once."""
    run = job.training.run
    activations = _activations_mb(run, job.test)
    if not _footprint(run).megabytes_per_support:
        activations = min(activations, MOST_SCORING_MB)
    ascends = isinstance(job, Measurement) and job.estimates_complexity
    return activations * (2 * JOINT_TASKS if ascends else 1)


def _images_scored(job: Evaluation | Measurement) -> float:
    images = _distinct(job.test, USUAL_IMAGES)
    if isinstance(job, Measurement):
        images += _distinct(job.train, USUAL_IMAGES) / 2
    return images


def disk_bytes(training: Training) -> int:
    """Its models, and the checkpoints that it keeps."""
    model = weight_bytes(training.run)
    checkpoints = 1 if 4 * model > LARGE_CHECKPOINT_BYTES else 2
    return model * (len(training.budgets) + 4 * checkpoints)

"""The work that every contender is given, and the form in which it offers to do it."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

WAY, SHOT, QUERY = 5, 5, 15
IMAGE_SIZE = 84
#: As in miniImageNet.
TRAINING_CLASSES, VALIDATION_CLASSES = 64, 16
BATCH_SIZE = 256
LEARNING_RATE = 1e-3
TEST_EPISODES = 600
TEST_IMAGES = 20 * 600
FEATURES = 1600


@dataclass(frozen=True)
class Setting:
    #: Holds `images/PART/CLASS/*.jpg` for the baselines and `split.json` for metamargin.
    data: Path
    device: str
    threads: int
    precision: str = "float32"
    #: Whether the baselines run every test episode, rather than a sample.
    all_episodes: bool = False


class Job(NamedTuple):
    step: Callable[[], object]
    #: Episodes in one step, or batches for a method that pre-trains.
    count: int = 1
    #: A cheaper stand-in for `step`, where that is too long to run untimed.
    warm_up: Callable[[], object] | None = None

"""metamargin, through the calls that its own jobs make."""

from itertools import count

import torch

from benchmarks import protocol
from benchmarks.protocol import IMAGE_SIZE, QUERY, SHOT, TEST_EPISODES, WAY, Job, Setting
from metamargin.catalogue import METHODS
from metamargin.data.episodes import Episodes, EpisodeSpec
from metamargin.data.splits import Split
from metamargin.data.transforms import Transform
from metamargin.evaluation.scoring import Scorer
from metamargin.methods.base import Method
from metamargin.models import building
from metamargin.run import Run
from metamargin.runtime import devices
from metamargin.training.choices import Choice
from metamargin.training.samplers import BatchSampler, sampler_of
from metamargin.training.update import Update

SHAPE = EpisodeSpec(WAY, SHOT, QUERY)


def run_of(name: str, precision: str, shape: EpisodeSpec = SHAPE, validate_every: int = 100) -> Run:
    if METHODS[name].pretrains:
        schedule = {"batch_size": protocol.BATCH_SIZE}
    else:
        schedule = {**vars(shape), "validate_every": validate_every, "validation_episodes": 100}
    return Run(
        data="bench",
        method=name,
        loss="cross_entropy",
        rho=None,
        seed=0,
        image_size=IMAGE_SIZE,
        augment=True,
        learning_rate=protocol.LEARNING_RATE,
        precision=precision,
        **schedule,
    )


def updates(sampler: BatchSampler, choice: Choice) -> Job:
    run, steps = sampler.run, count()
    method = building.build(run, sampler.outputs, run.precision).to(sampler.device)
    update = Update(method, sampler, choice)
    return Job(lambda: update.take(next(steps)), run.info.episodes_per_update)


def train(name: str, setting: Setting) -> Job:
    # Imported late, since `make gpu` must do without its recent filelock.
    from metamargin.training.qualification.verdicts import qualified

    device = devices.start(setting.device, setting.threads)
    run = run_of(name, devices.choose_precision(setting.precision, device))
    sampler = sampler_of(run, Split.open(setting.data / "split.json").subsets["train"], device)
    return updates(sampler, qualified(sampler, run.precision))


def _method(name: str, setting: Setting) -> tuple[Method, torch.device]:
    device = devices.start(setting.device, setting.threads)
    run = run_of(name, devices.choose_precision(setting.precision, device))
    return building.build(run, WAY, run.precision).to(device), device


def evaluate(name: str, setting: Setting) -> Job:
    method, device = _method(name, setting)
    split = Split.open(setting.data / "split.json")

    def score(episodes: int) -> object:
        drawn = Episodes.draw(split, "test", SHAPE, episodes)
        return Scorer(split, drawn, Transform(IMAGE_SIZE), device).accuracies(method)

    return Job(lambda: score(TEST_EPISODES), TEST_EPISODES, warm_up=lambda: score(2))


def heads(name: str, setting: Setting) -> Job:
    method, device = _method(name, setting)
    support = torch.rand(method.episodes_at_once, WAY * SHOT, protocol.FEATURES, device=device)
    queries = torch.rand(method.episodes_at_once, WAY * QUERY, protocol.FEATURES, device=device)
    labels = torch.from_numpy(SHAPE.support_labels).to(device)

    @torch.no_grad()
    def fit(episodes: int) -> None:
        for left in range(episodes, 0, -method.episodes_at_once):
            method.score(support[:left], labels, queries[:left])

    return Job(lambda: fit(TEST_EPISODES), TEST_EPISODES, warm_up=lambda: fit(2))

"""Time training steps beside plain PyTorch's, in CPU time on one thread, on ready images."""

import argparse
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median

import torch
from torch import Tensor

from benchmarks import markdown
from benchmarks.ours import SHAPE, run_of
from benchmarks.plain.methods import METHODS
from benchmarks.protocol import LEARNING_RATE, QUERY, SHOT, WAY, Setting
from metamargin.catalogue import TRAINED
from metamargin.models import building
from metamargin.models.criterion import scores_and_loss
from metamargin.runtime import devices
from metamargin.training.update import optimiser_of

SUPPORT_LABELS, QUERY_LABELS = map(torch.from_numpy, (SHAPE.support_labels, SHAPE.query_labels))

#: An episode's loss, given its images, and the optimiser that descends it.
Learner = tuple[Callable[[Tensor], Tensor], torch.optim.Optimizer]


def ours(name: str, image_size: int) -> Learner:
    run = replace(run_of(name, "float32"), image_size=image_size)
    method = building.build(run, WAY, run.precision)

    def loss(images: Tensor) -> Tensor:
        score = partial(method, images, SUPPORT_LABELS)
        return scores_and_loss(method, score, QUERY_LABELS, SUPPORT_LABELS)[1]

    return loss, optimiser_of(run, method, graphed=False)


def plain(name: str, image_size: int) -> Learner:
    model = METHODS[name](image_size, WAY)

    def loss(images: Tensor) -> Tensor:
        support, queries = images.tensor_split([WAY * SHOT])
        scores = model(support, SUPPORT_LABELS.argmax(1), queries)
        return model.loss(scores, QUERY_LABELS) + model.auxiliary

    return loss, torch.optim.Adam(model.parameters(), LEARNING_RATE)


def seconds(learner: Learner, episodes: Tensor) -> float:
    """Take one update, and return its CPU time for each episode."""
    (loss, optimiser), start = learner, time.process_time()
    optimiser.zero_grad()
    for images in episodes:
        loss(images).backward()
    optimiser.step()
    return (time.process_time() - start) / len(episodes)


def row(name: str, image_size: int, rounds: int) -> list[str]:
    """Time both in turns, after one to warm up, and give the medians."""
    count, learners = (
        TRAINED[name].episodes_per_update,
        [x(name, image_size) for x in (ours, plain)],
    )
    turns = []
    for _ in range(1 + rounds):
        episodes = torch.randn(count, WAY * (SHOT + QUERY), 3, image_size, image_size)
        turns.append([seconds(learner, episodes) for learner in learners])
    fast, slow = map(median, zip(*turns[1:], strict=True))
    return [TRAINED[name].title, f"{1000 * fast:.0f}", f"{1000 * slow:.0f}", f"{slow / fast:.1f}"]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.steps", description=__doc__)
    names, add = [name for name in METHODS if not METHODS[name].pretrains], parser.add_argument
    add("--only", nargs="+", choices=names, default=names, metavar="METHOD")
    add("--image-size", type=int, default=32, help="default: %(default)s, as in CIFAR-FS")
    add("--rounds", type=int, default=5, help="turns for each (default: %(default)s)")
    add("--output", type=Path, default=markdown.RESULTS / "steps.md", help="default: %(default)s")
    arguments = parser.parse_args()
    devices.start("cpu", threads=1)  # which gives both sides our allocator's settings
    torch.manual_seed(0)
    rows = [row(name, arguments.image_size, arguments.rounds) for name in arguments.only]
    table = markdown.table(["Method", "Ours, ms an episode", "Plain, ms", "Ratio"], rows)
    conditions = markdown.conditions("benchmarks.steps", Setting(Path(), "cpu", 1))
    markdown.publish(arguments.output, [conditions, table])


if __name__ == "__main__":
    main()

"""Measure the memory of 20-shot runs on the CPU, and how preparing images scales."""

import argparse
import os
import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import images, markdown, ours
from benchmarks.isolation import Isolated
from benchmarks.markdown import gigabytes
from benchmarks.plain.methods import METHODS
from benchmarks.protocol import IMAGE_SIZE, QUERY, TEST_EPISODES, WAY, Setting
from metamargin import catalogue
from metamargin.data.episodes import Episodes, EpisodeSpec
from metamargin.data.splits import Split
from metamargin.data.transforms import Transform
from metamargin.evaluation.scoring import Scorer
from metamargin.runtime import devices
from metamargin.training.loop import Trainer

SHAPE = EpisodeSpec(WAY, 20, QUERY)
#: A third of a run's budget, in updates or epochs: less where they are slow.
THIRD, THIRDS = 10, {"baseline_pp": 1, "maml": 1, "matching_net": 2, "relation_net": 5}
LIMIT, LIMITS = 4e9, {"maml": 8e9}
VALIDATION_EPISODES = 2
CLASSES, IMAGES_PER_CLASS = 100, (30, 300)
NOTES = (
    "Figures are peaks of anonymous resident memory in GB, which leaves out the mapped store. "
    f"Each third of training ends in a checkpoint, after a validation on {VALIDATION_EPISODES} "
    f"episodes for the methods that validate. The evaluation embeds the images of {TEST_EPISODES} "
    "episodes and scores the first group of them, as large as any other. The trainer is still in "
    "memory then, so that figure also bounds a full validation."
)


def run_in_stages(name: str, setting: Setting, folder: Path) -> Iterator[int]:
    """Yields the steps so far, after each third of training and after the evaluation."""
    device = devices.start(setting.device, setting.threads)
    third = THIRDS.get(name, THIRD)
    run = ours.run_of(name, setting.precision, SHAPE, validate_every=third)
    split = Split.open(setting.data / "split.json")
    validation = Episodes.draw(split, "validation", SHAPE, VALIDATION_EPISODES)
    trainer = Trainer(run, folder, split, None if run.info.pretrains else validation, device)
    for budget in (third, 2 * third, 3 * third):
        trainer.train_to([budget])
        yield trainer.progress.step
    scorer = Scorer(
        split, Episodes.draw(split, "test", SHAPE, TEST_EPISODES), Transform(IMAGE_SIZE), device
    )
    scorer.episodes = scorer.episodes[: trainer.method.episodes_at_once]
    scorer.accuracies(trainer.method)
    yield trainer.progress.step


def run_row(name: str, setting: Setting) -> list[str]:
    print(f"Measuring {name}", file=sys.stderr)
    with (
        TemporaryDirectory(dir=images.CACHE) as folder,
        Isolated(partial(run_in_stages, name, setting, Path(folder))) as process,
    ):
        steps, peaks = zip(*(process.advance() for _ in range(4)), strict=True)
    limit = LIMITS.get(name, LIMIT)
    result = "met" if max(peaks) < limit else "missed"
    title = catalogue.METHODS[name].title
    return [title, str(steps[-1]), *map(gigabytes, peaks), f"{limit / 1e9:g}", result]


def timed_preparation(folder: Path, threads: int) -> Iterator[float]:
    yield 0.0  # for the memory that the process starts with
    start = time.perf_counter()
    images.write_store(folder / "images", folder / "store", threads)
    yield time.perf_counter() - start


def preparation_row(per_class: int, threads: int) -> list[str]:
    with TemporaryDirectory(dir=images.CACHE) as folder:
        images.write_synthetic(Path(folder, "images"), {"train": (CLASSES, per_class)})
        with Isolated(partial(timed_preparation, Path(folder), threads)) as process:
            _, before = process.advance()
            seconds, peak = process.advance()
    return [f"{CLASSES * per_class:,}", f"{seconds:.2f}", f"{(peak - before) / 1e6:.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.memory", description=__doc__)
    everything = [*METHODS, "prepare"]
    parser.add_argument("--only", nargs="+", choices=everything, default=everything)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--output", type=Path, default=markdown.RESULTS)
    arguments = parser.parse_args()
    setting = Setting(images.cached([], arguments.threads), "cpu", arguments.threads)

    parts = ["# Memory", markdown.conditions("benchmarks.memory", setting)]
    if rows := [run_row(name, setting) for name in METHODS if name in arguments.only]:
        header = ["Method", "Steps", "Early", "Middle", "Late", "Evaluation", "Limit", "Result"]
        title = f"## {SHAPE.shot}-shot runs in float32, on synthetic images of {IMAGE_SIZE} pixels"
        parts += [title, markdown.table(header, rows), NOTES]
    if "prepare" in arguments.only:
        rows = [preparation_row(count, setting.threads) for count in IMAGES_PER_CLASS]
        header = ["Images", "Seconds", "Peak memory above the start, MB"]
        parts += ["## Preparing synthetic JPEG files", markdown.table(header, rows)]
    markdown.publish(arguments.output / "memory.md", parts)


if __name__ == "__main__":
    main()

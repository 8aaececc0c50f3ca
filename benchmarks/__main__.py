"""Time metamargin beside easyfsl and plain PyTorch."""

import argparse
import os
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch

from benchmarks import arithmetic, heads, images, markdown, report
from benchmarks.contest import WORKS, compete
from benchmarks.isolation import Isolated
from benchmarks.protocol import Setting
from metamargin.errors import UserError
from metamargin.runtime import devices

#: What --only calls the methods that need no training.
FEATURES = "features"


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    names = sorted({name for work in WORKS for name in (*work, str(work))} | {FEATURES})
    add = parser.add_argument
    add(
        "--source",
        nargs="+",
        type=Path,
        default=[],
        metavar="PATH",
        help="miniImageNet, as class folders or tar archives (default: synthetic images)",
    )
    add("--only", nargs="+", choices=names, metavar="WORK", help=f"any of {', '.join(names)}")
    add("--device", choices=["cpu", "cuda"], default="cpu")
    add("--precision", choices=["float32", "bfloat16"], help="default: all that the device has")
    add("--threads", type=int, default=len(os.sched_getaffinity(0)), help="default: all cores")
    add("--rounds", type=int, default=3, help="turns for each contender (default: 3)")
    add("--all-episodes", action="store_true", help="do not scale the baselines from a sample")
    add("--output", type=Path, default=markdown.RESULTS, help="default: %(default)s")
    arguments = parser.parse_args()
    if min(arguments.rounds, arguments.threads) < 1:
        parser.error("--rounds and --threads must be at least 1")
    if arguments.device == "cuda" and not torch.cuda.is_available():
        parser.error("--device cuda: torch finds no GPU")
    return arguments


def main() -> None:
    arguments = parse()
    if arguments.device == "cpu" and FEATURES in (arguments.only or [FEATURES]):
        conditions = markdown.conditions("benchmarks", Setting(Path(), "cpu", arguments.threads))
        found = heads.paragraphs(arguments.threads, arguments.rounds)
        markdown.publish(arguments.output / "features.md", [conditions, *found])
    if arguments.only == [FEATURES]:
        return
    data = images.cached(arguments.source, arguments.threads)
    common = Setting(data, arguments.device, arguments.threads, all_episodes=arguments.all_episodes)
    native = devices.choose_precision("auto", torch.device(common.device))
    precisions = [arguments.precision] if arguments.precision else ["float32", native]
    settings = {precision: replace(common, precision=precision) for precision in precisions}

    peaks = {}
    for precision, setting in settings.items():
        with Isolated(partial(arithmetic.peak_rate, setting)) as process:
            peaks[precision], _ = process.advance()

    turns, stem = [], arguments.output / f"speed-{common.device}"
    for work in WORKS:
        if arguments.only and {*work, str(work)}.isdisjoint(arguments.only):
            continue
        for precision, setting in settings.items():
            if work.kind == "heads" and precision != "float32":  # always fitted in float32
                continue
            print(f"Timing {work} in {precision}", file=sys.stderr)
            turns += compete(work, setting, arguments.rounds)
            report.write_turns(stem.with_suffix(".csv"), turns)
    paragraphs = report.paragraphs(turns, peaks, common, synthetic=not arguments.source)
    markdown.publish(stem.with_suffix(".md"), paragraphs)


if __name__ == "__main__":
    try:
        main()
    except UserError as error:
        sys.exit(str(error))

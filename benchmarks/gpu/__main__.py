"""Time and test metamargin on a GPU, within eight minutes. It needs no Snakemake and no data."""

import argparse
import os
import signal
import sys
import time
from pathlib import Path
from typing import Any

from benchmarks.gpu import deadlines
from metamargin.storage.files import write_text

MINUTES = 8
#: Kept for Python's start and end.
SPARE_SECONDS = 10


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.gpu", description=__doc__)
    add, folder = parser.add_argument, Path(os.environ.get("OUT") or "results/bench")
    add("--device", choices=["cuda", "cpu"], default="cuda", help="cpu rehearses, at a tiny size")
    add("--only", nargs="+", metavar="WORD", help="the parts whose names hold one of these words")
    add("--minutes", type=float, default=MINUTES, help="default: %(default)s")
    add("--output", type=Path, default=folder / "gpu.md", help="default: %(default)s")
    return parser.parse_args()


def main() -> int:
    """Return 1 if a part, a test or a trial failed. Running out of time is no failure."""
    options, started = parse(), time.monotonic()
    for number in (signal.SIGTERM, signal.SIGHUP):  # so that the running part is ended too
        signal.signal(number, lambda received, _: sys.exit(128 + received))
    # Imported here, so that the seconds which torch takes count too.
    from benchmarks.gpu import page, parts

    first, *rest = (
        part._replace(seconds=part.seconds * max(1, options.minutes / MINUTES))
        for part in parts.schedule(options.device)
    )
    rest = [part for part in rest if any(word in part.name for word in options.only or [""])]
    end = started + 60 * options.minutes - SPARE_SECONDS
    figures: dict[deadlines.Key, Any] = {}
    for key, value in deadlines.run([first, *rest], end):
        if key == parts.NO_GPU:
            print(
                'torch finds no GPU. `metamargin doctor` says why; ARGS="--device cpu" rehearses.'
            )
            return 0
        figures[key] = value
        write_text(options.output, page.render(figures, options.device))
    print(page.render(figures, options.device))
    return int(any(kind == "failure" for kind, *_ in figures))


if __name__ == "__main__":
    sys.exit(main())

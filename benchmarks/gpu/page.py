"""The page of `make gpu`, from the figures that are in so far."""

from collections.abc import Iterator, Mapping
from typing import Any

from benchmarks import markdown
from benchmarks.gpu.deadlines import Key
from benchmarks.gpu.sizes import SIZES, Size
from benchmarks.protocol import WAY
from metamargin.catalogue import TRAINED

CONTENDERS = {
    "ours": "Ours",
    "eager": "Ours, with no fast choice",
    "plain": "Plain PyTorch",
    "compiled": "torch.compile",
    "easyfsl": "easyfsl",
}
#: The updates of one of the paper's runs. Baseline++ takes 400 epochs of 150 batches.
UPDATES = {
    **dict.fromkeys(("proto_net", "maml", "matching_net", "relation_net", "metaopt_net"), 40_000),
    "baseline_pp": 400 * 150,
}
#: For each method and shot: three datasets, with cross-entropy and with three margins.
RUNS = 12
#: The kinds of figure that are listed, and their headings.
LISTS = {
    "verdict": "Trials",
    "tests": "Tests",
    "failure": "Failures",
    "cut off": "Cut off",
    "skipped": "Skipped",
}


def render(figures: Mapping[Key, Any], device: str) -> str:
    """Return the page as Markdown."""
    size = SIZES[device]
    paragraphs = [figures.get(("machine",), ""), *_rates(figures, size), *_hours(figures, size)]
    if device == "cpu":
        paragraphs.insert(0, "**A rehearsal at a tiny size. Its figures mean nothing.**")
    for kind, heading in LISTS.items():
        if lines := [f"- {key[1]}: {text}" for key, text in figures.items() if key[0] == kind]:
            paragraphs += [f"## {heading}", "\n".join(lines)]
    return "\n\n".join(paragraphs) + "\n"


def _rates(figures: Mapping[Key, Any], size: Size) -> Iterator[str]:
    rows = []
    for method in UPDATES:
        rates = {name: figures.get(("rate", method, name)) for name in CONTENDERS}
        known = rates["ours"] and rates["plain"]
        ratio = f"{rates['ours'] / rates['plain']:.1f}×" if known else "–"
        rows.append([TRAINED[method].title, ratio, *map(_number, rates.values())])
    yield (
        f"Training episodes a second, or batches of {size.batch_size} for Baseline++: {WAY}-way "
        f"{size.shots[0]}-shot, {size.query} queries, {size.image_size} pixels, on noise, each at "
        "its default precision. Ours and easyfsl draw and augment their images. The others are "
        "given theirs ready, on the card."
    )
    yield markdown.table(["Method", "Ours to plain", *CONTENDERS.values()], rows)


def _hours(figures: Mapping[Key, Any], size: Size) -> Iterator[str]:
    hours = {}
    for method, updates in UPDATES.items():
        shots = [None] if TRAINED[method].pretrains else size.shots
        seconds = [figures.get(("seconds", method, shot)) for shot in shots]
        hours[TRAINED[method].title] = RUNS * updates * sum(seconds) / 3600 if all(seconds) else 0
    hours["In all"] = sum(hours.values()) if all(hours.values()) else 0
    yield (
        "Hours of training and validation for the paper's tables, one run at a time, if every "
        "dataset were of miniImageNet's size. Each shot is timed, with the first one's choice."
    )
    yield markdown.table([*hours], [[*map(_number, hours.values())]])


def _number(value: float | None) -> str:
    if not value:
        return "–"
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"

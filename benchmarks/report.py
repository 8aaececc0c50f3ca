"""From timed turns to tables."""

import csv
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from statistics import median

from benchmarks import arithmetic, easy
from benchmarks.contest import BASELINES, OURS, WORKS, Turn, Work
from benchmarks.markdown import conditions, gigabytes, table
from benchmarks.plain.loading import workers
from benchmarks.protocol import (
    BATCH_SIZE,
    IMAGE_SIZE,
    QUERY,
    SHOT,
    TEST_EPISODES,
    TEST_IMAGES,
    WAY,
    Setting,
)
from metamargin.catalogue import METHODS
from metamargin.data.splits import Split

PROTO_NET = Work("train", "proto_net")
#: The work, our precision, the baselines of which the faster counts, and the ratio to reach.
#: Baselines count as they come: in float32, with the default allocator.
TARGETS = [
    (PROTO_NET, "float32", BASELINES, 5),
    (PROTO_NET, "bfloat16", BASELINES, 8),
    *((w, "float32", ["plain"], 3) for w in WORKS if w.kind == "train" and w != PROTO_NET),
    (Work("evaluate", "proto_net"), "float32", BASELINES, 15),
    (Work("evaluate", "baseline_pp"), "float32", ["plain"], 15),
    (Work("heads", "baseline_pp"), "float32", ["plain"], 20),
]
NOTES = (
    "Times are medians over turns, with data loading and without warm-up. Memory is the peak of "
    "anonymous resident memory, with DataLoader workers and without mapped files. The share of "
    "peak counts the plain method's operations in training, and Conv-4's on the images that a "
    "contender embeds in evaluation. metamargin does fewer multiplications than that, by Winograd "
    "convolutions and each method's own savings, so its share can pass 100%."
)

Cells = Mapping[tuple[Work, str, str], list[Turn]]


def write_turns(path: Path, turns: Sequence[Turn]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([Turn._fields, *turns])


def paragraphs(
    turns: Sequence[Turn], peaks: Mapping[str, float], setting: Setting, synthetic: bool
) -> Iterator[str]:
    cells = defaultdict(list)
    for turn in turns:
        cells[turn.work, turn.precision, turn.contender].append(turn)
    side = Split.open(setting.data / "split.json").facts[0]["source_side"]
    rates = ", ".join(f"{rate / 1e9:,.0f} GFLOP/s in {name}" for name, rate in peaks.items())
    yield "# Speed"
    yield (
        f"{conditions('benchmarks', setting)}\n"
        f"- Images: {'synthetic' if synthetic else 'miniImageNet'} JPEG files, {side} pixels on "
        f"the shorter side; DataLoader workers: {workers(setting)}\n"
        f"- Episodes: {WAY}-way, {SHOT}-shot, {QUERY} queries, {IMAGE_SIZE} pixels\n"
        f"- Matrix-multiply peak: {rates}"
    )
    yield "## Targets"
    yield "They are set for two CPU cores, against baselines in float32 with the default allocator."
    yield table(["Work", "Precision", "Against", "Ratio", "Target", "Result"], _targets(cells))
    header = ["Work", "Contender", "Seconds", "Range", "Over ours", "Memory, GB", "Share of peak"]
    for precision, peak in peaks.items():
        yield f"## {precision}"
        chosen = (own for key, own in cells.items() if key[1] == precision)
        yield table(header, (_row(own, cells, peak) for own in chosen))
    yield NOTES
    used = any(turn.contender == "easyfsl" for turn in turns)
    yield easy.DIFFERENCES if used else "easyfsl took no part in this run."


def _title(work: Work) -> str:
    info = METHODS[work.method]
    step = f"batch of {BATCH_SIZE}" if info.pretrains else "episode"
    titles = {
        "train": f"training {step}",
        "evaluate": f"{TEST_EPISODES}-episode evaluation",
        "heads": f"fitting {TEST_EPISODES} heads",
    }
    return f"{info.title}, {titles[work.kind]}"


def _times(turns: Sequence[Turn]) -> list[float]:
    scale = 1 if turns[0].work.kind == "train" else TEST_EPISODES
    return [scale * turn.seconds / turn.count for turn in turns]


def _targets(cells: Cells) -> Iterator[list[str]]:
    seconds = {key: median(_times(turns)) for key, turns in cells.items()}
    for work, precision, names, target in TARGETS:
        rivals = {name: seconds[key] for name in names if (key := (work, "float32", name)) in cells}
        if rivals and (work, precision, OURS) in cells:
            rival = min(rivals, key=rivals.__getitem__)
            ratio = rivals[rival] / seconds[work, precision, OURS]
            result = "met" if ratio >= target else "missed"
            yield [_title(work), precision, rival, f"{ratio:.2f}×", f"{target}×", result]


def _row(turns: Sequence[Turn], cells: Cells, peak: float) -> list[str]:
    work, precision, contender = turns[0][:3]
    times = _times(turns)
    seconds, count = median(times), sum(turn.count for turn in turns)
    sampled = work.kind != "train" and any(turn.count < TEST_EPISODES for turn in turns)
    memory = gigabytes(max(turn.host_bytes for turn in turns))
    if on_gpu := max(turn.gpu_bytes for turn in turns):
        memory += f" + {gigabytes(on_gpu)} on the GPU"
    flops = _flops(work, contender)
    return [
        _title(work),
        contender,
        _figure(seconds) + (f" (scaled from {count} episodes)" if sampled else ""),
        f"{_figure(min(times))}–{_figure(max(times))}",
        f"{seconds / median(_times(cells[work, precision, OURS])):.1f}×",
        memory,
        f"{flops / seconds / peak:.0%}" if flops else "–",
    ]


def _figure(seconds: float) -> str:
    return f"{seconds:.0f}" if seconds >= 100 else f"{seconds:#.3g}"


def _flops(work: Work, contender: str) -> int | None:
    if work.kind == "train":
        return arithmetic.training_flops(work.method)
    if work.kind == "evaluate":
        images = TEST_IMAGES if contender.startswith(OURS) else TEST_EPISODES * WAY * (SHOT + QUERY)
        return images * arithmetic.embedding_flops()
    return None

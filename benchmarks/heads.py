"""The methods that need no training, beside easyfsl's, on ready features at easyfsl's settings."""

import time
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

from benchmarks import markdown
from benchmarks.protocol import QUERY, SHOT, TEST_EPISODES, WAY
from metamargin.catalogue import METHODS
from metamargin.inference.opening import build
from metamargin.methods.base import Method

WIDTH = 512
#: easyfsl is timed for this long, and scaled to all the episodes.
SAMPLE_SECONDS = 2
#: Each method's class in easyfsl, and the options that make ours compute the same.
LIKE_EASYFSL: dict[str, tuple[str, dict[str, Any]]] = {
    "simple_shot": ("SimpleShot", {"features": "raw", "distance": "cosine"}),
    "finetune": ("Finetune", {"features": "raw", "steps": 200, "temperature": 1}),
    "bd_cspn": (
        "BDCSPN",
        {"features": "raw", "temperature": 1, "keep": 1000, "score_shifted": False},
    ),
    "laplacian_shot": (
        "LaplacianShot",
        {"features": "raw", "weight": 0.7, "rectification": "easyfsl", "score_shifted": False},
    ),
    "tim": (
        "TIM",
        {
            "features": "raw",
            "distance": "cosine",
            "steps": 50,
            "temperature": 10,
            "support_weight": 1,
        },
    ),
    "pt_map": ("PTMAP", {"steps": 10, "normalise": False, "signed": False}),
    "transductive_finetune": ("TransductiveFinetuning", {"features": "raw", "linear": False}),
}
CLASSES = torch.arange(WAY).repeat_interleave(SHOT)


def features(episodes: int, width: int = WIDTH) -> tuple[Tensor, Tensor]:
    """Draw supports and queries that are positive and of length 1, with overlapping classes."""
    random = torch.Generator().manual_seed(0)
    centres = torch.randn(episodes, WAY, 1, width, generator=random) * 1.5 / width**0.25
    found = centres + torch.randn(episodes, WAY, SHOT + QUERY, width, generator=random) * 1.5
    found = nn.functional.normalize((found + 4).relu(), dim=3)
    return found[:, :, :SHOT].flatten(1, 2), found[:, :, SHOT:].flatten(1, 2)


def head(name: str, **options: Any) -> Method:
    return build(name, backbone=nn.Flatten(), image_size=16, options=options).eval()


@torch.no_grad()
def ours(name: str, support: Tensor, queries: Tensor) -> Tensor:
    method, labels = head(name, **LIKE_EASYFSL[name][1]), torch.eye(WAY)[CLASSES]
    batches = zip(*(x.split(method.episodes_at_once) for x in (support, queries)), strict=True)
    return torch.cat([method.score(known, labels, unknown) for known, unknown in batches]).argmax(2)


@torch.no_grad()
def theirs(name: str, support: Tensor, queries: Tensor) -> Iterator[Tensor]:
    from easyfsl import methods

    method = getattr(methods, LIKE_EASYFSL[name][0])()
    for known, unknown in zip(support, queries, strict=True):
        method.process_support_set(known, CLASSES)
        yield method(unknown).argmax(1)


def paragraphs(threads: int, rounds: int) -> list[str]:
    """Time both in turns, and keep each one's best."""
    torch.set_num_threads(threads)
    data, rows = features(TEST_EPISODES), []
    for name in LIKE_EASYFSL:
        own_times, other_times = [], []
        for _ in range(rounds):
            start = time.perf_counter()
            own = ours(name, *data)
            own_times.append(time.perf_counter() - start)
            start, other = time.perf_counter(), []
            for predictions in theirs(name, *data):
                other.append(predictions)
                if time.perf_counter() - start > SAMPLE_SECONDS:
                    break
            other_times.append((time.perf_counter() - start) * TEST_EPISODES / len(other))
        same = (torch.stack(other) == own[: len(other)]).float().mean()
        fast, slow = min(own_times), min(other_times)
        numbers = (f"{fast:.3g}", f"{slow:.3g}", f"{slow / fast:.1f}", f"{same:.2%}")
        rows.append([METHODS[name].title, *numbers])
    header = ["Method", "Ours, s", "easyfsl, s", "Ratio", "Same predictions"]
    return [
        f"{TEST_EPISODES} episodes on ready features of width {WIDTH}:",
        markdown.table(header, rows),
    ]

"""The methods that read class names, on ready features: Tip-Adapter's search, and their memory.

python -m benchmarks.all_way [--memory]
"""

import argparse
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from timeit import timeit
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from benchmarks import markdown
from benchmarks.heads import head
from metamargin.backbones.texts import Texts
from metamargin.catalogue import METHODS
from metamargin.methods._text import Grid, TextHead

WIDTH, SHOT, VALIDATION = 768, 16, 4
#: The classes of EuroSAT and of Caltech101, for the search.
WAYS = (10, 100)
#: ImageNet's sizes, for the memory.
MANY_CLASSES, MANY_QUERIES = 1000, 50_000
#: Memory does not grow with a method's steps, or with the values that it tries.
SHORTENED: dict[str, dict[str, Any]] = {
    "zero_shot": {},
    "tip_adapter": {"beta": 5.5},
    "gda": {},
    "clap": {"epochs": 1},
    "alpha_tim": {"steps": 2},
}
#: The plain loop is timed on every so many values of β, and scaled to all of them.
BETA_STRIDE = 10


def texts_like(features: Tensor) -> Texts:
    """Return text features that point as these do, with CLIP's scale."""
    return Texts([], F.normalize(features, dim=1), features, features.new_tensor(100))


def task(way: int, queries: int) -> tuple[Texts, Tensor, Tensor, Tensor, Tensor]:
    """Draw texts, a support, its labels, queries and their classes. The classes overlap."""
    random = torch.Generator().manual_seed(0)
    centres = torch.randn(way, WIDTH, generator=random) / 8 + 1

    def around(classes: Tensor) -> Tensor:
        return torch.randn(len(classes), WIDTH, generator=random).add_(centres[classes])

    classes, truth = torch.arange(way).repeat_interleave(SHOT), torch.arange(queries) % way
    texts, labels = texts_like(around(torch.arange(way))), torch.eye(way)[classes]
    return texts, around(classes)[None], labels, around(truth)[None], truth


def plain_search(
    grid: Grid, texts: Texts, support: Tensor, labels: Tensor, queries: Tensor, truth: Tensor
) -> Tensor:
    """Score the queries at each pair of values in turn, by the paper's formula."""
    keys, images, right = F.normalize(support[0]), F.normalize(queries[0]), []
    for beta in grid["beta"]:
        for alpha in grid["alpha"]:
            votes = torch.exp(-beta * (1 - images @ keys.T)) @ labels
            scores = texts.scale * images @ texts.features.T + alpha * votes
            right.append((scores.argmax(1) == truth).sum())
    return torch.stack(right)


@torch.no_grad()
def search_row(way: int) -> list[str]:
    method, (texts, *episode) = head("tip_adapter"), task(way, VALIDATION * way)
    assert isinstance(method, TextHead)
    method.texts, grid = texts, method.grid()
    some = grid | {"beta": grid["beta"][::BETA_STRIDE]}
    ours = min(timeit(lambda: method.right_answers(grid, *episode), number=1) for _ in range(3))
    plain = min(timeit(lambda: plain_search(some, texts, *episode), number=1) for _ in range(3))
    plain *= BETA_STRIDE
    return [str(way), f"{ours:.3g}", f"{plain:.3g}", f"{plain / ours:.0f}"]


@torch.no_grad()
def memory_row(name: str) -> list[str]:
    """Choose a method's options and score the test, and return the process's peak."""
    method = head(name, **SHORTENED[name])
    method.texts, support, labels, queries, truth = task(MANY_CLASSES, MANY_QUERIES)
    start, few = time.process_time(), VALIDATION * MANY_CLASSES
    if isinstance(method, TextHead) and (grid := method.grid()):
        method.right_answers(grid, support, labels, queries[:, :few], truth[:few])
    method.score(support, labels, queries).argmax(2)
    peak = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return [METHODS[name].title, markdown.gigabytes(peak), f"{time.process_time() - start:.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--memory", action="store_true", help="at ImageNet's sizes")
    if parser.parse_args().memory:
        with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
            print(markdown.table(["Method", "Peak, GB", "CPU, s"], pool.map(memory_row, SHORTENED)))
    else:
        print(
            markdown.table(["Classes", "Ours, s", "Plain loop, s", "Ratio"], map(search_row, WAYS))
        )


if __name__ == "__main__":
    main()

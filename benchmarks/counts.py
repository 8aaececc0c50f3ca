"""Count each method's kernels and memory traffic in one update, as a GPU would run it.

The update runs on the meta device, so the counts need no GPU and are the same on every machine.
METAMARGIN_KERNELS=triton counts that route.
"""

import argparse
import weakref
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from benchmarks.ours import run_of
from benchmarks.protocol import IMAGE_SIZE, QUERY, SHOT, WAY
from metamargin.catalogue import TRAINED
from metamargin.data.episodes import Episodes, EpisodeSpec
from metamargin.data.transforms import Transform
from metamargin.evaluation.scoring import Scorer, episodes_per_batch
from metamargin.kernels import TRITON, route_on
from metamargin.methods.base import Method
from metamargin.models import building
from metamargin.planning import config
from metamargin.planning.measurements import JOINT_TASKS
from metamargin.run import Run
from metamargin.training.samplers import sampler_of
from metamargin.training.stopwatch import noise
from metamargin.training.update import accumulate_gradients
from metamargin.wording import columns

META = torch.device("meta")


class Counts(NamedTuple):
    """What some work on the meta device launches, moves and holds."""

    #: Operations that are neither views nor allocations, and launches of Triton's kernels.
    kernels: int
    #: The bytes of their inputs and outputs.
    traffic: int
    #: The most bytes that the tensors made meanwhile held at once.
    peak: int


class _Counter(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.kernels = self.traffic = self.live = self.peak = 0

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = op(*args, **kwargs or {})
        inputs, outputs = _tensors((args, kwargs)), _tensors(result)
        known = {id(tensor.untyped_storage()) for tensor in inputs}
        for storage in (tensor.untyped_storage() for tensor in outputs):
            if id(storage) not in known:
                self.live += storage.nbytes()
                weakref.finalize(storage, self._free, storage.nbytes())
        self.peak = max(self.peak, self.live)
        name = op.__name__
        if outputs and not (op.is_view or "empty" in name or name.startswith("_unsafe_view")):
            self.add_kernel(inputs, outputs)
        return result

    def add_kernel(self, *arguments: object) -> None:
        self.kernels += 1
        self.traffic += sum(tensor.nbytes for tensor in _tensors(arguments))

    def _free(self, size: int) -> None:
        self.live -= size


def _tensors(values: object) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, Tensor) and leaf.is_meta]


def count(work: Callable[[], object]) -> Counts:
    """Run `work`, and count what it does on the meta device."""
    with _Counter() as counter, ExitStack() as stack:
        if route_on(META) is TRITON:
            stack.enter_context(
                patch("metamargin.kernels.triton.launching.run", counter.add_kernel)
            )
        work()
    return Counts(counter.kernels, counter.traffic, counter.peak)


def count_update(run: Run) -> Counts:
    """Count an update without its optimiser's step, which is one fused kernel."""
    examples = max((run.shot or 0) + (run.query or 0), (run.batch_size or 0) // WAY + 1)
    subset = noise(run.train_way or run.way or WAY, examples, IMAGE_SIZE).subsets["train"]
    sampler = sampler_of(run, subset, META)
    method, batch = on_meta(run, sampler.outputs), sampler.batch(0)
    return count(lambda: accumulate_gradients(method, sampler, batch))


def count_scoring(run: Run, shape: EpisodeSpec, images: int) -> Counts:
    """Count the embedding of `images` images, and the scoring of one full batch of episodes."""
    method, split = on_meta(run, shape.way), noise(shape.way, shape.shot + shape.query, 1)
    together = episodes_per_batch(method, shape, META)
    scorer = Scorer(split, Episodes.draw(split, "test", shape, together), Transform.of(run), META)
    scorer.rows = scorer.loader.rows = np.sort(np.resize(scorer.rows, images))
    return count(lambda: scorer.scores_on_device(method))


def count_ascent(run: Run, shape: EpisodeSpec) -> Counts:
    """Count one step of the ascent that estimates a joint Gaussian complexity."""
    method, examples = on_meta(run, shape.way), shape.way * (shape.shot + shape.query)
    method.requires_grad_(False).backbone.requires_grad_()
    labels = torch.empty(shape.way * shape.shot, shape.way, device=META)

    def step() -> None:
        images = torch.empty(JOINT_TASKS * examples, 3, run.image_size, run.image_size, device=META)
        features = method.embed(images).unflatten(0, (JOINT_TASKS, examples))
        method.score(features[:, : len(labels)], labels, features).sum().backward()

    return count(step)


def on_meta(run: Run, outputs: int) -> Method:
    """Build a run's method on the meta device, in training mode."""
    with META:
        method = building.build(run, outputs, run.precision).train()
    if lstm := getattr(method, "support_lstm", None):
        # cuDNN runs this as one operation, which the meta device would spell out.
        lstm.forward = lambda support: (support.repeat(1, 1, 2), None)
    return method


def main() -> None:
    """Print each method's counts for one update."""
    parser = argparse.ArgumentParser("python -m benchmarks.counts", description=__doc__)
    parser.add_argument("--shot", type=int, default=SHOT)
    shape = EpisodeSpec(WAY, parser.parse_args().shot, QUERY)
    rows = [["Method", "Kernels", "Traffic, GB", "Peak, GB"]]
    for name in dict.fromkeys([*config.load({})["defaults"]["methods"], *TRAINED]):
        kernels, *sizes = count_update(run_of(name, "float32", shape))
        rows.append([TRAINED[name].title, f"{kernels:,}", *(f"{size / 1e9:.2f}" for size in sizes)])
    print(columns(rows))


if __name__ == "__main__":
    main()

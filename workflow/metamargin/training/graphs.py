"""A whole update as one CUDA graph: the network is so small that launching kernels is the cost.

It has not run on a GPU, so it is used only with METAMARGIN_CUDA_GRAPHS=1.
"""

import logging
import os
from collections import Counter
from collections.abc import Callable

import torch
from torch import Tensor

from metamargin.training.samplers import Batch

log = logging.getLogger(__name__)

#: Ordinary steps before a capture, in which cuDNN picks its kernels and the optimiser its state.
WARM_UP = 3

Step = Callable[[Batch], Tensor]


def wanted(device: torch.device) -> bool:
    """Return whether updates on this device are to be captured as CUDA graphs."""
    return device.type == "cuda" and os.environ.get("METAMARGIN_CUDA_GRAPHS") == "1"


class Graphed:
    """Replays `step` from a graph for each shape of batch, or runs it eagerly if capture fails."""

    def __init__(self, step: Step) -> None:
        self.step = step
        self.seen: Counter[torch.Size] = Counter()
        self.replays: dict[torch.Size, Step] = {}

    def __call__(self, batch: Batch) -> Tensor:
        """Take one step on a batch."""
        shape = batch.pixels.shape
        if shape not in self.replays:
            self.seen[shape] += 1
            if self.seen[shape] <= WARM_UP:
                return _on_side_stream(self.step, batch)
            try:
                self.replays[shape] = _capture(self.step, batch)
            except RuntimeError as error:
                log.warning("Training without a CUDA graph, which could not be made: %s", error)
                self.replays[shape] = self.step
        return self.replays[shape](batch)


def _on_side_stream(step: Step, batch: Batch) -> Tensor:
    """Capture needs its warm-up to have run off the default stream."""
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        result = step(batch)
    torch.cuda.synchronize()
    return result


def _capture(step: Step, example: Batch) -> Step:
    """Capturing computes nothing, so the run is where it was."""
    inputs = Batch(*(tensor.clone() for tensor in example))
    graph = torch.cuda.CUDAGraph()
    # The outer context restores the stream, which a capture that fails does not.
    with torch.cuda.stream(torch.cuda.current_stream()), torch.cuda.graph(graph):
        output = step(inputs)

    def replay(batch: Batch) -> Tensor:
        for target, source in zip(inputs, batch, strict=True):
            target.copy_(source)
        graph.replay()
        return output.clone()

    return replay

"""A whole update as one CUDA graph: the network is so small that launching kernels is the cost."""

import gc
import logging
import warnings
from collections import Counter
from collections.abc import Callable

import torch
from torch import Tensor

from metamargin.training.samplers import Batch

log = logging.getLogger(__name__)

#: Ordinary steps before a capture, in which cuDNN picks its kernels and the optimiser its state.
WARM_UP = 3

Step = Callable[[Batch], Tensor]


class Graphed:
    """Replays `step` from a graph for each shape of batch, or runs it eagerly if capture fails."""

    def __init__(self, step: Step) -> None:
        self.step = step
        self.seen: Counter[torch.Size] = Counter()
        self.replays: dict[torch.Size, Step] = {}
        #: Whether a graph has been made, and why one could not be.
        self.captured, self.failure = False, ""

    def __call__(self, batch: Batch) -> Tensor:
        """Take one step on a batch."""
        # A capture sees only the current GPU, which in a user's program may be another.
        with torch.cuda.device_of(batch.pixels):
            return self._take(batch)

    def _take(self, batch: Batch) -> Tensor:
        shape = batch.pixels.shape
        if shape not in self.replays:
            self.seen[shape] += 1
            if self.seen[shape] <= WARM_UP:
                return _on_side_stream(self.step, batch)
            try:
                self.replays[shape] = _capture(self.step, batch)
                self.captured = True
            except RuntimeError as error:  # as when other jobs have filled the card
                self.failure = str(error).partition("\n")[0]
                log.warning("Training without a CUDA graph, which failed: %s", self.failure)
                self.replays[shape] = self.step
        return self.replays[shape](batch)


def _on_side_stream(step: Step, batch: Batch) -> Tensor:
    """Capture needs its warm-up to have run off the default stream."""
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "This instance was constructed with capturable")
        result = step(batch)
    torch.cuda.synchronize()
    torch.cuda.empty_cache()  # no other stream can reuse what this one has freed
    return result


def _capture(step: Step, example: Batch) -> Step:
    """Capturing computes nothing, so the run is where it was."""
    inputs = Batch(*(tensor.clone() for tensor in example))
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    gc.collect()  # freeing an earlier graph during the capture would spoil it
    # The outer context restores the stream, which a capture that fails does not.
    with torch.cuda.stream(torch.cuda.current_stream()), torch.cuda.graph(graph, stream=stream):
        output = step(inputs)

    def replay(batch: Batch) -> Tensor:
        for target, source in zip(inputs, batch, strict=True):
            target.copy_(source)
        graph.replay()
        return output.clone()

    return replay

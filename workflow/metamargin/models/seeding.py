"""Fixed random numbers, so that a method or a transform that draws some gives one result."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch


@contextmanager
def seeded(device: torch.device, seed: int = 0) -> Iterator[None]:
    """Seed the generators of torch, numpy and Python, and put their states back afterwards."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    gpus = [device] if device.type == "cuda" else []
    try:
        with torch.random.fork_rng(gpus):
            # Given one seed, two of these would draw the same numbers.
            random.seed(f"python {seed}")
            np.random.seed(divmod(seed, 2**32))
            torch.default_generator.manual_seed(seed)
            for gpu in gpus:
                with torch.cuda.device(gpu):
                    torch.cuda.manual_seed(seed)
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)

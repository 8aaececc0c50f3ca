"""What a fused route computes for itself. The checks and the autograd functions are shared."""

from collections.abc import Callable
from typing import NamedTuple

from torch import Tensor


class Primitives(NamedTuple):
    """A fused route's operations."""

    #: As `images.crop_and_colour`, for contiguous arguments, and giving (N, size, size, 3).
    crop_and_colour: Callable[[Tensor, Tensor, Tensor | None, int], Tensor]

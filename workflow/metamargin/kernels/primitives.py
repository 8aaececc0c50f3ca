"""What a fused route computes for itself. The checks and the autograd functions are shared.

Maps are contiguous (N, H, W, C). A pooling window is `side` pixels square, and side 1 means no
pooling. A window's code is the place in it of the value that was kept, or DEAD if ReLU cut it.
"""

from collections.abc import Callable
from typing import NamedTuple

from torch import Tensor

from metamargin.kernels.first_block import Patches

GROUP = 64  # The kernels take channels this many at a time.
DEAD = 4

#: What one primitive leaves for the next derivative. Only its own route reads it.
Saved = tuple[Tensor, ...]


class Primitives(NamedTuple):
    """A fused route's operations. `norm` has the notation for those of batch norm."""

    #: As `images.crop_and_colour`, for contiguous arguments, and giving (N, size, size, 3).
    crop_and_colour: Callable[[Tensor, Tensor, Tensor | None, int], Tensor]
    #: Takes (episodes, n, 3, height, width) images and the padding.
    patches: Callable[[Tensor, int], Patches]
    #: (maps, centre, gain, shift, side) gives gain·(maps − centre) + shift, pooled and rectified.
    pool: Callable[..., Tensor]
    #: (maps, scale, shift, running, side) gives the same by the batch's statistics.
    norm: Callable[..., tuple[Tensor, Saved]]
    #: (gradient, maps, scale, saved, side) gives the gradients of maps, scale and shift.
    norm_gradient: Callable[..., tuple[tuple[Tensor, Tensor, Tensor], Saved]]
    #: (u, u_scale, u_shift, gradient, maps, scale, saved, side) gives those of L by the gradient,
    #: the maps and the scale.
    norm_second_gradient: Callable[..., tuple[Tensor, Tensor, Tensor]]
    #: (quadratic, offset, slack, dual) gives the SVM's next slack and dual, if the route can.
    svm_step: Callable[..., tuple[Tensor, Tensor]] | None = None

"""Conv-4 and its block."""

import math

import torch
from torch import Tensor, nn

from metamargin import kernels

WIDTH = 64
cost = {"milliseconds": 1.7, "training_mb": 7, "inference_mb": 4.9, "weight_mb": 1}


class ConvBlock(nn.Module):
    """3×3 convolution, batch normalisation, ReLU and, if `pool`, a 2×2 max-pool.

    The convolution has no bias, which the normalisation would only take away again.
    With `momentum=None` there are no running statistics: the batch's own are always used.
    """

    mean: Tensor
    var: Tensor

    def __init__(
        self, channels: int, *, padding: int = 1, pool: bool = True, momentum: float | None = 0.1
    ) -> None:
        super().__init__()
        self.padding, self.pool, self.momentum = padding, pool, momentum
        self.weight = nn.Parameter(torch.randn(WIDTH, channels, 3, 3) * math.sqrt(2 / (9 * WIDTH)))
        self.scale = nn.Parameter(torch.ones(WIDTH))
        self.shift = nn.Parameter(torch.zeros(WIDTH))
        if momentum is not None:
            self.register_buffer("mean", torch.zeros(WIDTH))
            self.register_buffer("var", torch.ones(WIDTH))

    def forward(self, maps: Tensor | kernels.Patches) -> Tensor:
        return kernels.conv_block(
            maps,
            self.weight,
            self.scale,
            self.shift,
            self._running(),
            training=self.training or self.momentum is None,
            padding=self.padding,
            pool=self.pool,
        )

    def finish(self, convolved: Tensor) -> Tensor:
        """Apply the rest of the block, for a caller that has applied `weight` itself."""
        training = self.training or self.momentum is None
        return kernels.norm_block(
            convolved, self.scale, self.shift, self._running(), training=training, pool=self.pool
        )

    def _running(self) -> kernels.Running | None:
        if self.momentum is None:
            return None
        return kernels.Running(self.mean, self.var, self.momentum)


class Conv4(nn.Sequential):
    """Four blocks that give a 64×5×5 map at 84 pixels, or 64×19×19 with `keep_detail`."""

    def __init__(self, *, keep_detail: bool = False, momentum: float | None = 0.1) -> None:
        blocks = [
            ConvBlock(
                WIDTH if depth else 3,
                padding=0 if keep_detail and depth < 2 else 1,
                pool=not keep_detail or depth < 2,
                momentum=momentum,
            )
            for depth in range(4)
        ]
        super().__init__(*blocks)


def backbone() -> nn.Module:
    """Build the plain Conv-4. A method's `own_backbone` may vary it."""
    return Conv4()

"""The norms that the spectral-norm bound takes, from a trained chain of layers."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from metamargin.backbones.conv4 import ConvBlock
from metamargin.kernels.running import EPSILON


@torch.no_grad()
def chain_norms(layers: Iterable[ConvBlock | nn.Linear], images: Tensor) -> dict[str, Any]:
    """Return the norms of layers in evaluation mode, convolutions first, on sample `images`."""
    maps, norms, widths = images[:1], [], [images[0].numel()]
    for layer in layers:
        if isinstance(layer, ConvBlock):
            positions = (maps.shape[-1] + 2 * layer.padding - 2) ** 2
            norms.append(convolution_norms(folded(layer), positions))
            widths.append(len(layer.weight) * positions)
            maps = layer(maps)
        else:
            norms.append(matrix_norms(layer.weight))
            widths += layer.weight.shape
    spectral, units = zip(*norms, strict=True)
    return {
        "spectral_norms": spectral,
        "unit_norms": units,
        "width": max(widths),
        "image_norm": images.flatten(1).square().sum(1).mean().sqrt().item(),
    }


def folded(block: ConvBlock) -> Tensor:
    """Return the kernel with the normalisation's scales in it.

    A max-pool between the two changes no norm, since it commutes with a scale's magnitude.
    """
    return block.weight * (block.scale / (block.var + EPSILON).sqrt())[:, None, None, None]


def matrix_norms(matrix: Tensor) -> tuple[float, float]:
    """The largest singular value, and the sum of the rows' norms."""
    matrix = matrix.cpu().double()
    return torch.linalg.matrix_norm(matrix, 2).item(), matrix.norm(dim=1).sum().item()


def convolution_norms(kernel: Tensor, positions: int) -> tuple[float, float]:
    """Return upper bounds on `matrix_norms` of the unrolled convolution.

    An input falls in at most side² patches, and each filter is a row at every output position.
    """
    spectral, units = matrix_norms(kernel.flatten(1))
    return kernel.shape[-1] * spectral, positions * units

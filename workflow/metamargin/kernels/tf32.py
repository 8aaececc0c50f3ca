"""TF32: a GPU's float32 products on tensor cores, which keep 10 of their inputs' 23 bits."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import torch

_CUDNN: Any = torch.backends.cudnn


def convolutions_in(precision: str) -> AbstractContextManager[None]:
    """Have cuDNN use TF32 only if `precision` is "tf32", and keep all other products in float32.

    `precision` is what `devices.choose_precision` has made of the setting. It must last through the
    backward pass too.
    """
    heavy = "tf32" if precision == "tf32" else "ieee"
    return _set((_CUDNN.conv, heavy), (_CUDNN.rnn, heavy), (torch.backends.cuda.matmul, "ieee"))


def as_cudnn() -> AbstractContextManager[None]:
    """For a matrix product that stands in for a convolution or an LSTM, and so follows cuDNN."""
    return _set((torch.backends.cuda.matmul, _CUDNN.conv.fp32_precision))


@contextmanager
def _set(*settings: tuple[Any, str]) -> Iterator[None]:
    before = [(backend, backend.fp32_precision) for backend, _ in settings]
    for backend, precision in settings:
        _assign(backend, precision)
    try:
        yield
    finally:
        for backend, precision in before:
            _assign(backend, precision)


def _assign(backend: Any, precision: str) -> None:
    if backend is _CUDNN.conv:  # `cudnn.flags` raises unless the older switch agrees
        _CUDNN.allow_tf32 = precision == "tf32"
    backend.fp32_precision = precision

"""The routes by which Conv-4's blocks and the image pipeline are computed, and which one is taken.

A route is given only the shapes that it suits. All others go to PyTorch.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

import torch
from torch import Tensor

from metamargin.kernels import compiler


@dataclass(frozen=True)
class Route:
    """One implementation of the kernels, and what it can do."""

    #: As provenance records it, and as METAMARGIN_KERNELS asks for it.
    name: str
    #: Whether its blocks take `Patches`, and so several episodes with weights of their own.
    takes_patches: bool


C = Route("c", takes_patches=False)
PYTORCH = Route("pytorch", takes_patches=True)

_imposed: ContextVar[Route | None] = ContextVar("route", default=None)


def route_on(device: torch.device, dtype: torch.dtype = torch.float32) -> Route:
    """Return the route for computing in `dtype` on a device, building its kernels if need be."""
    if imposed := _imposed.get():
        return imposed
    if os.environ.get("METAMARGIN_KERNELS") == PYTORCH.name:
        return PYTORCH
    return C if device.type == "cpu" and compiler.available(dtype) else PYTORCH


def route_of(maps: Tensor) -> Route:
    """Return the route that maps take, in the type that autocast gives them."""
    return route_on(maps.device, working_dtype(maps))


@contextmanager
def using(route: Route) -> Iterator[None]:
    """Take one route meanwhile. The caller answers for its suiting the device and the type."""
    token = _imposed.set(route)
    try:
        yield
    finally:
        _imposed.reset(token)


def working_dtype(maps: Tensor) -> torch.dtype:
    """Return the type in which maps are computed: autocast's if it is on, and else their own."""
    device = maps.device.type
    autocast = torch.amp.is_autocast_available(device) and torch.is_autocast_enabled(device)
    if autocast and maps.dtype != torch.float64:
        return torch.get_autocast_dtype(device)
    return maps.dtype

"""The routes by which Conv-4's blocks and the image pipeline are computed, and which one is taken.

A route is given only the shapes that it suits. All others go to PyTorch.
"""

import functools
import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from importlib.util import find_spec

import torch
from torch import Tensor

from metamargin.errors import UserError
from metamargin.kernels import c_route, compiler
from metamargin.kernels.primitives import Primitives


@dataclass(frozen=True)
class Route:
    """One implementation of the kernels, and what it can do."""

    #: As provenance records it, and as METAMARGIN_KERNELS asks for it.
    name: str
    #: Whether its blocks take `Patches`, and so several episodes with weights of their own.
    takes_patches: bool

    @functools.cached_property
    def primitives(self) -> Primitives:
        """The table of a fused route, which is any but PyTorch's."""
        if self == C:
            return c_route.PRIMITIVES
        assert self == TRITON
        from metamargin.kernels import triton

        return triton.PRIMITIVES


C = Route("c", takes_patches=False)
TRITON = Route("triton", takes_patches=True)
PYTORCH = Route("pytorch", takes_patches=True)
ROUTES = {route.name: route for route in (C, TRITON, PYTORCH)}

_imposed: ContextVar[Route | None] = ContextVar("route", default=None)


def route_on(device: torch.device, dtype: torch.dtype = torch.float32) -> Route:
    """Return the route for computing in `dtype` on a device, building its kernels if need be.

    Triton's is taken only when asked for. On a machine with no GPU its interpreter runs it.
    """
    asked = _imposed.get() or forced()
    if asked is PYTORCH or dtype not in (torch.float32, torch.bfloat16):
        return PYTORCH
    on_cpu = device.type == "cpu"
    if asked is TRITON and not (on_cpu and torch.cuda.is_available()):
        return TRITON
    return C if on_cpu and compiler.available(dtype) else PYTORCH


def forced() -> Route | None:
    """Return the route that METAMARGIN_KERNELS names, if it is set."""
    name = os.environ.get("METAMARGIN_KERNELS")
    if not name:
        return None
    if name not in ROUTES:
        raise UserError(
            f"METAMARGIN_KERNELS is {name!r}. Set it to one of {', '.join(ROUTES)}, or unset it."
        )
    if name == TRITON.name and not has_triton():
        raise UserError(
            "METAMARGIN_KERNELS is 'triton', but Triton is not installed. Unset it, or install "
            "a CUDA build of PyTorch for Linux, which brings Triton."
        )
    return ROUTES[name]


def has_triton() -> bool:
    """Say whether Triton is installed, without importing it."""
    return find_spec("triton") is not None


def route_of(maps: Tensor) -> Route:
    """Return the route that maps take, in the type that autocast gives them."""
    return route_on(maps.device, working_dtype(maps))


@contextmanager
def using(route: Route) -> Iterator[None]:
    """Take a route meanwhile, wherever it suits the device and type, whatever is `forced`."""
    token = _imposed.set(ROUTES[route.name])  # itself, even if it came from another process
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

"""Few-shot image classification with margin losses. docs/python.md describes these names."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from metamargin.errors import UserError

if TYPE_CHECKING:
    from metamargin.api.evaluating import evaluate
    from metamargin.api.frames import results
    from metamargin.api.training import train
    from metamargin.inference.classifier import load
    from metamargin.inference.opening import build
    from metamargin.methods.base import Method

__version__ = "0.2.0"
__all__ = ["Method", "UserError", "build", "evaluate", "load", "results", "train"]

_MODULES = {
    "Method": "methods.base",
    "build": "inference.opening",
    "evaluate": "api.evaluating",
    "load": "inference.classifier",
    "results": "api.frames",
    "train": "api.training",
}


def __getattr__(name: str) -> Any:
    """Import a name when it is first used. Planning imports this package, and needs no torch."""
    if name in _MODULES:
        return getattr(import_module(f"metamargin.{_MODULES[name]}"), name)
    raise AttributeError(f"module 'metamargin' has no attribute '{name}'")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})

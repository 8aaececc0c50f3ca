"""Few-shot image classification with margin losses."""

import os
from typing import TYPE_CHECKING, Any

from metamargin.errors import UserError

if TYPE_CHECKING:
    from metamargin.inference.classifier import Classifier
    from metamargin.methods.base import Method

__version__ = "0.1.0"
__all__ = ["Method", "UserError", "load"]


def load(
    model: str | os.PathLike[str], *, device: str = "cpu", trust_code: bool = False
) -> "Classifier":
    """A classifier for new images, from a model file that the workflow wrote."""
    from metamargin.inference.classifier import Classifier

    return Classifier(model, device=device, trust_code=trust_code)


def __getattr__(name: str) -> Any:
    """Planning imports this package, and must not wait for torch."""
    if name == "Method":
        from metamargin.methods.base import Method

        return Method
    raise AttributeError(f"module 'metamargin' has no attribute '{name}'")

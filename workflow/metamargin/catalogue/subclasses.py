"""Finding the class that each file of a package defines, where importing it is cheap."""

import inspect
import pkgutil
from importlib import import_module
from typing import Any


def subclasses_in(package: str, base: type) -> dict[str, Any]:
    """Import a package's modules. Return the subclass of `base` in each, by the module's name."""
    modules = pkgutil.iter_modules(import_module(package).__path__, f"{package}.")
    return {
        module.name.rpartition(".")[2]: kind
        for module in modules
        for _, kind in inspect.getmembers(import_module(module.name), inspect.isclass)
        if issubclass(kind, base) and kind.__module__ == module.name != base.__module__
    }

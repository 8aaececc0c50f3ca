"""Running a user's method, loss or backbone. Its text is part of the run, and of the model."""

import hashlib
import inspect
import linecache
import sys
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType
from typing import Any

from metamargin import models
from metamargin.catalogue import dependencies, loss_info
from metamargin.catalogue.plugin_text import MOVED, MOVED_IMPORT
from metamargin.errors import UserError
from metamargin.methods.base import Method
from metamargin.runtime.machine import cache_folder


def load(kind: str, source: str) -> Any:
    """Run a plug-in, and return its subclass of Method, its loss, or its function `backbone`."""
    module = _module(source)
    if kind == "method":
        return method_in(module)
    return getattr(module, (kind == "loss" and loss_info(kind, source).class_name) or kind)


def method_in(module: ModuleType) -> type[Method]:
    """Return the one subclass of Method that a file defines, built in or a plug-in."""
    found = {
        each
        for each in vars(module).values()
        if inspect.isclass(each) and issubclass(each, Method) and each.__module__ == module.__name__
    }
    if len(found) != 1:
        raise UserError(f"A method's file must define one subclass of Method, not {len(found)}.")
    return found.pop()


def trust(sources: Iterable[str]) -> None:
    """Remember code that this user has run, so that their own models open with no question."""
    for source in sources:
        with suppress(OSError, RuntimeError):
            _receipt(source).parent.mkdir(parents=True, exist_ok=True)
            _receipt(source).touch()


def is_trusted(source: str) -> bool:
    """Return whether this user has trained with the code."""
    return _receipt(source).exists()


def name_of_file(source: str, file: str) -> str | None:
    """Return "" if code from `file` is this plug-in's, its module's name if it depends on it."""
    if file == _label(source):
        return ""
    names = dependencies.files_of(source)
    return next((name for name in names if f"{_digest(source)[:12]}/{name}" in file), None)


def _label(source: str) -> str:
    return f"<plug-in {_digest(source)[:12]}>"


@cache
def _folder(source: str) -> TemporaryDirectory[str]:
    """Lay out the files that a plug-in depends on, for as long as this process lives."""
    folder = TemporaryDirectory(suffix=_digest(source)[:12])
    for name, file in dependencies.files_of(source).items():
        path = Path(folder.name, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        if "text" in file:
            path.write_text(file["text"], "utf-8")
        else:
            path.symlink_to(_with_content(name, file["sha256"]).absolute())
    return folder


def _with_content(name: str, sha256: str) -> Path:
    for path in filter(Path.is_file, [dependencies.COPIES / sha256, Path(name)]):
        with path.open("rb") as file:
            if hashlib.file_digest(file, "sha256").hexdigest() == sha256:
                return path
    raise UserError(
        f"A plug-in depends on {name}, whose SHA-256 starts with {sha256[:12]}. Put that file at "
        f"{Path(name).absolute()}, or run this in the folder where the model was trained."
    )


def _receipt(source: str) -> Path:
    return cache_folder() / "trusted-plugins" / _digest(source)


def _digest(source: str) -> str:
    return hashlib.sha256(source.encode()).hexdigest()


@cache
def _module(source: str) -> ModuleType:
    # Planning refuses the old imports, but a model's file may hold a plug-in that has them.
    for old, new in MOVED.items() if MOVED_IMPORT.search(source) else ():
        moved = sys.modules[f"{models.__name__}.{old}"] = import_module(f"metamargin.{new}")
        setattr(models, old, moved)
    module = ModuleType(f"metamargin_plugin_{_digest(source)[:12]}")
    sys.modules[module.__name__] = module  # dataclasses look their module up
    label = _label(source)
    if files := dependencies.files_of(source):
        folder = Path(_folder(source).name)
        module.__file__ = str(folder / "plug-in")
        sys.path.insert(0, str(folder))
        # Another plug-in's modules, or an older version's, may have these names.
        own = {Path(name).parts[0].removesuffix(".py") for name in files if "text" in files[name]}
        for name in [name for name in sys.modules if name.partition(".")[0] in own]:
            del sys.modules[name]
    linecache.cache[label] = (len(source), None, source.splitlines(keepends=True), label)
    exec(compile(source, label, "exec"), vars(module))
    return module

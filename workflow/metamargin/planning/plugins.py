"""Reading a user's method, loss or backbone, and checking it without running it."""

import ast
import hashlib
import os
import shutil
from collections.abc import Iterator, Sequence
from importlib.util import decode_source
from pathlib import Path

from jsonschema import Draft202012Validator, SchemaError

from metamargin.catalogue import MethodInfo, dependencies, loss_in, method_info
from metamargin.catalogue.declarations import functions
from metamargin.catalogue.plugin_text import MOVED_IMPORT, todays_import
from metamargin.errors import UserError
from metamargin.planning import Settings
from metamargin.planning.datasets import find
from metamargin.storage.files import atomic

#: Each kind of plug-in, by its key under `plugins`.
KINDS = {"methods": "method", "losses": "loss", "backbones": "backbone", "transforms": "transform"}
SIGNATURES = {
    "loss": "loss(scores, labels)",
    "backbone": "backbone()",
    "transform": "transform(image)",
}
#: That one plug-in depends on.
MOST_FILES = 1000


def read(key: str, kind: str, entry: str | Settings, bases: Sequence[Path]) -> str:
    """Return the text of the plug-in that the config has at `key`, with what it depends on."""
    entry = {"file": entry} if isinstance(entry, str) else entry
    path = find(key, entry["file"], bases, "the plug-in's Python file")
    source, files = _checked(key, kind, path), {}
    for given in entry.get("depends_on", []):
        found = find(f"{key}.depends_on", given, [path.parent, *bases], "a file or a folder")
        for name, file in _files_at(found, path.parent):
            files[name] = {"text": _python(key, file)[0]} if file.suffix == ".py" else _copy(file)
            if len(files) > MOST_FILES:
                raise UserError(f"{key}.depends_on: at most {MOST_FILES:,} files. Name fewer.")
    return dependencies.with_files(source, files)


def _files_at(path: Path, home: Path) -> Iterator[tuple[str, Path]]:
    """Yield a file, or those in a folder, named from the plug-in's `home` if they lie under it."""
    path, home = (Path(os.path.normpath(given.absolute())) for given in (path, home))
    root = home if path.is_relative_to(home) else path.parent
    for file in filter(Path.is_file, path.rglob("*") if path.is_dir() else [path]):
        if not any(part.startswith((".", "__pycache__")) for part in file.relative_to(path).parts):
            yield file.relative_to(root).as_posix(), file


def _copy(path: Path) -> dict[str, str]:
    """Keep a file as it is now, since it may be overwritten while a job waits."""
    with path.open("rb") as file:
        sha256 = hashlib.file_digest(file, "sha256").hexdigest()
    copy = dependencies.COPIES / sha256
    if not copy.exists() or copy.stat().st_size != path.stat().st_size:
        with atomic(copy) as temporary:
            shutil.copyfile(path, temporary)
    return {"sha256": sha256}


def _python(key: str, path: Path) -> tuple[str, ast.Module]:
    """Return a file's text, with the same line ends on every system, and its tree."""
    try:
        source = decode_source(path.read_bytes())
        tree = ast.parse(source, path.name)
    except (OSError, SyntaxError, ValueError) as error:
        raise UserError(f"{key}: {path} is no readable Python file: {error}") from error
    if old := MOVED_IMPORT.search(source):
        raise UserError(f"{key}: in {path}, write `{todays_import(old)}` for `{old[0]}`.")
    return source, tree


def _checked(key: str, kind: str, path: Path) -> str:
    source, tree = _python(key, path)
    if kind == "method" and not any(isinstance(node, ast.ClassDef) for node in tree.body):
        raise UserError(f"{key}: {path} must define a subclass of metamargin.Method.")
    if kind != "method" and not (loss_in(tree) if kind == "loss" else kind in functions(tree)):
        raise UserError(f"{key}: {path} must define a function `{SIGNATURES[kind]}`.")
    if kind == "method":
        _check_declarations(f"{key}: in {path}", method_info(kind, source))
    return source


def _check_declarations(where: str, info: MethodInfo) -> None:
    if info.unreadable:
        name = info.unreadable[0]
        raise UserError(
            f"{where}, `{name}` must be written as a literal, such as "
            f"{getattr(MethodInfo('My method'), name)!r}. If it means something else, rename it."
        )
    try:
        Draft202012Validator.check_schema({"properties": info.options})
    except SchemaError as error:
        raise UserError(f"{where}, `options` is no JSON Schema: {error.message}") from None

"""Reading a user's method, loss or backbone, and checking it without running it."""

import ast
from importlib.util import decode_source
from pathlib import Path

from metamargin.errors import UserError

#: Each kind of plug-in, by its key under `plugins`.
KINDS = {"methods": "method", "losses": "loss", "backbones": "backbone"}
#: A plug-in's text travels on its jobs' command lines, whose length is limited.
MOST_CHARACTERS = 20_000


def read(key: str, kind: str, path: Path) -> str:
    """The text, with the same line ends on every system. `key` is the config's, for messages."""
    try:
        source = decode_source(path.read_bytes())
        tree = ast.parse(source, path.name)
    except (OSError, SyntaxError, ValueError) as error:
        raise UserError(f"{key}: {path} is no readable Python file: {error}") from error
    if len(source) > MOST_CHARACTERS:
        raise UserError(
            f"{key}: {path} has over {MOST_CHARACTERS:,} characters. Move some of it into a "
            "package that you install."
        )
    if kind == "method" and not any(isinstance(node, ast.ClassDef) for node in tree.body):
        raise UserError(f"{key}: {path} must define a subclass of metamargin.Method.")
    if kind != "method" and _function(tree, kind) is None:
        signature = "loss(scores, labels)" if kind == "loss" else "backbone()"
        raise UserError(f"{key}: {path} must define a function `{signature}`.")
    return source


def takes_rho(source: str) -> bool:
    loss = _function(ast.parse(source), "loss")
    return bool(loss and any(each.arg == "rho" for each in loss.args.args + loss.args.kwonlyargs))


def _function(tree: ast.Module, name: str) -> ast.FunctionDef | None:
    functions = (node for node in tree.body if isinstance(node, ast.FunctionDef))
    return next((node for node in functions if node.name == name), None)

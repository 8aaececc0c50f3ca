"""Reading a user's method, loss or backbone, and checking it without running it."""

import ast
from importlib.util import decode_source
from pathlib import Path

from jsonschema import Draft202012Validator, SchemaError

from metamargin.catalogue import loss_in, method_info
from metamargin.catalogue.declarations import functions
from metamargin.errors import UserError

#: Each kind of plug-in, by its key under `plugins`.
KINDS = {"methods": "method", "losses": "loss", "backbones": "backbone"}


def read(key: str, kind: str, path: Path) -> str:
    """Return the text, with the same line ends on every system. `key` is for messages."""
    try:
        source = decode_source(path.read_bytes())
        tree = ast.parse(source, path.name)
    except (OSError, SyntaxError, ValueError) as error:
        raise UserError(f"{key}: {path} is no readable Python file: {error}") from error
    if kind == "method" and not any(isinstance(node, ast.ClassDef) for node in tree.body):
        raise UserError(f"{key}: {path} must define a subclass of metamargin.Method.")
    if kind != "method" and not (loss_in(tree) if kind == "loss" else kind in functions(tree)):
        signature = "loss(scores, labels)" if kind == "loss" else "backbone()"
        raise UserError(f"{key}: {path} must define a function `{signature}`.")
    try:
        if kind == "method":
            Draft202012Validator.check_schema({"properties": method_info(kind, source).options})
    except UserError as error:
        raise UserError(f"{key}: in {path}, {error}") from None
    except SchemaError as error:
        raise UserError(f"{key}: in {path}, `options` is no JSON Schema: {error.message}") from None
    return source

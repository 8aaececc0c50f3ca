"""What of a plug-in's text matters to training, and the imports that have moved."""

import ast
import re

from metamargin.catalogue import METHODS, dependencies

#: Where the modules that release 0.1 had under `metamargin.models` are now.
MOVED = {name: f"methods.{name}" for name in METHODS} | {
    "method": "methods.base",
    "conv4": "backbones.conv4",
    "pretrained": "backbones.pretrained",
    "wide_resnet": "backbones.wrn28",
    "svm": "kernels.svm",
}
MOVED_IMPORT = re.compile(rf"metamargin\.models(\.| import )({'|'.join(MOVED)})\b")
#: Declarations that only tables and estimates read.
NOT_IN_TRAINING = {"title", "cost", "transductive", "assumes_balance"}


def todays_import(found: re.Match[str]) -> str:
    """Return what a match of `MOVED_IMPORT` is written as today."""
    return "metamargin." + MOVED[found[2]].replace(".", found[1])


def took_one_episode(source: str) -> bool:
    """Say whether release 0.1 updated a method plug-in on one episode, whatever its base class."""
    return bool(MOVED_IMPORT.search(source)) and "episodes_per_update" not in source


def meaning(source: str) -> str:
    """Return text that two plug-ins share if they differ only in what cannot affect training.

    That is their comments, docstrings, layout and `NOT_IN_TRAINING`, and where they import a moved
    module from.
    """
    files = dependencies.files_of(source)
    parts = {name: file.get("sha256") or _code(file["text"]) for name, file in files.items()}
    return repr([_code(source), sorted(parts.items())])


def _code(source: str) -> str:
    tree = ast.parse(MOVED_IMPORT.sub(todays_import, source))
    read = {node.attr for node in ast.walk(tree) if isinstance(node, ast.Attribute)}
    names = (node for node in ast.walk(tree) if isinstance(node, ast.Name))
    read |= {node.id for node in names if isinstance(node.ctx, ast.Load)}
    for scope in ast.walk(tree):
        if isinstance(scope, ast.Module | ast.ClassDef | ast.FunctionDef):
            scope.body = [node for node in scope.body if _matters(node, NOT_IN_TRAINING - read)]
    return ast.dump(tree)


def _matters(node: ast.stmt, ignored: set[str]) -> bool:
    match node:
        case ast.Pass() | ast.Expr(value=ast.Constant()):
            return False
        case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
            return name not in ignored
    return True

"""Reading what a Python file declares, without running it."""

import ast
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

#: A class, and the dotted name of the built-in file that holds it; "" for a plug-in's.
Class = tuple[ast.ClassDef, str]


@cache
def files(folder: str) -> dict[str, ast.Module]:
    """Parse the files in a folder of the package. Return them by name, in alphabetical order."""
    paths = sorted((Path(__file__).parents[1] / folder).glob("*.py"))
    return {path.stem: ast.parse(path.read_bytes(), path) for path in paths}


def functions(scope: ast.Module | ast.ClassDef) -> dict[str, ast.FunctionDef]:
    """Return the functions that a file or a class defines, by name."""
    return {node.name: node for node in scope.body if isinstance(node, ast.FunctionDef)}


def assignments(scope: ast.Module | ast.ClassDef) -> dict[str, ast.expr]:
    """Return what a file or a class assigns, by name."""
    return {
        ast.unparse(target): node.value
        for node in scope.body
        if isinstance(node, ast.Assign | ast.AnnAssign) and node.value
        for target in (node.targets if isinstance(node, ast.Assign) else [node.target])
    }


def defaults(function: ast.FunctionDef) -> dict[str, Any]:
    """Return the defaults of a function's parameters, where they are literals."""
    own = function.args
    pairs = [*zip((own.posonlyargs + own.args)[::-1], own.defaults[::-1], strict=False)][::-1]
    pairs += [(a, b) for a, b in zip(own.kwonlyargs, own.kw_defaults, strict=True) if b]
    return literals({parameter.arg: value for parameter, value in pairs})


def literals(expressions: Mapping[str, ast.expr]) -> dict[str, Any]:
    """Return the values of those expressions that are literals."""
    found = {}
    for name, expression in expressions.items():
        with suppress(ValueError, TypeError):
            found[name] = ast.literal_eval(expression)
    return found


def lineage(tree: ast.Module, module: str) -> list[Class]:
    """Return a file's method and then its base classes, as far as the file or `methods/` has them.

    The method is the last class that descends from `Method`, or failing that the last class.
    """
    lines = [[*_ancestry(node, tree, module)] for node in tree.body if type(node) is ast.ClassDef]
    known = [line for line in lines if any(node.name == "Method" for node, _ in line)]
    # As in Python, a base that several classes share comes after all of them.
    return [*dict.fromkeys((known or lines)[-1][::-1])][::-1]


def constructor(line: list[Class]) -> ast.FunctionDef | None:
    """Return the `__init__` that a lineage ends up with, unless a class unseen might define it."""
    seen = {node.name for node, _ in line}
    for node, _ in line:
        if init := functions(node).get("__init__"):
            return init
        if node.decorator_list or {ast.unparse(x).rpartition(".")[2] for x in node.bases} - seen:
            break
    return None


def _ancestry(node: ast.ClassDef, tree: ast.Module, module: str) -> Iterator[Class]:
    yield node, module
    aliases = {each.asname: each.name for each in ast.walk(tree) if isinstance(each, ast.alias)}
    aliases |= {
        key: ast.unparse(each).rpartition(".")[2] for key, each in assignments(tree).items()
    }
    built_in = [(each, f"metamargin.methods.{name}") for name, each in files("methods").items()]
    for base in (ast.unparse(each).rpartition(".")[2] for each in node.bases):
        found = (
            _ancestry(each, file, where)
            for file, where in [(tree, module), *built_in]
            for each in file.body
            if isinstance(each, ast.ClassDef) and each.name == aliases.get(base, base)
            if file is not tree or each.lineno < node.lineno
        )
        yield from next(found, ())

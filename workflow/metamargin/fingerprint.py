"""Hashes of the code that trains a run, and of the code that scores it.

Each covers the definitions that the run's method, loss and backbone reach, and those of the loop or
of scoring. Comments, docstrings, annotations and messages play no part. A change to the first is
only reported, and a change to the second has the model evaluated again.
"""

import ast
from collections.abc import Iterator, Mapping
from functools import cache

from metamargin.catalogue import method_info
from metamargin.run import Run
from metamargin.runtime.project import PACKAGE
from metamargin.storage.naming import digest

#: The modules and packages whose code can change a model. Scoring chooses the checkpoint.
NUMERICAL = tuple(
    f"metamargin.{name}"
    for name in (
        *(
            "methods",
            "backbones",
            "losses",
            "kernels",
            "models.building",
            "models.heads",
            "models.saved",
            "models.guards",
            "models.state_dicts",
        ),
        *("evaluation.scoring", "evaluation.features", "evaluation.opening", "evaluation.job"),
        *("data.episodes", "data.loader", "data.transforms"),
        *("training.graphs", "training.loop", "training.samplers", "training.update"),
        *("training.own_transform", "training.schedules", "models.seeding", "models.weights"),
    )
)
#: The kernels that define a result, where the others only compute it faster.
PLAIN_KERNELS = ("metamargin.kernels.plain_blocks", "metamargin.kernels.plain_images")
SOLVER = "metamargin.kernels.svm"
#: A dotted module and a top-level name in it.
Name = tuple[str, str]


def training_fingerprint(run: Run) -> str:
    """Return the hash of today's code for this run. A plug-in's own text is in the run's name."""
    modules = (run.info.module, run.backbone_info.module)
    return _fingerprint(modules, run.loss, ("metamargin.training.loop", "Trainer"), routes=True)


def scoring_fingerprint(run: Run, head: Mapping[str, str] | None) -> str:
    """Return the hash of today's code for scoring a run's model, by itself or by a `head`.

    The kernels' routes are left out, since tests hold each to the plain computation.
    """
    scorer = method_info(head["name"], head.get("plugin")) if head else run.info
    modules = (run.info.module, run.backbone_info.module, scorer.module, *PLAIN_KERNELS)
    return _fingerprint(modules, run.loss, ("metamargin.evaluation.job", "evaluate"), routes=False)


def embedding_fingerprint(run: Run) -> str:
    """Return the hash of today's code from a stored image to its features by a run's backbone."""
    inputs = ("metamargin.data.loader", "metamargin.data.transforms", *PLAIN_KERNELS)
    modules = (run.backbone_info.module, "metamargin.methods.base", *inputs)
    return _fingerprint(modules, "", ("metamargin.evaluation.scoring", "embed_all"), routes=False)


@cache
def _fingerprint(modules: tuple[str, ...], loss: str, start: Name, *, routes: bool) -> str:
    left = [(module, name) for module in modules for name in _top_level(module)]
    left += [("metamargin.losses", loss), start]
    left += [("metamargin.kernels.triton", "PRIMITIVES")]  # which is imported only when taken
    found: dict[Name, list[str]] = {}
    while left:
        module, name = key = left.pop()
        is_route = module.startswith("metamargin.kernels") and module not in (
            *PLAIN_KERNELS,
            SOLVER,
        )
        if key in found or not module.startswith(NUMERICAL) or (is_route and not routes):
            continue
        found[key], references = _definition(module, name)
        left += references
    sources = [path.read_text("utf-8") for path in sorted(PACKAGE.glob("kernels/c/*")) if routes]
    return digest(python=sorted(filter(None, found.values())), c=sources)


@cache
def _definition(module: str, name: str) -> tuple[list[str], list[Name]]:
    """Return a definition's nodes as text, and the names that it refers to."""
    definition = _top_level(module).get(name)
    if isinstance(definition, tuple):
        return [], [definition]
    nodes = list(_significant(definition)) if definition else []
    return [*map(_text, nodes)], [*filter(None, (_reference(node, module) for node in nodes))]


@cache
def _top_level(module: str) -> dict[str, ast.stmt | Name]:
    """Return each name's definition in a module, or where it is imported from."""
    path = PACKAGE.parent.joinpath(*module.split("."))
    path = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
    names: dict[str, ast.stmt | Name] = {}
    for node in ast.parse(path.read_bytes()).body if path.exists() else []:
        if isinstance(node, ast.ImportFrom):
            names |= {x.asname or x.name: (node.module or "", x.name) for x in node.names}
        elif isinstance(node, ast.FunctionDef | ast.ClassDef):
            names[node.name] = node
        elif isinstance(node, ast.Assign | ast.AnnAssign) and not _is_inert(node):
            targets = (x for x in ast.walk(node) if isinstance(getattr(x, "ctx", None), ast.Store))
            names |= {x.id: node for x in targets if isinstance(x, ast.Name)}
    return names


def _reference(node: ast.AST, module: str) -> Name | None:
    """Return what `name` or `imported_module.name` refers to."""
    if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
        origin = _top_level(module).get(node.value.id)
        return (".".join(origin), node.attr) if isinstance(origin, tuple) else None
    return (module, node.id) if isinstance(node, ast.Name) else None


def _significant(node: ast.AST) -> Iterator[ast.AST]:
    """Yield a node and those below it, without the annotations and whatever is inert."""
    if not _is_inert(node):
        yield node
        hints = getattr(node, "annotation", None), getattr(node, "returns", None)
        for child in ast.iter_child_nodes(node):
            yield from () if child in hints else _significant(child)


def _is_inert(node: ast.AST) -> bool:
    """Say whether a node cannot change a number: a docstring, a message, a title or a cost."""
    match node:
        case ast.Expr(ast.Constant() | ast.Call(ast.Attribute(ast.Name("log" | "logger")))):
            return True
        case ast.Assign([ast.Name("title" | "cost")]) | ast.Raise() | ast.JoinedStr():
            return True
    return False


def _text(node: ast.AST) -> str:
    """Describe one node alike in every version of Python, which `ast.dump` does not."""
    values = [value for _, value in ast.iter_fields(node) if value is not None and value != []]
    children = [sum(not _is_inert(x) for x in value) for value in values if isinstance(value, list)]
    plain = [value for value in values if not isinstance(value, ast.AST | list)]
    return f"{type(node).__name__}{plain}{children}"

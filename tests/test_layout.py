"""The package's import rules, as docs/architecture.md gives them."""

import ast
import re

import pytest

from metamargin.catalogue import METHODS
from metamargin.datasets import BENCHMARKS
from metamargin.runtime.project import PACKAGE
from tests.pages import section

TREES = {
    path.relative_to(PACKAGE).as_posix(): ast.parse(path.read_bytes())
    for path in sorted(PACKAGE.rglob("*.py"))
    if not (path.parent == PACKAGE and path.name.startswith("__"))
}
LAYERS = re.findall(r"^\| `([\w/.]+)` \|", section("docs/architecture.md", "The package"), re.M)


def layer_of(path):
    """The most specific of the layers that hold a file or a package."""
    return max(
        (layer for layer in LAYERS if f"{path}/".startswith(layer.removesuffix(".py"))), key=len
    )


def imports(tree):
    """Each name that a file imports from the package, as a path."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for name in (prefix + alias.name for alias in node.names):
                if re.match(r"metamargin\.(?!__version__|load$)", name):
                    yield name.removeprefix("metamargin.").replace(".", "/")
    yield from dynamic_imports(tree)


def dynamic_imports(tree):
    """The modules that strings name: as "module:function" anywhere, and by themselves in a file
    that imports by name. A name that is put together counts as its fixed start."""
    by_name = re.search(r"\b(import_module|resolve_name|__import__)\(", ast.unparse(tree))
    for node in ast.walk(tree):
        text = node.value if isinstance(node, ast.Constant) else None
        found = isinstance(text, str) and re.fullmatch(r"(\w+\.[\w.]+)(:\w*)?", text)
        if found and (by_name or found[2]):
            path = found[1].removeprefix("metamargin.").strip(".").replace(".", "/")
            if f"{path}.py" in TREES or f"{path}/__init__.py" in TREES:
                yield path


@pytest.mark.parametrize(
    "code",
    [
        "from metamargin.cli import view",
        "import_module('metamargin.cli.view')",
        "NAMES = ['cli.view']; [import_module(f'metamargin.{name}') for name in NAMES]",
        "importlib.import_module(f'metamargin.cli.{name}')",
        "lazy('cli.view:run_with_view')",
    ],
)
def test_an_import_is_seen_however_it_is_written(code):
    assert [*map(layer_of, imports(ast.parse(code)))] == ["cli/"]


def test_a_layer_imports_only_from_those_above_it_in_the_table():
    wrong = [
        f"{path} imports {name}"
        for path, tree in TREES.items()
        for name in imports(tree)
        if LAYERS.index(layer_of(name)) > LAYERS.index(layer_of(path))
    ]
    assert wrong == []


@pytest.mark.parametrize("home", ["papers/", "datasets/", "methods/"])
def test_nothing_general_imports_one_paper_benchmark_or_method(home):
    papers = [path.parent.name for path in PACKAGE.glob("papers/*/paper.py")]
    members = {"papers/": papers, "datasets/": BENCHMARKS, "methods/": METHODS}
    outside = {path: tree for path, tree in TREES.items() if not path.startswith(home)}
    pattern = rf"{home}({'|'.join(members[home])})\b"
    assert [path for path in outside for x in imports(outside[path]) if re.match(pattern, x)] == []


def test_nothing_general_names_a_paper_a_benchmark_or_a_method():
    # "baseline" is also a key of `compare`, and what other methods' files say that they start from.
    # "ridge" is also a kind of classifier in the theory.
    names = {*METHODS, *BENCHMARKS, "guan", "guan2020", "hao2019"} - {"baseline", "ridge"}
    found = [
        f"{path}:{node.lineno} names {node.value}"
        for path, tree in TREES.items()
        for node in ast.walk(tree)
        if isinstance(node, ast.Constant) and node.value in names
        if not path.startswith(("papers/", "datasets/", f"methods/{node.value}."))
        if path != "planning/study_v1.py"  # it knows what earlier releases' methods declared
        if (path, node.value) != ("planning/config.py", "saml")  # the built-in study of that name
    ]
    assert found == []


def test_every_public_class_and_function_has_a_docstring():
    found = [
        f"{path}: {node.name}"
        for path, tree in TREES.items()
        for node in tree.body
        if isinstance(node, ast.ClassDef | ast.FunctionDef) and not node.name.startswith("_")
        if not ast.get_docstring(node)
    ]
    assert found == []

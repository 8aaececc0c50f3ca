"""What each method, loss and backbone declares about itself, built in or a plug-in.

It is read from the source, so that planning neither imports torch nor runs a plug-in.
"""

import ast
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

from metamargin.catalogue import declarations
from metamargin.catalogue.declarations import assignments, files, functions, literals
from metamargin.errors import UserError

#: Conv-4 stands for each method's own four convolutions.
CONV4 = "conv4"
#: What the name of a pretrained backbone starts with.
TIMM = "timm/"


@dataclass(frozen=True)
class MethodInfo:
    """A method's declarations: the literal attributes of its class that have these names."""

    title: str
    #: Trains as an ordinary classifier, once for all shots, with its budget in epochs.
    pretrains: bool = False
    #: Episodes whose losses are summed into one update. The budget counts updates.
    episodes_per_update: int = 1
    #: Whether the transfer bounds cover it. The tables give the others a dagger.
    within_theory: bool = False
    smallest_image: int = 16
    #: Whether it has an output for each class, so that it tests at the way that it trained at.
    fixed_way: bool = False
    #: Whether it takes gradient steps on the support, by the run's loss.
    adapts: bool = False
    #: Whether it matches regions, which the report then draws.
    aligns: bool = False
    #: Whether it has no weights but the backbone's.
    backbone_only: bool = False
    #: The values that each option allows, as a JSON Schema.
    options: dict[str, Any] = field(default_factory=dict)
    #: Options that play no part in training, so that changing one retrains nothing.
    evaluation_options: tuple[str, ...] = ()
    #: Options that show in a run's name.
    named_options: tuple[str, ...] = ()
    #: Options that are hashed even at their defaults. Adding one here renames every run.
    hashed_options: tuple[str, ...] = ()
    #: What it takes beyond a pass through the backbone, in the terms of `planning/cost.py`.
    cost: dict[str, Any] = field(default_factory=dict)
    # The rest is found, and not declared.
    #: The defaults that `__init__` gives to `options`.
    defaults: dict[str, Any] = field(default_factory=dict)
    #: The built-in file that defines it or, for a plug-in, its nearest base class.
    module: str = "metamargin.methods.base"

    @property
    def budget_key(self) -> str:
        """The study key that holds its budget."""
        return "pretrain_epochs" if self.pretrains else "train_episodes"

    def identifying(self, options: Mapping[str, Any]) -> dict[str, Any]:
        """Return the options that identify a run: the hashed ones, and those off their defaults."""
        silent = [item for item in self.defaults.items() if item[0] not in self.hashed_options]
        return dict(item for item in {**self.defaults, **options}.items() if item not in silent)


#: What a subclass takes from its bases. The rest names one class, or is a claim about it alone.
INHERITED = {"pretrains", "episodes_per_update", "smallest_image", "fixed_way", "adapts", "aligns"}
INHERITED |= {"evaluation_options", "cost"}


@dataclass(frozen=True)
class LossInfo:
    """A loss's title, and whether its function takes `rho`."""

    title: str
    has_rho: bool


@dataclass(frozen=True)
class BackboneInfo:
    """The dotted name of a backbone's file, and the `cost` that the file assigns, if any."""

    module: str
    cost: dict[str, Any] = field(default_factory=dict)


def name_of(method: str, variant: str | None) -> str:
    """Return the name of a row of the tables: "method" or "method/variant"."""
    return f"{method}/{variant}" if variant else method


def parts_of(name: str) -> tuple[str, str | None]:
    """Split a row's name into its method and its variant."""
    method, _, variant = name.partition("/")
    return method, variant or None


@cache
def method_info(row: str, source: str | None) -> MethodInfo:
    """Describe a "method" or "method/variant". `source` is the text of its plug-in, if any."""
    name, variant = parts_of(row)
    info = _method(name, ast.parse(source), "") if source else METHODS[name]
    if source and "metamargin.models" in source:
        # Release 0.1 trained such a plug-in an episode at a time, under the same run names.
        own = assignments(declarations.lineage(ast.parse(source), "")[0][0])
        info = info if "episodes_per_update" in own else replace(info, episodes_per_update=1)
    return replace(info, title=f"{info.title} ({variant})") if variant else info


@cache
def loss_info(name: str, source: str | None) -> LossInfo:
    """Describe a loss. `source` is the text of its plug-in, if any."""
    return _loss(name, functions(ast.parse(source))["loss"]) if source else LOSSES[name]


@cache
def backbone_info(name: str, source: str | None) -> BackboneInfo:
    """Describe a backbone. `source` is the text of its plug-in, if any."""
    if source:
        return _backbone("metamargin.backbones", ast.parse(source))
    if name.startswith(TIMM):
        return _backbone("metamargin.backbones.pretrained", files("backbones")["pretrained"])
    return BACKBONES[name]


def _method(name: str, tree: ast.Module, module: str) -> MethodInfo:
    (own, _), *bases = lineage = declarations.lineage(tree, module)
    written: dict[str, ast.expr] = {}
    for base, _ in reversed(bases):
        written |= {key: value for key, value in assignments(base).items() if key in INHERITED}
    written |= assignments(own)
    values, fields = literals(written), vars(MethodInfo(name))
    for key in written.keys() & fields.keys() - {"defaults", "module"}:
        value, kind = values.get(key), type(fields[key])
        if type(value) is kind and (kind is not int or value > 0):  # type: ignore[operator]
            fields[key] = value
        elif key not in ("title", "options", "cost"):  # words that a class may use for its own ends
            raise UserError(f"`{key}` must be written as a literal, such as {fields[key]!r}.")
    fields["options"] = {key: each for key, each in fields["options"].items() if type(each) is dict}
    given = declarations.defaults(init) if (init := functions(own).get("__init__")) else {}
    fields["defaults"] = {key: given[key] for key in given if key in fields["options"]}
    fields["module"] = next((where for _, where in lineage if where), fields["module"])
    return MethodInfo(**fields)


def _loss(name: str, function: ast.FunctionDef) -> LossInfo:
    parameters = [each.arg for each in function.args.args + function.args.kwonlyargs]
    return LossInfo(_title(function) or name, "rho" in parameters)


def _title(function: ast.FunctionDef) -> str | None:
    for each in function.decorator_list:
        if isinstance(each, ast.Call) and ast.unparse(each.func).endswith("titled") and each.args:
            return literals({"title": each.args[0]}).get("title")
    return None


def _backbone(module: str, tree: ast.Module) -> BackboneInfo:
    cost = literals(assignments(tree)).get("cost")
    return BackboneInfo(module, cost if isinstance(cost, dict) else {})


#: Every file in `methods/` but the base class's, and those that start with an underscore.
METHODS = {
    name: _method(name, tree, f"metamargin.methods.{name}")
    for name, tree in files("methods").items()
    if name != "base" and not name.startswith("_")
}
#: Every function in `losses.py` that has a title.
LOSSES = {
    name: _loss(name, each)
    for name, each in functions(files(".")["losses"]).items()
    if _title(each)
}
#: Every file in `backbones/` that has a function `backbone`.
BACKBONES = {
    name: _backbone(f"metamargin.backbones.{name}", tree)
    for name, tree in files("backbones").items()
    if "backbone" in functions(tree)
}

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
from metamargin.catalogue.parameters import Parameters

#: Conv-4 stands for each method's own four convolutions.
CONV4 = "conv4"
#: What the name of a pretrained backbone starts with: one of timm's, or of transformers'.
TIMM, HF = PRETRAINED = ("timm/", "hf/")
#: What a loss gets besides the scores and labels, if it has a parameter of that name.
LOSS_INPUTS = ("features", "support", "support_labels")
#: The same, for the constructor of a loss that is a module.
LOSS_SIZES = ("width", "classes")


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
    #: Whether those steps change the backbone.
    adapts_backbone: bool = False
    #: Whether it matches regions, which the report then draws.
    aligns: bool = False
    #: Whether it has no weights but the backbone's.
    backbone_only: bool = False
    #: Whether it is never trained, and scores the features of another method's run.
    head_only: bool = False
    #: Whether it reads the classes' text features, and whether it needs nothing else.
    uses_text: bool = False
    names_only: bool = False
    #: If set, `predict` gives it to a pretrained backbone with these options, by default.
    default_head: dict[str, Any] = field(default_factory=dict)
    #: The built-in method whose run it starts from, or scores, unless `init_from` says otherwise.
    starts_from: str = ""
    #: Whether its pre-training keeps the weights that do best on validation episodes.
    validates: bool = False
    #: Whether a query's scores depend on the other queries.
    transductive: bool = False
    #: Whether it takes every class to have as many queries as any other.
    assumes_balance: bool = False
    #: The version of metamargin that last corrected its training. Tables mark earlier runs.
    corrected_in: str = ""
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
    #: What `__init__` takes after `setup`.
    parameters: Parameters = field(default_factory=Parameters)
    #: The built-in file that defines it or, for a plug-in, its nearest base class.
    module: str = "metamargin.methods.base"
    #: The declarations that are no literals of the right type. Planning refuses those.
    unreadable: tuple[str, ...] = ()

    @property
    def budget_key(self) -> str:
        """The study key that holds its budget."""
        return "pretrain_epochs" if self.pretrains else "train_episodes"

    def identifying(self, options: Mapping[str, Any]) -> dict[str, Any]:
        """Return the options that identify a run: the hashed ones, and those off their defaults."""
        silent = [item for item in self.defaults.items() if item[0] not in self.hashed_options]
        return dict(item for item in {**self.defaults, **options}.items() if item not in silent)


#: The fields that the catalogue works out, and that a class cannot declare.
FOUND = {"defaults", "parameters", "module", "unreadable"}
#: What a subclass takes from its bases. It does not take their title or options, nor
#: `within_theory` or `backbone_only`, which its own code may make untrue.
INHERITED = {"pretrains", "episodes_per_update", "smallest_image", "fixed_way", "adapts", "aligns"}
INHERITED |= {"evaluation_options", "cost", "adapts_backbone", "transductive", "assumes_balance"}
INHERITED |= {"head_only", "starts_from", "validates", "corrected_in", "uses_text"}


@dataclass(frozen=True)
class LossInfo:
    """A loss's title, and what its function or class takes."""

    title: str
    has_rho: bool
    #: Its options.
    parameters: Parameters = field(default_factory=Parameters)
    #: Those of `LOSS_INPUTS` that it takes.
    inputs: tuple[str, ...] = ()
    #: The name of its class, if it is a module and not a function.
    class_name: str | None = None

    @property
    def only_trains(self) -> bool:
        """Whether it needs more than scores, so that no head can be fitted by it."""
        return bool(self.inputs or self.class_name)


@dataclass(frozen=True)
class BackboneInfo:
    """The dotted name of a backbone's file, and the `cost` and title that it gives, if any."""

    module: str
    cost: dict[str, Any] = field(default_factory=dict)
    title: str | None = None
    #: Its options.
    parameters: Parameters = field(default_factory=Parameters)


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
    return replace(info, title=f"{info.title} ({variant})") if variant else info


@cache
def loss_info(name: str, source: str | None) -> LossInfo:
    """Describe a loss. `source` is the text of its plug-in, if any."""
    if not source:
        return LOSSES[name]
    tree = ast.parse(source)
    definition = loss_in(tree)
    assert definition
    return _loss(_title(tree) or name, definition)


def loss_in(tree: ast.Module) -> ast.FunctionDef | ast.ClassDef | None:
    """Return a plug-in's function `loss`, or else its last class that has a `forward`."""
    modules = [x for x in tree.body if isinstance(x, ast.ClassDef) and "forward" in functions(x)]
    return functions(tree).get("loss") or (modules[-1] if modules else None)


@cache
def backbone_info(name: str, source: str | None) -> BackboneInfo:
    """Describe a backbone. `source` is the text of its plug-in, if any."""
    if source:
        return _backbone("metamargin.backbones", ast.parse(source))
    if name.startswith(PRETRAINED):
        return _backbone("metamargin.backbones.pretrained", files("backbones")["pretrained"])
    return BACKBONES[name]


def _method(name: str, tree: ast.Module, module: str) -> MethodInfo:
    (own, _), *bases = lineage = declarations.lineage(tree, module)
    written: dict[str, ast.expr] = {}
    for base, _ in reversed(bases):
        written |= {key: value for key, value in assignments(base).items() if key in INHERITED}
    written |= assignments(own)
    values, fields = literals(written), vars(MethodInfo(name))
    for key in sorted(written.keys() & fields.keys() - FOUND):
        if _fits(key, values.get(key), fields[key]):
            fields[key] = values[key]
        else:
            fields["unreadable"] += (key,)
    given = declarations.defaults(init) if (init := functions(own).get("__init__")) else {}
    fields["defaults"] = {key: given[key] for key in given if key in fields["options"]}
    if init := declarations.constructor(lineage):
        fields["parameters"] = Parameters.of(init, skip=2)
    fields["module"] = next((where for _, where in lineage if where), fields["module"])
    if fields["head_only"]:
        fields |= {"backbone_only": True, "evaluation_options": fields["parameters"].names}
    return MethodInfo(**fields)


def _fits(key: str, value: Any, default: Any) -> bool:
    if type(value) is not type(default):
        return False
    if key == "options":
        return all(type(schema) is dict for schema in value.values())
    return type(value) is not int or value > 0


def _loss(name: str, definition: ast.FunctionDef | ast.ClassDef) -> LossInfo:
    title, class_name = _title(definition) or name, None
    if isinstance(definition, ast.FunctionDef):
        taken = every = Parameters.of(definition, skip=2).names
        options = Parameters.of(definition, skip=2, supplied=("rho", *LOSS_INPUTS))
    else:
        class_name, own = definition.name, functions(definition)
        taken, every, options = Parameters.of(own["forward"], skip=3).names, (), Parameters()
        if init := own.get("__init__"):
            every = Parameters.of(init, skip=1).names
            options = Parameters.of(init, skip=1, supplied=("rho", *LOSS_SIZES))
    inputs = tuple(given for given in LOSS_INPUTS if given in taken)
    return LossInfo(title, "rho" in every, options, inputs, class_name)


def _title(scope: ast.Module | ast.ClassDef | ast.FunctionDef) -> str | None:
    """Return what `@titled` gives a definition, or what a file or a class assigns to `title`."""
    written = {} if isinstance(scope, ast.FunctionDef) else assignments(scope)
    for decorator in getattr(scope, "decorator_list", []):
        if (
            isinstance(decorator, ast.Call)
            and ast.unparse(decorator.func).endswith("titled")
            and decorator.args
        ):
            written["title"] = decorator.args[0]
    title = literals(written).get("title")
    return title if isinstance(title, str) else None


def _backbone(module: str, tree: ast.Module) -> BackboneInfo:
    cost = literals(assignments(tree)).get("cost")
    info = BackboneInfo(module, cost if isinstance(cost, dict) else {}, _title(tree))
    if function := functions(tree).get("backbone"):
        title, parameters = _title(function) or info.title, Parameters.of(function, skip=0)
        return replace(info, title=title, parameters=parameters)
    return info


#: Every file in `methods/` but the base class's, and those that start with an underscore.
METHODS = {
    name: _method(name, tree, f"metamargin.methods.{name}")
    for name, tree in files("methods").items()
    if name != "base" and not name.startswith("_")
}
#: Those that can be trained.
TRAINED = {name: info for name, info in METHODS.items() if not info.head_only}
#: Every function in `losses.py` that has a title.
LOSSES = {
    name: _loss(name, function)
    for name, function in functions(files(".")["losses"]).items()
    if _title(function)
}
#: Every file in `backbones/` that has a function `backbone`.
BACKBONES = {
    name: _backbone(f"metamargin.backbones.{name}", tree)
    for name, tree in files("backbones").items()
    if "backbone" in functions(tree)
}

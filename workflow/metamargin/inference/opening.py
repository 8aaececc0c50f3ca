"""From a file of weights to a method that can score: its own, or another on its backbone."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from torch import Tensor, nn

from metamargin.backbones import pretrained
from metamargin.backbones.texts import text_half
from metamargin.catalogue import BACKBONES, CONV4, METHODS, PRETRAINED, MethodInfo, method_info
from metamargin.data.decode import Levels
from metamargin.data.layout import FOLDERS
from metamargin.errors import UserError, suggest
from metamargin.losses import cross_entropy
from metamargin.methods.base import Method, Setup
from metamargin.models import classes, guards, head_file, heads, plugins, saved, weights
from metamargin.planning import schema
from metamargin.run import Run
from metamargin.storage.integrity import record_in

#: A built-in method's name, or a subclass of Method.
MethodSpec = str | type[Method]
#: What weights from elsewhere are taken to have been trained on, unless the user says otherwise.
USUAL_IMAGE_SIZE = 84
#: The method that a pretrained backbone gets. docs/predict.md has the comparison that chose it.
DEFAULT_HEAD = next(name for name, info in METHODS.items() if info.default_head)
#: The method that labels images by their classes' names alone.
NAMES_HEAD = next(name for name, info in METHODS.items() if info.names_only)
#: Enough for the shorter side of a photograph to lose no detail that the network could see.
PRETRAINED_STORE_SIDE = 448
#: The least and the most that each count may be.
LIMITS = {
    "image_size": (16, 1024),
    "way": (2, 1000),
    "shot": (1, 1000),
    "query": (1, 1000),
    "episodes": (2, 100_000),
    "seeds": (1, 1000),
}


class Opened(NamedTuple):
    """A method with its weights, and what it takes to give it images."""

    method: Method
    info: MethodInfo
    #: The run that trained the weights. For weights from elsewhere, only the images' treatment.
    run: Run
    #: The side at which its images were stored.
    store_side: int
    #: The classes that its training told apart at once.
    outputs: int
    #: The values that were black and white in its images, if those had more than 8 bits.
    levels: Levels | None = None
    #: The names of the classes that it was trained or validated on, where its file has them.
    classes: Sequence[str] = ()
    #: The options that its method was given, beyond those of the run.
    options: Mapping[str, Any] | None = None
    #: If its method scores another's features: its "name" and any "plugin", and that other.
    head: dict[str, str] | None = None
    under_head: Method | None = None
    #: Whether a class given in Python is part of it, so that no file can build it again.
    from_class: bool = False
    #: Those in which its study read the class names, if it read any.
    prompts: Sequence[str] = ()

    def check_names(self, prompts: Sequence[str]) -> None:
        """Refuse a method that needs names and cannot read them, or prompts that none reads."""
        if self.method.uses_text:
            text_half(self.run.backbone)
        elif prompts:
            raise UserError(f"prompts: {self.info.title} reads no class names. Give none.")


def open_model(
    path: Path,
    method: MethodSpec | None = None,
    options: Mapping[str, Any] | None = None,
    *,
    backbone: str | None = None,
    image_size: int | None = None,
    trust_code: bool = False,
) -> Opened:
    """Open a model of ours, with its own method or another's head, or a model from elsewhere.

    That is a weights file, or a folder that holds a model of timm's or transformers'.
    """
    if path.is_dir():
        name = pretrained.name_of_folder(path)
        if backbone is not None or image_size is not None:
            raise UserError(f"{path} records its own backbone and image size, so give neither.")
        return open_pretrained(name, method, options)
    if not path.is_file():
        raise UserError(
            f"There is no file {path}. summary.csv names each run's `model`, and a pretrained "
            "backbone is written timm/NAME or hf/NAME."
        )
    options = dict(options or {})
    if record_in(path, "head"):
        stored = head_file.load(path)
        if method in (None, stored.head["name"]):
            model = open_model(stored.model, trust_code=trust_code)
            options = stored.options | options
            model = with_head(model, stored.head, options, stored.centre, trust_code=trust_code)
        else:
            how: dict[str, Any] = {"backbone": backbone, "image_size": image_size}
            model = open_model(stored.model, method, options, trust_code=trust_code, **how)
        return model._replace(
            run=replace(model.run, test_crop=stored.test_crop), prompts=stored.prompts
        )
    if not (record := saved.record_of(path)):
        if backbone and backbone.startswith(PRETRAINED):
            return _foreign_on_hub_network(path, method, options, backbone, image_size)
        if method is None:
            raise UserError(
                f"{path} is damaged, or is not a model file. summary.csv names each run's `model`. "
                "To evaluate weights from elsewhere, name their method."
            )
        size = USUAL_IMAGE_SIZE if image_size is None else image_size
        return _foreign(path, method, options, backbone or CONV4, size)
    if backbone is not None or image_size is not None:
        raise UserError(f"{path} records its own backbone and image size, so give neither.")
    run = Run(**record["run"])
    sizes = record["store_side"], record["outputs"], record.get("levels"), record.get("classes", ())
    given, from_class = None, isinstance(method, type) or bool(classes.stood_for(run.plugins))
    if isinstance(method, type) and classes.name_of(method) == classes.stood_for(run.plugins):
        given = method
    if given or method in (None, run.method):
        if fixed := sorted(options.keys() - {*run.info.evaluation_options}):
            free = ", ".join(run.info.evaluation_options) or "none"
            raise UserError(
                f"options.{fixed[0]}: it is not among the options of {run.info.title} that can "
                f"change after training ({free})."
            )
        check_options(run.info, options)
        own, _ = saved.load(path, given, trust_code=trust_code, **options)
        return Opened(own, run.info, run, *sizes)._replace(options=options, from_class=from_class)
    assert method is not None
    kind, info = find_method(method)
    if not info.backbone_only:
        raise UserError(
            f"{info.title} has weights of its own, which {path} does not hold. {_heads()}"
        )
    trained, _ = saved.load(path, trust_code=trust_code)
    check_options(info, options)
    classes.check_takes(kind, options)
    opened = Opened(heads.on_backbone(kind, options, trained, run), info, run, *sizes)
    head = {"name": method} if isinstance(method, str) else None
    return opened._replace(options=options, head=head, under_head=trained, from_class=from_class)


def with_head(
    model: Opened,
    head: dict[str, str],
    options: dict[str, Any],
    centre: Tensor | None,
    *,
    trust_code: bool,
) -> Opened:
    """Give a model a stored head, which has a method's "name" and perhaps a "plugin"'s text."""
    plugin = head.get("plugin")
    if plugin and not (trust_code or plugins.is_trusted(plugin)):
        raise UserError(
            "This head holds a plug-in's Python code. If you trust where it came from, pass "
            "--trust-code, or trust_code=True in Python."
        )
    info = method_info(head["name"], plugin)
    check_options(info, options)
    method = heads.on_backbone(heads.class_of(model.run, **head), options, model.method, model.run)
    if centre is not None:
        del method.centre  # as a buffer, it moves to the device with the weights
        method.register_buffer("centre", centre, persistent=False)
    opened = model._replace(method=method, info=info, options=options)
    return opened._replace(head=head, under_head=model.method)


def open_pretrained(
    name: str, method: MethodSpec | None = None, options: Mapping[str, Any] | None = None
) -> Opened:
    """Open "timm/NAME" or "hf/NAME" with a head that needs no training."""
    _, info = find_method(method or DEFAULT_HEAD)
    if not info.backbone_only:
        raise UserError(f"{info.title} has weights of its own, which {name} lacks. {_heads()}")
    backbone = pretrained.with_weights(name)
    return _on_hub_network(name, pretrained.input_size(name), backbone, method, options)


def build(
    method: MethodSpec,
    *,
    backbone: str | nn.Module = CONV4,
    image_size: int = USUAL_IMAGE_SIZE,
    way: int = 5,
    seed: int = 0,
    options: Mapping[str, Any] | None = None,
) -> Method:
    """Return a method as an untrained `torch.nn.Module`, whose weights depend on `seed` alone."""
    kind, info = find_method(method)
    kind = kind if isinstance(method, str) else method  # the caller's own loop needs no guard
    check_counts(image_size=image_size, way=way)
    if not isinstance(backbone, nn.Module) and backbone not in list(BACKBONES):
        raise UserError(f"backbone: {backbone!r} is not known. {suggest(backbone, BACKBONES)}")
    if backbone == CONV4 and image_size < info.smallest_image:
        raise UserError(f"image_size: {info.title} needs at least {info.smallest_image} pixels.")

    def make(maps: bool) -> nn.Module:
        if isinstance(backbone, nn.Module):
            return backbone
        return import_module(BACKBONES[backbone].module).backbone()

    setup = Setup(image_size, way, cross_entropy, backbone=None if backbone == CONV4 else make)
    return _construct(kind, info, setup, options, seed)


def find_method(method: MethodSpec) -> tuple[type[Method], MethodInfo]:
    """Return a method's class, which is guarded if it is a user's, and what it declares."""
    if not isinstance(method, str):
        info = method_info(classes.name_of(method), classes.stand_in(method))
        return guards.guarded(method, f"the method {method.__name__}", info), info
    if method not in METHODS:
        raise UserError(f"method: '{method}' is not known. {suggest(method, METHODS)}")
    return plugins.method_in(import_module(METHODS[method].module)), METHODS[method]


def check_counts(**counts: Any) -> None:
    """Refuse a count that is no whole number within its `LIMITS`."""
    for key, value in counts.items():
        least, most = LIMITS[key]
        if isinstance(value, bool) or not hasattr(value, "__index__") or not least <= value <= most:
            raise UserError(
                f"{key}: must be a whole number from {least} to {most:,}, not {value!r}."
            )


def check_options(info: MethodInfo, options: dict[str, Any]) -> None:
    """Refuse options that a method's declarations do not allow."""
    if info.options and (found := [*schema.option_problems("options", options, info.options)]):
        raise UserError("\n".join(found))


def _construct(
    kind: type[Method], info: MethodInfo, setup: Setup, options: Mapping[str, Any] | None, seed: int
) -> Method:
    check_options(info, options := dict(options or {}))
    classes.check_takes(kind, options)
    return heads.construct(kind, setup, options, seed)


def _foreign(
    path: Path, method: MethodSpec, options: dict[str, Any], backbone: str, image_size: int
) -> Opened:
    kind, info = find_method(method)
    given = method if isinstance(method, str) else kind
    built = build(given, backbone=backbone, image_size=image_size, options=options)
    side = max(FOLDERS.store_size, image_size * 8 // 7)
    run = replace(_untrained(method, image_size), backbone=None if backbone == CONV4 else backbone)
    from_class = isinstance(method, type)
    opened = Opened(built.eval(), info, run, side, 5, options=options, from_class=from_class)
    return _loaded(opened, path)


def _foreign_on_hub_network(
    path: Path, method: MethodSpec | None, options: dict[str, Any], name: str, size: int | None
) -> Opened:
    """Open a user's own weights for "timm/NAME" or "hf/NAME", whose weights are not downloaded."""
    size = pretrained.input_size(name) if size is None else size
    check_counts(image_size=size)

    def backbone(maps: bool) -> nn.Module:
        built = pretrained.Pretrained(name, size, maps)
        built.hub.check(built.network)
        return built

    return _loaded(_on_hub_network(name, size, backbone, method, options), path)


def _on_hub_network(
    name: str,
    size: int,
    backbone: Callable[[bool], nn.Module],
    method: MethodSpec | None,
    options: Mapping[str, Any] | None,
) -> Opened:
    kind, info = find_method(method or DEFAULT_HEAD)
    options = options if method else {**info.default_head, **(options or {})}
    built = _construct(kind, info, Setup(size, 5, cross_entropy, "float32", backbone), options, 0)
    run = replace(_untrained(method or DEFAULT_HEAD, size), backbone=name, test_crop="backbone")
    side, from_class = max(PRETRAINED_STORE_SIDE, size * 3 // 2), isinstance(method, type)
    return Opened(built.eval(), info, run, side, 5, options=options, from_class=from_class)


def _loaded(opened: Opened, path: Path) -> Opened:
    """Give a method the weights in a file, which must hold all that its scores depend on."""
    method, info, size = opened.method, opened.info, opened.run.image_size
    missing = weights.load_into(method, path)
    if missing and not info.backbone_only and weights.scores_depend_on(method, missing, size):
        shape = tuple(method.state_dict()[missing[0]].shape)
        raise UserError(
            f"{info.title} has weights of its own, such as {missing[0]}, which {path} does not "
            f"hold with the shape {shape}. {_heads()}"
        )
    return opened


def _untrained(method: MethodSpec, image_size: int) -> Run:
    name = method if isinstance(method, str) else classes.name_of(method)
    return Run(
        "",
        name,
        "cross_entropy",
        None,
        0,
        image_size=image_size,
        augment=False,
        learning_rate=0.0,
        precision="float32",
    )


def _heads() -> str:
    names = ", ".join(name for name, info in METHODS.items() if info.backbone_only)
    return f"Train it, or choose a method that needs no training: {names}."

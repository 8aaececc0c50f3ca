"""The options of a row's method, losses and backbone: whose each is, and whether it fits."""

from collections.abc import Iterator, Mapping
from typing import Any

from metamargin.catalogue import (
    BACKBONES,
    LOSSES,
    METHODS,
    BackboneInfo,
    LossInfo,
    MethodInfo,
    backbone_info,
    loss_info,
    method_info,
)
from metamargin.catalogue.parameters import Parameters
from metamargin.errors import suggest
from metamargin.planning import Settings, schema

#: What an option must be, by the type of its default.
KINDS = {bool: "true or false", int: "a number", float: "a number", str: "text"}


def with_options(row: Settings, options: Mapping[str, Mapping[str, Any]]) -> Settings:
    """Return a row's settings with more `options`, given by method, loss or backbone.

    The method's own are kept under `options`, and the rest by name under `part_options`.
    """
    method, parts = row["method"], row["part_options"]
    own = {**row["options"], **options.get(method, {})}
    # A name that a method of the study has too is the method's.
    names = [name for name in (*row["losses"], row["backbone"]) if name not in row["methods"]]
    parts = {name: {**parts.get(name, {}), **options.get(name, {})} for name in names}
    return row | {
        "options": (_method(row) or MethodInfo(method)).identifying(own),
        "part_options": {name: each for name, each in parts.items() if each},
    }


def of_run(row: Settings, loss: str) -> dict[str, dict[str, Any] | None]:
    """Return the fields of a run that hold its loss's and its backbone's options."""
    parts = {"loss": (loss, _loss(row, loss)), "backbone": (row["backbone"], _backbone(row))}
    given = row.get("part_options", {})
    return {
        f"{kind}_options": (info and info.parameters.identifying(given.get(name, {}))) or None
        for kind, (name, info) in parts.items()
    }


def problems(key: str, row: Settings) -> Iterator[str]:
    """Say where a row's options do not fit. `key` names the study."""
    name, method, given = row["method"], _method(row), row["part_options"]
    if method and method.options:
        yield from schema.option_problems(f"{key}.options.{name}", row["options"], method.options)
    if method:
        yield from _misfits(f"{key}.options.{name}", row["options"], method.parameters, method)
    for name in row["losses"]:
        if loss := _loss(row, name):
            yield from _misfits(f"{key}.options.{name}", given.get(name, {}), loss.parameters, loss)
            if loss.only_trains and method and method.adapts_backbone:
                yield (
                    f"{key}: {method.title} adapts its backbone to each episode, so it cannot "
                    f"train with {name}, which has features or weights. Give them separate studies."
                )
    if backbone := _backbone(row):
        name = row["backbone"]
        yield from _misfits(f"{key}.options.{name}", given.get(name, {}), backbone.parameters)


def _misfits(
    key: str,
    options: Mapping[str, Any],
    parameters: Parameters,
    info: MethodInfo | LossInfo | None = None,
) -> Iterator[str]:
    for name in (name for name in parameters.required if name not in options):
        rho = isinstance(info, LossInfo) and not info.has_rho
        other = ", or call it `rho` to run it at each of `rhos`" if rho else ""
        yield f"{key}.{name}: this parameter has no default. Set it here{other}."
    if isinstance(info, MethodInfo) and info.options:  # its schema has checked the rest
        return
    for name, value in options.items():
        wanted = KINDS.get(type(parameters.defaults.get(name)))
        if name == "rho" and isinstance(info, LossInfo) and info.has_rho:
            yield f"{key}.rho: set the study's `rhos` instead."
        elif name not in parameters.names and not parameters.open:
            advice = suggest(name, parameters.names) if parameters.names else "It takes no options."
            yield f"{key}.{name}: unknown key. {advice}"
        # A method's plug-in has always been free to take a value unlike its default.
        elif wanted and KINDS.get(type(value)) != wanted and not isinstance(info, MethodInfo):
            yield f"{key}.{name}: must be {wanted}, as its default is, not {value!r}."


# Each returns None for a plug-in that has not been read yet.


def _method(row: Settings) -> MethodInfo | None:
    source = _source(row, "method", name := row["method"])
    return method_info(name, source) if source or name in METHODS else None


def _loss(row: Settings, name: str) -> LossInfo | None:
    source = _source(row, "loss", name)
    return loss_info(name, source) if source or name in LOSSES else None


def _backbone(row: Settings) -> BackboneInfo | None:
    source = _source(row, "backbone", name := row["backbone"])
    return backbone_info(name, source) if source or name in BACKBONES else None


def _source(row: Settings, kind: str, name: str) -> str | None:
    return row.get("plugins", {}).get(kind, {}).get(name)

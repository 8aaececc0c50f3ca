"""Whether the options of an entry's method, losses and backbone fit what those take."""

from collections.abc import Iterator, Mapping
from typing import Any

from metamargin.catalogue import (
    BACKBONES,
    LOSSES,
    METHODS,
    LossInfo,
    MethodInfo,
    backbone_info,
    loss_info,
)
from metamargin.catalogue.parameters import Parameters
from metamargin.errors import suggest
from metamargin.planning import schema
from metamargin.planning.entries import Entry

#: What an option must be, by the type of its default.
KINDS = {bool: "true or false", int: "a number", float: "a number", str: "text"}


def problems(key: str, entry: Entry) -> Iterator[str]:
    """Say where an entry's options do not fit. A plug-in that is not read yet is passed over."""
    study, method = entry.study, entry.info
    if study.plugin("method", entry.method) or entry.method in METHODS:
        where, own = f"{key}.options.{entry.method}", entry.options[entry.method]
        if method.options:
            yield from schema.option_problems(where, own, method.options)
        yield from _misfits(where, own, method.parameters, method)
    for name in entry.get("losses"):
        if (source := study.plugin("loss", name)) or name in LOSSES:
            loss, own = loss_info(name, source), entry.options_of(name)
            yield from _misfits(f"{key}.options.{name}", own, loss.parameters, loss)
            if loss.only_trains and method.adapts_backbone:
                yield (
                    f"{key}: {method.title} adapts its backbone to each episode, so it cannot "
                    f"train with {name}, which has features or weights. Give them separate studies."
                )
    name = entry.backbone
    if (source := study.plugin("backbone", name)) or name in BACKBONES:
        parameters = backbone_info(name, source).parameters
        yield from _misfits(f"{key}.options.{name}", entry.options_of(name), parameters)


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
        # A method that wants its options' types checked declares them.
        elif wanted and KINDS.get(type(value)) != wanted and not isinstance(info, MethodInfo):
            yield f"{key}.{name}: must be {wanted}, as its default is, not {value!r}."

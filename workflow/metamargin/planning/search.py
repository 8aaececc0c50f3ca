"""The `search` block: settings that have several values, of which validation classes choose one."""

from collections.abc import Collection, Iterator, Sequence
from itertools import product
from typing import Any

from metamargin.planning import Settings
from metamargin.planning.options import with_options

#: A value for each searched key.
Point = dict[str, Any]
#: Of one cell.
MOST_POINTS = 1000
OPTIONS = "options."


def owner_and_option(key: str) -> tuple[str, str]:
    """Split "options.NAME.OPTION". For any other key, the name is empty."""
    name, _, option = key.removeprefix(OPTIONS).rpartition(".")
    return name, option


def of_row(method: str, layers: Sequence[Settings]) -> dict[str, list[Any]]:
    """Return what a row searches, given its study, its overrides and its variant.

    A layer that gives a key one value ends an earlier layer's search of it.
    """
    found: dict[str, list[Any]] = {}
    for layer in layers:
        options = layer.get("options", {})
        fixed = {*layer, *(f"{OPTIONS}{method}.{key}" for key in options)}
        blocks = {name: each for name, each in options.items() if isinstance(each, dict)}
        fixed |= {f"{OPTIONS}{name}.{key}" for name in blocks for key in blocks[name]}
        fixed |= {"rho"} if "rhos" in layer else set()
        found = {key: found[key] for key in found if key not in fixed} | layer.get("search", {})
    return found


def concerning(row: Settings, names: Collection[str]) -> dict[str, list[Any]]:
    """Return a row's search, without the options of methods, losses and backbones not named."""
    return {key: x for key, x in row["search"].items() if owner_and_option(key)[0] in {"", *names}}


def points(search: dict[str, list[Any]]) -> list[Point]:
    """Return every combination of the values."""
    return [dict(zip(search, values, strict=True)) for values in product(*search.values())]


def at(row: Settings, point: Point) -> Settings:
    """Return a row's settings with a point's values for the keys that the row searches."""
    for key, value in point.items():
        name, option = owner_and_option(key)
        if key not in row["search"]:
            continue
        if name:
            row = with_options(row, {name: {option: value}})
        elif key == "rho":
            row = row | {"rhos": [value]}
        else:
            row = row | {key: True if value == "resized_crop" else value}
            row["native_size"] &= key != "image_size"
    return row


def extremes(row: Settings) -> Iterator[Settings]:
    """Yield a row's settings so that each searched value is among them once, to be checked."""
    first = {key: values[0] for key, values in row["search"].items()}
    yield at(row, first)
    for key, values in row["search"].items():
        yield from (at(row, first | {key: value}) for value in values[1:])

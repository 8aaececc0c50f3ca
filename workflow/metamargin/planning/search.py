"""The `search` block: settings that have several values, of which validation classes choose one."""

from collections.abc import Collection, Sequence
from itertools import product
from typing import Any

from metamargin.planning import Settings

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
        blocks = {name: block for name, block in options.items() if isinstance(block, dict)}
        fixed |= {f"{OPTIONS}{name}.{key}" for name in blocks for key in blocks[name]}
        fixed |= {"rho"} if "rhos" in layer else set()
        found = {key: found[key] for key in found if key not in fixed} | layer.get("search", {})
    return found


def concerning(search: dict[str, list[Any]], owners: Collection[str]) -> dict[str, list[Any]]:
    """Return a search without the options of any method, loss or backbone but the `owners`."""
    return {key: search[key] for key in search if owner_and_option(key)[0] in {"", *owners}}


def points(search: dict[str, list[Any]]) -> list[Point]:
    """Return every combination of the values."""
    return [dict(zip(search, values, strict=True)) for values in product(*search.values())]

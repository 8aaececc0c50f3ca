"""From the config to the list of runs.

Snakemake imports this subpackage to plan, in an environment that may hold nothing but
Snakemake. So it imports only the standard library, and libraries that Snakemake brings.
"""

from collections.abc import Mapping
from typing import Any

#: A block of the config.
Settings = dict[str, Any]
#: The text of each plug-in, by its kind ("method", "loss", "backbone" or "transform") and name.
Plugins = dict[str, dict[str, str]]


def merge(base: Mapping[str, Any], *layers: Mapping[str, Any]) -> Settings:
    """Lay mappings over one another. Blocks merge key by key; lists replace."""
    merged = dict(base)
    for layer in layers:
        for key, value in layer.items():
            below = merged.get(key)
            nested = isinstance(value, dict) and isinstance(below, dict)
            merged[key] = merge(merged[key], value) if nested else value
    return merged

"""From the config to the list of runs.

Snakemake imports this subpackage to plan, in an environment that may hold nothing but
Snakemake. So it imports only the standard library, and libraries that Snakemake brings.
"""

from typing import Any

#: A block of the config.
Settings = dict[str, Any]
#: The text of each plug-in, by its kind ("method", "loss", "backbone" or "transform") and name.
Plugins = dict[str, dict[str, str]]

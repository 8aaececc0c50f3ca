"""From the config to the list of runs.

Snakemake imports this subpackage to plan, in an environment that may hold nothing but
Snakemake. So it imports only the standard library, PyYAML and jsonschema.
"""

from typing import Any

#: A block of the config.
Settings = dict[str, Any]

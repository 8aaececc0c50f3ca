"""The built-in benchmarks, one file for each."""

from pathlib import Path
from typing import Any

import yaml


def built_in() -> dict[str, dict[str, Any]]:
    """Return each benchmark's settings, as a config's `datasets` block would hold them."""
    return yaml.safe_load(Path(__file__).with_name("built_in.yaml").read_bytes())["datasets"]

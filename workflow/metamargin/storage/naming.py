"""Short names and hashes that say which settings and data a file came from."""

import hashlib
import json
import re
import unicodedata
from typing import Any


def digest(**settings: Any) -> str:
    """A hash of settings. Those that are None are left out, so that a setting added by a later
    release, and unused, changes no hash and retrains nothing."""
    present = {key: value for key, value in settings.items() if value is not None}
    return hashlib.sha256(json.dumps(present, sort_keys=True).encode()).hexdigest()[:10]


def slug(name: str) -> str:
    """A form of a user's name that is safe in any path."""
    plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    return re.sub(r"\W+", "_", plain).strip("_")[:40] or "dataset"

"""Where the project's own files are, and a fingerprint of its code."""

import hashlib
from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1]
IS_INSTALLED = (PACKAGE / "bundled").is_dir()
#: Holds config.yaml, workflow/, envs/ and profiles/: the checkout, or a wheel's copy of them.
ROOT = PACKAGE / "bundled" if IS_INSTALLED else PACKAGE.parents[1]


def fingerprint() -> str:
    """Return a short hash of the whole package."""
    digest = hashlib.sha256()
    for file in sorted(PACKAGE.rglob("*")):
        if file.suffix in (".py", ".csv", ".css", ".j2", ".yaml"):
            digest.update(file.read_bytes())
    return digest.hexdigest()[:12]

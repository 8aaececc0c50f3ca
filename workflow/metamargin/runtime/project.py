"""Where the project's own files are, and a fingerprint of its code."""

import hashlib
from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1]
IS_INSTALLED = (PACKAGE / "bundled").is_dir()
#: Holds config.yaml, workflow/, envs/ and profiles/: the checkout, or a wheel's copy of them.
ROOT = PACKAGE / "bundled" if IS_INSTALLED else PACKAGE.parents[1]


def fingerprint(*parts: str) -> str:
    """A short hash of the named modules and subpackages."""
    digest = hashlib.sha256()
    for part in parts:
        path = PACKAGE / part
        for file in sorted(path.rglob("*")) if path.is_dir() else [path]:
            if file.suffix in (".py", ".c", ".h", ".csv", ".css", ".j2"):
                digest.update(file.read_bytes())
    return digest.hexdigest()[:12]


def training_fingerprint() -> str:
    """Changes with the code that shapes a model. It is recorded, and retrains nothing."""
    return fingerprint(
        *(
            "data/episodes.py",
            "data/loader.py",
            "data/transforms.py",
            "kernels",
            "losses.py",
            "models",
            "methods",
            "backbones",
        ),
        *("training/samplers.py", "training/graphs.py", "training/loop.py", "training/update.py"),
        "evaluation/scoring.py",  # which chooses the checkpoint
    )

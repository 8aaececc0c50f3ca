"""A run's checkpoints: `checkpoint-STEP.safetensors`, of which the last two are kept."""

import logging
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from metamargin.run import LARGE_CHECKPOINT_BYTES, checkpoint_files
from metamargin.storage import tensorfiles
from metamargin.storage.files import DamagedFile
from metamargin.storage.integrity import record_in

log = logging.getLogger(__name__)

Tensors = Mapping[str, Tensor]


@dataclass
class Progress:
    """A run's state apart from its tensors. There is no random state to keep."""

    precision: str
    step: int = 0
    seconds: float = 0.0
    best_step: int | None = None
    best_accuracy: float | None = None
    #: Each step's [loss, accuracy] since the last point of the curve.
    recent: list[list[float]] = field(default_factory=list)
    curve: list[dict[str, Any]] = field(default_factory=list)
    #: Each set of code, libraries and hardware that has trained the run.
    provenance: list[dict[str, Any]] = field(default_factory=list)


@dataclass
class Checkpoint:
    """All that a run needs to resume."""

    progress: Progress
    #: The "weights", the "best" weights so far, and the "optimiser".
    groups: Mapping[str, Tensors]


def save(folder: Path, checkpoint: Checkpoint, *, finished: bool = False) -> int:
    """Write a checkpoint, delete those that it makes needless, and return its size in bytes."""
    step = checkpoint.progress.step
    arrays = {
        f"{group}/{name}": tensor.numpy(force=True)
        for group, tensors in checkpoint.groups.items()
        for name, tensor in tensors.items()
    }
    path = folder / f"checkpoint-{step}.safetensors"
    tensorfiles.save(path, "checkpoint", arrays, asdict(checkpoint.progress))
    size = path.stat().st_size
    spare = 0 if finished and size > LARGE_CHECKPOINT_BYTES else 1
    # Later checkpoints stay: they belong to a larger budget of the same run.
    for older in list(checkpoint_files(folder, 0, step - 1).values())[spare:]:
        older.unlink()
    return size


def interval(usual_seconds: float, size: int) -> float:
    """Return the seconds until the next checkpoint: more for large ones, to spare the disk."""
    return usual_seconds * max(1, size / LARGE_CHECKPOINT_BYTES)


def precision_in(folder: Path) -> str | None:
    """Return the precision in which a run has begun, if it has."""
    records = (record_in(path, "checkpoint") for path in checkpoint_files(folder).values())
    return next((record.get("precision") for record in records if record), None)


def latest(folder: Path, first: int, last: int) -> Checkpoint | None:
    """Return the newest undamaged checkpoint from step `first` to step `last`, if any."""
    for path in checkpoint_files(folder, first, last).values():
        try:
            arrays, record = tensorfiles.load(path, "checkpoint")
        except DamagedFile:
            log.warning("%s is damaged; resuming from an earlier step", path)
            path.replace(path.with_suffix(".damaged"))
            continue
        groups: dict[str, dict[str, Tensor]] = {"weights": {}, "best": {}, "optimiser": {}}
        for key, array in arrays.items():
            group, _, name = key.partition("/")
            groups[group][name] = torch.from_numpy(array)
        return Checkpoint(Progress(**record), groups)
    return None

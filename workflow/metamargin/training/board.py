"""A run's learning curve for TensorBoard, if that optional extra is installed."""

import shutil
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any


class Board:
    """Keeps a folder of TensorBoard's events equal to a growing curve."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.shown = folder, 0
        self.writer: Any = None

    def show(self, curve: Sequence[Mapping[str, Any]]) -> None:
        """Write the new points. The first call replaces what an interrupted job has left."""
        if not find_spec("tensorboard"):
            return
        if not self.writer:
            from tensorboard.summary import Writer

            shutil.rmtree(self.folder, ignore_errors=True)
            self.writer = Writer(str(self.folder))
        for point in curve[self.shown :]:
            for name in ("loss", "accuracy", "validation_accuracy"):
                if point[name] is not None:
                    self.writer.add_scalar(name, point[name], point["step"])
        self.shown = len(curve)
        self.writer.flush()

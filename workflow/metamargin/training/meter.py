"""Progress as plain lines, which stay readable in a log and when several jobs share a screen."""

import logging
import time
from contextlib import suppress
from pathlib import Path

from metamargin.training.checkpoints import Progress
from metamargin.wording import duration

log = logging.getLogger(__name__)

FIRST_SECONDS = 5
LATER_SECONDS = 30
NOTE_SECONDS = 1


class Meter:
    """Logs a run's progress and the time left.

    The time follows this job's own pace, since a run may resume on another machine.
    """

    def __init__(self, steps: int, file: Path | None = None) -> None:
        """`file` is for the live view, if there is one."""
        self.steps, self.file, self.noted = steps, file, 0.0
        self.taken, self.start = 0, 0.0
        self.due = time.monotonic() + FIRST_SECONDS

    def show(self, progress: Progress) -> None:
        """Count one step, and log a line if one is due."""
        now = time.monotonic()
        self.taken += 1
        if self.file and now > self.noted + NOTE_SECONDS:
            self.noted = now
            with suppress(OSError):
                self.file.parent.mkdir(parents=True, exist_ok=True)
                shares = (progress.step - self.taken) / self.steps, progress.step / self.steps
                self.file.write_text("{} {}".format(*shares))
        if self.taken == 1:  # it also allocates and compiles, so the clock starts after it
            self.start = now
            return
        if now < self.due:
            return
        self.due = now + LATER_SECONDS
        words = [f"step {progress.step:,} of {self.steps:,}"]
        if progress.curve:
            words.append(f"loss {progress.curve[-1]['loss']:.3g}")
        if progress.best_accuracy is not None:
            words.append(f"best validation accuracy {progress.best_accuracy:.1f}%")
        pace = (now - self.start) / (self.taken - 1)
        log.info("%s, %s left", ", ".join(words), duration((self.steps - progress.step) * pace))

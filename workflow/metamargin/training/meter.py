"""Progress as plain lines, which stay readable in a log and when several jobs share a screen."""

import logging
import time

from metamargin.training.checkpoints import Progress
from metamargin.wording import duration

log = logging.getLogger(__name__)

FIRST_SECONDS = 5
LATER_SECONDS = 30


class Meter:
    """Logs a run's progress and the time left.

    The time follows this job's own pace, since a run may resume on another machine.
    """

    def __init__(self, steps: int) -> None:
        self.steps = steps
        self.taken, self.start = 0, 0.0
        self.due = time.monotonic() + FIRST_SECONDS

    def show(self, progress: Progress) -> None:
        """Count one step, and log a line if one is due."""
        now = time.monotonic()
        self.taken += 1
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

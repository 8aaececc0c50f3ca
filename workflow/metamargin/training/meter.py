"""Progress as plain lines, which stay readable in a log and when several jobs share a screen."""

import logging
import time

from metamargin.training.checkpoints import Progress
from metamargin.wording import duration

log = logging.getLogger(__name__)

FIRST_SECONDS = 5
LATER_SECONDS = 30


class Meter:
    def __init__(self, steps: int) -> None:
        self.steps = steps
        self.due = time.monotonic() + FIRST_SECONDS

    def show(self, progress: Progress) -> None:
        if time.monotonic() < self.due or not progress.seconds:
            return
        self.due = time.monotonic() + LATER_SECONDS
        words = [f"step {progress.step:,} of {self.steps:,}"]
        if progress.curve:
            words.append(f"loss {progress.curve[-1]['loss']:.3g}")
        if progress.best_accuracy is not None:
            words.append(f"best validation {progress.best_accuracy:.1f}%")
        left = (self.steps - progress.step) * progress.seconds / progress.step
        log.info("%s, %s left", ", ".join(words), duration(left))

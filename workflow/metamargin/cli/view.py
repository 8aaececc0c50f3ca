"""The view of `metamargin run`: live in a terminal, and else a line for each finished run."""

import os
import sys
import threading
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import chdir, contextmanager
from pathlib import Path
from typing import IO

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from metamargin.outputs import messages
from metamargin.planning.plans import Plan
from metamargin.report.progress import StudyWatch
from metamargin.runtime import console, failures
from metamargin.storage.files import readable
from metamargin.wording import duration

POLL_SECONDS = 1
SHOWN_JOBS = 12
BAR_WIDTH = 16
KEPT_LINES = 1000


class View:
    """Shows the studies that the workflow plans, while Snakemake's own output is set aside."""

    def __init__(self, screen: IO[str]) -> None:
        self.console = Console(file=screen, markup=False, highlight=False, emoji=False)
        self.live = Live(
            console=self.console,
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self.studies: list[StudyWatch] = []
        self.folder, self.started = Path.cwd(), False
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._follow, daemon=True)

    def say(self, text: str) -> None:
        """Print a message above the live view."""
        self.console.print(Text(readable(text)), soft_wrap=True)

    def watch(self, plan: Plan) -> None:
        """Add a study. Snakemake is in its working directory by now."""
        self.studies.append(StudyWatch(plan))
        self.folder = Path.cwd()

    @property
    def is_following(self) -> bool:
        """Whether it has been started, and not yet stopped."""
        return self._thread.is_alive()

    def start(self, note_failures: Callable[[], None], after_crash: Callable[[], None]) -> None:
        """Begin to follow the jobs. `note_failures` is called before each look at them."""
        self.started, self._note_failures, self.after_crash = True, note_failures, after_crash
        if self.console.is_terminal:
            self.live.start()
        self._thread.start()

    def stop(self) -> None:
        """Take a last look, and remove the live view."""
        if self.is_following:
            self._stop.set()
            self._thread.join()
            self.live.stop()

    def _follow(self) -> None:
        last, ended = False, {study: _ended(study) for study in self.studies}
        while not last:
            last = self._stop.wait(POLL_SECONDS)
            self._note_failures()
            for study, known in ended.items():
                study.update()
                for folder in sorted(_ended(study) - known):
                    known.add(folder)
                    if not self.console.is_terminal:
                        tally = f"[{len(known)}/{len(study.states)}]"
                        self.say(f"{tally} {study.states[folder]}: {study.titles[folder]}")
            if self.console.is_terminal:
                self.live.update(Group(*map(_panel, self.studies)), refresh=True)


def _ended(study: StudyWatch) -> set[str]:
    return {folder for folder, state in study.states.items() if state in ("done", "failed")}


def _panel(study: StudyWatch) -> RenderableType:
    runs, total, seconds = Counter(study.states.values()), len(study.states), study.seconds_left()
    heading = Text(f"{runs['done']} of {total} runs done, {runs['running']} running", "bold")
    heading.append(f", {runs['failed']} failed", "red" if runs["failed"] else None)
    heading.append(f". About {duration(seconds)} left." if seconds else ".")
    table = Table.grid(padding=(0, 1))
    table.add_column(width=BAR_WIDTH)
    table.add_column(justify="right", width=4)
    table.add_column(no_wrap=True, overflow="ellipsis", ratio=1)
    table.expand = True
    for title, share in [*study.running.values()][:SHOWN_JOBS]:
        bar = ProgressBar(1, share or 0, BAR_WIDTH, pulse=share is None)
        table.add_row(bar, "" if share is None else f"{share:.0%}", Text(readable(title)))
    if len(study.running) > SHOWN_JOBS:
        table.add_row("", "", f"and {len(study.running) - SHOWN_JOBS} more")
    if runs["done"] == total and not study.running:
        table.add_row(ProgressBar(width=BAR_WIDTH, pulse=True), "", "Writing the reports")
    return Group(heading, table)


@contextmanager
def _output_set_aside() -> Iterator[Callable[[], str]]:
    """Keep the last lines of this process's and its jobs' output in memory, as a disk may be full.

    It yields a function that returns them, once the block has ended.
    """
    lines: deque[str] = deque(maxlen=KEPT_LINES)
    originals = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
    near, far = os.pipe()
    pipe = os.fdopen(near, errors="replace")
    reader = threading.Thread(target=lines.extend, args=[pipe], daemon=True)
    reader.start()
    for descriptor in originals:
        os.dup2(far, descriptor)
    os.close(far)

    def kept() -> str:
        reader.join(POLL_SECONDS)  # a child that is still alive holds the pipe open
        return "".join(lines.copy())

    try:
        yield kept
    finally:
        sys.stdout.flush()
        sys.stderr.flush()
        for descriptor, original in originals.items():
            os.dup2(original, descriptor)


def run_with_view(arguments: Sequence[str]) -> int:
    """Run Snakemake in this process, so that signals reach it, and return its exit status."""
    from snakemake.cli import main

    status: object = 0
    with os.fdopen(os.dup(1), "w", errors="replace") as screen:
        view = console.view = View(screen)
        with _output_set_aside() as output:
            try:
                main(list(arguments))
            except SystemExit as stop:
                status = stop.code
            except KeyboardInterrupt:
                status = 130
            except OSError as error:  # as when its log cannot be closed
                status = failures.describe(error)
        with chdir(view.folder):
            _conclude(view, status, output)
    return status if isinstance(status, int) else int(bool(status))


def _conclude(view: View, status: object, output: Callable[[], str]) -> None:
    """Say how the workflow has ended, given Snakemake's exit status and what it printed."""
    if view.is_following:  # Snakemake itself has failed, and so has not called the rules' `end`
        view.after_crash()
    if isinstance(status, str):  # one of our own messages
        print(status, file=sys.stderr)
    elif not status and view.studies:
        view.say("".join(f"\n{messages.closing(watch.study)}" for watch in view.studies))
    elif not view.started:  # so only Snakemake can say what happened
        print(output(), end="", file=sys.stderr)
    elif status:
        view.say(f"Snakemake's own log is the newest in {view.folder / '.snakemake' / 'log'}.")

"""The errors that are shown without a traceback."""

import difflib
from collections.abc import Iterable, Sequence
from pathlib import Path


class UserError(Exception):
    """A problem that the user can fix. The message names the culprit and the fix."""


class Diverged(UserError):
    """A run's loss or scores are no longer finite."""


class InvalidConfig(UserError):
    """The problems found in a config. `files` are the user's own, if there are any."""

    def __init__(self, problems: Sequence[str], files: Sequence[Path]) -> None:
        where = ", ".join(map(str, files)) or "config.yaml"
        super().__init__("\n  ".join([f"Please correct the config ({where}):", *problems]))
        self.problems, self.files = problems, files


class UnreadableImage(UserError):
    """An image that cannot be decoded. `problem` says why, without the advice for a config."""

    def __init__(self, problem: str) -> None:
        super().__init__(
            f"{problem} To leave out all such images, give the dataset `skip_unreadable: true`. "
            "`metamargin inspect` lists them."
        )
        self.problem = problem


class Interrupted(Exception):
    """A job was told to stop, and has saved its work. It has not failed."""


def suggest(word: object, valid: Iterable[object], most: int = 30) -> str:
    """A sentence that offers the valid word nearest to a wrong one, or else lists up to `most`."""
    choices = [str(choice) for choice in valid]
    word = str(word).lower()
    # A long word shares many letters with another by chance.
    nearest = difflib.get_close_matches(word, choices, n=1, cutoff=0.76 if len(word) > 5 else 0.6)
    nearest = nearest or [name for name in choices if len(word) > 2 and name.startswith(word)]
    if nearest:
        return f"Did you mean '{nearest[0]}'?"
    return f"Choose from: {', '.join(choices)}." if len(choices) <= most else ""

"""The errors that are shown without a traceback."""

import difflib
from collections.abc import Iterable


class UserError(Exception):
    """A problem that the user can fix. The message names the culprit and the fix."""


class Diverged(UserError):
    """A run's loss or scores are no longer finite."""


class Interrupted(Exception):
    """A job was told to stop, and has saved its work. It has not failed."""


def suggest(word: object, valid: Iterable[object], most: int = 30) -> str:
    """A sentence that offers the valid word nearest to a wrong one, or else lists up to `most`."""
    choices = [str(choice) for choice in valid]
    word = str(word).lower()
    # A long word shares many letters with another by chance.
    nearest = difflib.get_close_matches(word, choices, n=1, cutoff=0.76 if len(word) > 5 else 0.6)
    nearest = nearest or [each for each in choices if len(word) > 2 and each.startswith(word)]
    if nearest:
        return f"Did you mean '{nearest[0]}'?"
    return f"Choose from: {', '.join(choices)}." if len(choices) <= most else ""

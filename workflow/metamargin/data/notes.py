"""Sentences that say how a dataset was read.

Those on a source go into its store, and those on a split into the split's `facts`. `inspect`, the
jobs' logs and the report's page show them all.
"""

import logging
from collections.abc import Iterable
from typing import NamedTuple


class Note(NamedTuple):
    """One statement on how a dataset was read. It names neither the dataset nor where it lies."""

    text: str
    #: Whether it also goes under the tables. It then marks a benchmark as not the paper's data.
    affects_results: bool = False


def log_notes(dataset: str, notes: Iterable[Note], level: int = logging.INFO) -> None:
    """Write notes to the job's log."""
    for note in notes:
        logging.getLogger(__name__).log(level, f"{dataset}: {note.text}")

"""The settings that settle how an ambiguous source is read."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from metamargin.data.notes import Note
from metamargin.errors import UserError

#: A dataset's keys that are such settings.
KEYS = ("class_depth", "columns", "drop_duplicates")


class Reading:
    """One reading of a source: the user's settings, and notes on what was decided without them."""

    def __init__(self, settings: Mapping[str, Any] | None = None) -> None:
        self.settings = settings = settings or {}
        self.class_depth: int | None = settings.get("class_depth")
        #: The names of the columns "image", "label" and "split", as far as the user gave them.
        self.columns: Mapping[str, str] = settings.get("columns", {})
        self.drop_duplicates: bool | None = settings.get("drop_duplicates")
        self.notes: dict[Note, None] = {}

    def note(self, text: str, *, affects_results: bool = False) -> None:
        """Keep a note, once."""
        self.notes[Note(text, affects_results)] = None

    def note_columns(self, image: str, label: str, others: list[str]) -> None:
        """Say which columns were read. `others` might have been the label's instead."""
        text = f"The column `{label}` gives the classes, and `{image}` the images."
        if doubtful := bool(others) and "label" not in self.columns:
            text += f" To use `{others[0]}`, set `columns: {{label: {others[0]}}}`."
        self.note(text, affects_results=doubtful)


def advice_on_columns(found: list[str]) -> str:
    """List a table's columns, and say how to name the right two."""
    return (
        f"Its columns are: {', '.join(found[:30])}. Name those of the image and its class, as in "
        "`columns: {image: NAME, label: NAME}` (for `inspect`: --columns image=NAME,label=NAME)."
    )


@contextmanager
def blamed_on(dataset: str) -> Iterator[None]:
    """Say which of the config's sources an error is about."""
    try:
        yield
    except UserError as error:
        raise UserError(f"datasets.{dataset}.source: {error}") from error

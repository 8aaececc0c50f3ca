"""Checking that a machine can run a study. Each problem comes with its cure."""

from typing import Literal, NamedTuple


class Finding(NamedTuple):
    """The outcome of one check. A study runs despite a warning, but not despite a problem."""

    subject: str
    level: Literal["ok", "warning", "problem"]
    text: str

    def __str__(self) -> str:
        return f"{self.level:<8} {self.subject:<10} {self.text}"

"""A dataset's `split` setting: each split's share of the classes, as a fraction or by name.

Planning checks the setting, so this imports only the standard library.
"""

import difflib
import hashlib
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from metamargin.errors import UserError

PARTS = ("train", "validation", "test")
#: The share of classes that validates, and the share that tests, where nothing else says.
HELD_OUT = 0.2


class SplitFractions:
    """A dataset's `split` setting. Creating one refuses what is wrong for any classes."""

    def __init__(self, dataset: str, settings: Mapping[str, Any]) -> None:
        self._key = f"datasets.{dataset}.split"
        self._settings = settings
        #: The split of each class that is given by name.
        self.named: dict[str, str] = {}
        # Test classes are dealt first, so that they stay when the other fractions change.
        self._fractions: dict[str, float] = {}
        for part in reversed(PARTS):
            usual = 0 if part in lacking_parts(settings) else HELD_OUT
            share = settings.get(part, [] if part == "train" else usual)
            if isinstance(share, int | float):
                self._fractions[part] = share
                continue
            for name in (unicodedata.normalize("NFC", name) for name in share):
                if self.named.setdefault(name, part) != part:
                    raise UserError(
                        f"{self._key}: the class '{name}' is under both `{part}` and "
                        f"`{self.named[name]}`. Keep it in one."
                    )
        if settings.get("test") == 0:
            raise UserError(f"{self._key}.test: a dataset needs test classes. Give it a share.")
        if sum(self._fractions.values()) > 1 + 1e-9:
            raise UserError(f"{self._key}: {self._asked} add up to more than 1. Lower a fraction.")

    def assign(self, classes: Sequence[str]) -> dict[str, str]:
        """Each class's split. Where `train` is given too, some classes may have none."""
        if unknown := self.named.keys() - set(classes):
            name = min(unknown)
            raise UserError(
                f"{self._key}.{self.named[name]}: there is no class '{name}'. "
                f"{_nearest(name, classes)}"
            )
        free = shuffled(set(classes) - self.named.keys(), self._settings.get("seed", 0))
        wanted = sum(self._fractions.values()) * len(classes)
        if wanted >= len(free) + 1:
            raise UserError(
                f"{self._key}: {self._asked} would take {round(wanted)} of the {len(classes)} "
                f"classes, and the lists leave {len(free)}. Lower a fraction, or shorten a list."
            )
        parts: list[str] = []
        for part, fraction in self._fractions.items():
            # Training absorbs the rounding, so fractions that add up to 1 use every class.
            count = round(wanted) - len(parts) if part == "train" else fraction * len(classes)
            parts += [part] * round(count)
        if "train" not in self._settings:
            parts += ["train"] * len(free)
        return self.named | dict(zip(free, parts, strict=False))

    @property
    def _asked(self) -> str:
        return " and ".join(
            f"`{part}: {fraction:g}`" + ("" if part in self._settings else " (the default)")
            for part, fraction in reversed(self._fractions.items())
        )


def lacking_parts(settings: Mapping[str, Any] | None) -> list[str]:
    """Return the splits to which a `split` setting gives no class, on purpose."""
    given = settings or {}
    usual = 0 if given.get("test") == 1 else None
    return [part for part in ("train", "validation") if given.get(part, usual) == 0]


def shuffled(names: Iterable[str], seed: int = 0) -> list[str]:
    """Return names in the order of their hashes: a shuffle that no release changes."""
    salt = f"{seed}/" if seed else ""
    return sorted(
        names, key=lambda name: hashlib.sha256((salt + name).encode(errors="replace")).digest()
    )


def _nearest(name: str, classes: Sequence[str]) -> str:
    folded = {known.casefold(): known for known in classes}
    (nearest,) = difflib.get_close_matches(name.casefold(), folded, n=1, cutoff=0)
    hint = " Quote a name such as '007', which YAML reads as a number." if name.isdigit() else ""
    return f"The nearest is '{folded[nearest]}'.{hint}"

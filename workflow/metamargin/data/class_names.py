"""What a class is called in words, for a reader and for an image–text model."""

import re
from collections.abc import Iterable, Mapping, Sequence

from metamargin.errors import UserError, suggest

USUAL_PROMPTS = ("a photo of a {}.",)
#: A number, a WordNet id, "class_3" and the like.
_CODE = re.compile(r"((class|label|category|character|id|[a-z])[\W_]*\d)?[\W\d_]*", re.IGNORECASE)
#: The "001." or "01_" that sorts a folder, and the " (134)" of a split file's namesakes.
_NUMBERING = re.compile(r"^(\d+\.|0\d+_)(?=\D)| \(\d+\)$")


def in_words(classes: Iterable[str], given: Mapping[str, str], advice: str) -> dict[str, str]:
    """Return each class's name for a prompt: the one that is `given`, or else its own, tidied."""
    names = {}
    for name in classes:
        if name not in given and _CODE.fullmatch(name):
            raise UserError(
                f"The class '{name}' has no name that an image–text model could read. {advice}"
            )
        names[name] = given.get(name) or " ".join(re.split(r"[\s_/]+", _NUMBERING.sub("", name)))
    return names


def check_given(given: Iterable[str], classes: Sequence[str], key: str) -> None:
    """Refuse a name for a class that there is not."""
    if unknown := sorted(set(given).difference(classes)):
        raise UserError(f"{key}: there is no class '{unknown[0]}'. {suggest(unknown[0], classes)}")


def prompt_problems(prompts: Iterable[str], key: str) -> list[str]:
    """Say which prompts have no place for a name."""
    return [
        f"{key}: '{prompt}' has no place for the class's name. Write {{}} where it goes."
        for prompt in prompts
        if "{}" not in prompt
    ]

"""Whether a dataset's key is taken by runs that treated its identical images in another way.

Planning cannot know the copies of images that are yet to be decoded. So a key says nothing of
copies, unless that would mix results that kept them with results that left them out.
"""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

from metamargin.data import copies, store_check
from metamargin.data.class_split import Classes, divide
from metamargin.run import RUNS
from metamargin.storage.files import read_record
from metamargin.storage.integrity import record_in, remembered
from metamargin.storage.naming import slug

if TYPE_CHECKING:
    from metamargin.planning.datasets import Dataset, ImageSet


def is_taken(dataset: "Dataset", image_sets: Sequence["ImageSet"]) -> bool:
    """Say whether a dataset needs another key, since this one stands for other images."""
    wanted = [images.rules.drops_copies for images in image_sets]
    if not (earlier := _earlier_treatment(dataset)):
        # An unused key is the default's, so that it never comes to mean both.
        return any(images.keeps_copies_on_request for images in image_sets)
    path, dropped = earlier
    if dropped[: len(wanted)] == wanted:
        return False
    either = [now or then for now, then in zip(wanted, dropped, strict=False)]

    def look(_: Path) -> str:
        return "copies" if _has_copies(image_sets, either) else "none"

    return remembered(f"copies {dataset.key} {either}", [path], look) == ["copies"]


def _earlier_treatment(dataset: "Dataset") -> tuple[Path, list[bool]] | None:
    """Return a record made under the dataset's key, and which image sets dropped copies in it.

    Evaluations are asked before the split, which may have been deleted and made again since.
    """
    runs = sorted(Path(RUNS, slug(dataset.name)).glob("*"))
    paths = [path for run in runs if (path := min(run.glob("evaluated-*.json"), default=None))]
    found = remembered(f"treatment of copies {dataset.name}", paths, _key_and_treatment)
    own = [(x[1], path) for path, x in zip(paths, found, strict=True) if x and x[0] == dataset.key]
    if own:
        dropped, path = min(own)  # one that kept copies, if any did
        return path, dropped
    record = record_in(Path(dataset.split), "split")
    return (Path(dataset.split), _treatment(record["facts"])) if record else None


def _key_and_treatment(path: Path) -> list[Any] | None:
    record = record_in(path, "evaluation")
    return [record["training"]["run"]["data"], _treatment(record["data"])] if record else None


def _treatment(facts: list[dict[str, Any]]) -> list[bool]:
    return [entry.get("drops_copies", False) for entry in facts]


def _has_copies(image_sets: Sequence["ImageSet"], drops: Sequence[bool]) -> bool:
    """Say whether a split would leave out any image. A deleted store is made once to see."""
    with ExitStack() as stack:
        folders, classes = [], []
        for images in image_sets:
            folder = Path(images.folder)
            if not store_check.is_whole(folder):
                folder = stack.enter_context(images.scratch_store())
            index = read_record(folder / store_check.INDEX, "store")
            listed = [*index["classes"]], index["parts"], index["overlaps"]
            folders.append(folder)
            classes.append(Classes(images.name, images.rules, images.split, *listed))
        parts = {}
        for part, names in divide(classes).items():
            side = 0 if part == "train" else -1
            parts[part] = copies.Part(folders[side], names, drops[side])
        return any(copies.find(parts).left_out.values())

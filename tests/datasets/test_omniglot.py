import numpy as np
import pytest

from metamargin.data.sources.source import recognise
from metamargin.datasets import LAYOUTS
from tests.data.source_files import pack, pixels, png
from tests.datasets.copies import prepared

pytestmark = pytest.mark.usefixtures("workdir")

SPLITS = {
    "Angelic/character01": "train",
    "Hebrew/character01": "validation",
    "Kannada/character01": "test",
}


def two_archives():
    """Return each zip file's members, by its name."""
    first, *others = [(f"{name}/1.png", png(seed)) for seed, name in enumerate(SPLITS)]
    groups = {"images_evaluation": [first], "images_background": others}
    return {f"{top}.zip": {f"{top}/{k}": v for k, v in each} for top, each in groups.items()}


def zips(folder):
    return [pack(folder / name, files) for name, files in two_archives().items()]


def folders(folder):
    return [pack(folder, files) / name[:-4] for name, files in two_archives().items()]


def the_authors_repository(folder):
    zips(folder)
    pack(folder / "images_background_small1.zip", {"x/Hebrew/character01/1.png": png(1)})
    pack(folder / "all_runs.zip", {"run01/training/class01.png": png()})
    return [folder]


@pytest.mark.parametrize("form", [zips, folders, the_authors_repository])
def test_each_turn_is_a_class_in_its_characters_split(workdir, form):
    paths = form(workdir / "in")
    assert recognise(paths, LAYOUTS.values()).name == "omniglot"
    store, found = prepared("omniglot", source=list(map(str, paths)))
    turns = ["", "/rot090", "/rot180", "/rot270"]
    assert found == {name + turn: split for name, split in SPLITS.items() for turn in turns}
    assert np.array_equal(
        store.images, [np.rot90(pixels(s), k) for s in range(3) for k in range(4)]
    )


def test_a_split_of_ones_own_keeps_a_characters_turns_together(workdir):
    split = {"validation": 1 / 3, "test": 1 / 3}
    _, found = prepared("omniglot", source=list(map(str, zips(workdir))), split=split)
    assert len({(name.split("/")[0], part) for name, part in found.items()}) == 3

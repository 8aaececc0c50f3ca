import numpy as np
import pytest

from metamargin.errors import UserError
from tests.data.source_files import pack, pixels, png
from tests.datasets.copies import prepared

pytestmark = pytest.mark.usefixtures("workdir")

SPLITS = {"n01440764": "test", "n01530575": "train", "n02099267": "validation"}
FILES = {f"{wnid}/{wnid}_1.JPEG": png(seed) for seed, wnid in enumerate(SPLITS)}


def imagenet(folder):
    others = {
        "train/n15075141/n15075141_1.JPEG": png(8),
        "val/n01440764/ILSVRC2012_val_1.JPEG": png(9),
    }
    pack(folder, {f"train/{name}": image for name, image in FILES.items()} | others)


def an_archive_for_each_class(folder):
    for name, image in FILES.items():
        pack(folder / f"{name[:9]}.tar", {name[10:]: image})


def split_folders(folder):
    pack(folder, {f"{SPLITS[name[:9]]}/{name}": image for name, image in FILES.items()})


@pytest.mark.parametrize("form", [imagenet, an_archive_for_each_class, split_folders])
def test_every_form_gives_the_same_store(workdir, form):
    form(workdir / "in")
    store, found = prepared("tiered_imagenet", source="in")
    assert found == SPLITS
    assert np.array_equal(store.images, [pixels(seed) for seed in range(3)])


def test_it_needs_a_source():
    with pytest.raises(UserError, match=r"no download.*tiered_imagenet: {source:"):
        prepared("tiered_imagenet")

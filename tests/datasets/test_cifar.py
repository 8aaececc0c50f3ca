"""Every form of CIFAR-100 gives the same images, in the standard splits."""

import json
import pickle

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest

from metamargin.data.content_hash import content_digest
from metamargin.data.sources.source import Source, recognise
from metamargin.datasets import LAYOUTS
from metamargin.errors import UserError
from tests.data.source_files import pack, pixels, png
from tests.datasets.copies import prepared

pytestmark = pytest.mark.usefixtures("workdir")

#: CIFAR-100's own numbers.
CLASSES = {"bed": 5, "crab": 26, "train": 90}
#: By CIFAR-100's split, each image's class, file name and seed.
IMAGES = {
    split: [(name, f"{name}_s_{i}.png", 2 * number + i) for name, number in CLASSES.items()]
    for i, split in enumerate(["test", "train"])
}


def python_version():
    files = {"cifar-100-python/meta": b"", "cifar-100-python/file.txt~": b""}
    for split, rows in IMAGES.items():
        content = {
            b"data": np.stack([pixels(s, 32, 32).transpose(2, 0, 1).ravel() for *_, s in rows]),
            b"fine_labels": [CLASSES[name] for name, *_ in rows],
            b"filenames": [file.encode() for _, file, _ in rows],
        }
        files[f"cifar-100-python/{split}"] = pickle.dumps(content)
    return files


def archive(folder):
    return pack(folder / "cifar-100-python.tar.gz", python_version())


def unpacked(folder):
    return pack(folder, python_version()) / "cifar-100-python"


def as_torchvision_leaves_it(folder):
    archive(folder)
    return unpacked(folder).parent


def class_folders(folder):
    files = {f"{s}/{c}/{file}": png(seed, 32, 32) for s in IMAGES for c, file, seed in IMAGES[s]}
    return pack(folder, files | {"README.md": b""})


def hugging_face(folder):
    folder.mkdir()
    for split, rows in IMAGES.items():
        table = pyarrow.Table.from_pylist(
            [
                {"img": {"bytes": png(seed, 32, 32), "path": None}, "fine_label": CLASSES[name]}
                for name, _, seed in rows
            ]
        )
        # The names that the files record are not needed, and may be misspelt.
        features = json.dumps({"info": {"features": {"fine_label": {"names": ["cra"] * 100}}}})
        table = table.replace_schema_metadata({"huggingface": features})
        pyarrow.parquet.write_table(table, folder / f"{split}-00000-of-00001.parquet")
    return folder


@pytest.mark.parametrize(
    "form", [archive, unpacked, as_torchvision_leaves_it, class_folders, hugging_face]
)
@pytest.mark.parametrize(
    ("name", "splits"),
    [
        ("cifar_fs", {"bed": "test", "crab": "validation", "train": "train"}),
        ("fc100", {"bed": "train", "crab": "validation", "train": "train"}),
    ],
)
def test_every_form_gives_the_same_store(workdir, form, name, splits):
    store, found = prepared(name, source=str(form(workdir / "in")))
    assert found == splits
    seeds = [2 * number + i for number in CLASSES.values() for i in range(2)]
    assert np.array_equal(store.images, [pixels(seed, 32, 32) for seed in seeds])


def test_an_edit_to_an_unpacked_pickle_is_a_change(workdir):
    folder = unpacked(workdir)
    before = content_digest([folder], LAYOUTS["cifar_fs"])
    (folder / "test").write_bytes(pickle.dumps({"data": []}))
    assert content_digest([folder], LAYOUTS["cifar_fs"]) != before
    with pytest.raises(UserError, match="test lacks CIFAR-100's `data`"):
        Source([folder], LAYOUTS["cifar_fs"])


def test_the_archive_is_recognised(workdir):
    assert recognise([archive(workdir)], LAYOUTS.values()).name == "cifar_fs"

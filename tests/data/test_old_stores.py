"""Stores that an earlier reader made: right ones keep their runs, and misread ones do not."""

import io
import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from metamargin.data import store_check
from metamargin.data.store import Store, write_arrays
from metamargin.jobs import data as jobs
from metamargin.planning.datasets import dataset, image_set
from metamargin.storage.files import write_text
from metamargin.storage.naming import digest
from tests.data.source_files import pack, pixels, png

pytestmark = pytest.mark.usefixtures("workdir")
RAMP = np.linspace(0, 1, 64).reshape(8, 8)


def planned(source):
    return image_set("scans", {"source": source}, [Path()])


def first_release(source, white, dtype="u2"):
    """Write a source and its store. That release took 65,535 for white in any deep image."""
    values = (RAMP * white).astype(dtype)
    Image.fromarray(values).save(buffer := io.BytesIO(), "PNG")
    pack(Path(source), {f"{name}/1.png": buffer.getvalue() for name in "ab"})
    grey = (values * (255 / np.iinfo(dtype).max)).round().astype("u1")
    images = planned(source)
    write_arrays(Path(images.folder), dict.fromkeys("ab", np.dstack([grey] * 3)[None]), {})
    index = json.loads((path := Path(images.folder, "index.json")).read_bytes())
    del index["checksum"], index["reader"]
    path.write_text(json.dumps(index))
    return images


@pytest.mark.parametrize("source", ["scans", "scans.zip"])
def test_a_misread_store_gives_way_to_a_new_one_with_new_runs(source):
    old = first_release(source, 4095)
    new = planned(source)
    assert dataset("scans", {}, [new]).key != dataset("scans", {}, [old]).key
    jobs.prepare(new, 1)
    assert Store.open(Path(new.folder)).images.max() == 255
    assert Store.open(Path(old.folder)).images.max() == 16
    assert planned(source) == new


@pytest.mark.parametrize(("white", "dtype"), [(65535, "u2"), (255, "u1"), (16, "u1")])
def test_a_store_that_was_right_stays_and_is_compared_once(white, dtype, monkeypatch):
    old = first_release("scans.zip", white, dtype)
    assert planned("scans.zip") == old
    monkeypatch.delattr(Store, "agrees_with")
    assert planned("scans.zip") == old


def test_what_the_second_release_renamed_is_found_even_without_its_store():
    old = first_release("scans", 4095)
    shutil.rmtree("resources")
    key = digest(content=old.content, layout="folders", store_size=160, rescaled=True)
    Path(f"resources/stores/scans-{key}").mkdir(parents=True)
    assert planned("scans").key == key
    shutil.rmtree("resources")
    write_text(Path("results/mine/study.json"), json.dumps({"key": digest(images=[key])}))
    assert planned("scans").key == key


def test_a_later_reader_checks_todays_stores(monkeypatch):
    folder = Path("store")
    write_arrays(folder, {"a": np.zeros((1, 2, 2, 3), "u1")}, {})
    assert not store_check.has_older_reader(folder)
    monkeypatch.setattr(store_check, "READER", store_check.READER + 1)
    assert store_check.has_older_reader(folder)


def test_planning_without_the_image_libraries_says_what_it_could_not_check(monkeypatch, caplog):
    old = first_release("scans.zip", 4095)
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "metamargin.data.store", None)
        assert planned("scans.zip") == old and "could not be checked" in caplog.text
    assert planned("scans.zip") != old


def second_release(source, files, classes):
    """Write a source, and a store of the given classes as that release's."""
    pack(Path(source), files)
    images = planned(source)
    write_arrays(Path(images.folder), {x: pixels(seed)[None] for x, seed in classes.items()}, {})
    path = Path(images.folder, "index.json")
    path.write_text(json.dumps(json.loads(path.read_bytes()) | {"reader": 2}))
    return images


def test_an_archive_whose_unlabelled_folder_was_a_class_gets_a_new_store():
    classes = {"a": 0, "b": 1, "no_label": 2}
    files = {f"{name}/1.png": png(seed) for name, seed in classes.items()}
    assert second_release("scans.zip", files, classes) != planned("scans.zip")


def test_a_folder_is_not_decoded_again_for_a_reader_that_changed_only_labels(monkeypatch):
    old = second_release("scans", {"a/1.png": png(0), "b/1.png": png(1)}, {"a": 0, "b": 1})
    monkeypatch.delattr(Store, "agrees_with")
    assert planned("scans") == old

"""Identical images: which of them are left out, and which datasets get new runs for that."""

import io
import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from metamargin.data.episodes import Episodes, EpisodeSpec
from metamargin.data.splits import Split
from metamargin.datasets import notes
from metamargin.errors import UserError
from metamargin.jobs import data as jobs
from metamargin.planning import datasets
from metamargin.storage.files import read_record, write_record
from metamargin.storage.naming import digest
from tests.data.source_files import pack, pixels, png

pytestmark = pytest.mark.usefixtures("workdir")
#: By name, the test class comes first.
FOLDERS = ["test/a", "val/b", "train/c", "train/d"]


def files(first_seed=0, prefix=""):
    folders = [folder.replace("/", f"/{prefix}") for folder in FOLDERS]
    seeds = iter(range(first_seed, first_seed + 12))
    return {f"{folder}/{i}.png": png(next(seeds)) for folder in folders for i in range(3)}


def bitmap(seed):
    Image.fromarray(pixels(seed)).save(buffer := io.BytesIO(), "BMP")
    return buffer.getvalue()


def planned(*sources, **settings):
    sets = [datasets.image_set(name, {"source": name, **settings}, [Path()]) for name in sources]
    return datasets.Splitting(datasets.dataset("mine", {}, sets), sets)


def made(job):
    for images in job.image_sets:
        jobs.prepare(images, 1)
    jobs.split(job)
    return Split.open(Path(job.path))


def names(split, part):
    subset = split.subsets[part]
    return [f"{subset.class_of(row)}/{subset.store.names[row]}" for row in subset.rows]


def under_tables(split):
    return " ".join(note for facts in split.facts for note in notes(facts))


def as_released(*sources):
    """Leave a split and an evaluation that kept all copies, under the name that releases gave."""
    kept, plain = planned(*sources, drop_duplicates=False), planned(*sources).dataset
    made(kept)
    record = read_record(Path(kept.path), "split")
    shutil.rmtree(kept.dataset.folder)
    for facts in record["facts"]:
        facts.pop("drops_copies", None)
    write_record(Path(plain.split), "split", record)
    evaluation = {"training": {"run": {"data": plain.key}}, "data": record["facts"]}
    write_record(Path("results/runs/mine/run/evaluated-1.json"), "evaluation", evaluation)
    return plain.key


@pytest.mark.parametrize("source", ["set", "set.zip"])
def test_copies_are_left_out_of_the_later_split_and_counted(source):
    copies = {"test/a/05.png": png(6), "test/a/1b.bmp": bitmap(1), "train/d/9.png": png(7)}
    pack(Path(source), files() | copies | {"val/b/9.png": png(8)})
    split = made(planned(source))
    assert names(split, "test") == ["a/0.png", "a/1.png", "a/2.png"]
    assert [len(names(split, part)) for part in ("train", "validation")] == [6, 3]
    assert under_tables(split) == f"{source}: Left out as copies of other images: 4."
    drawn = Episodes.draw(split, "test", EpisodeSpec(1, 1, 2), 9).rows
    assert (np.sort(drawn) == split.subsets["test"].rows).all()
    with pytest.raises(UserError, match=r"has 3 images.*copies"):
        Episodes.draw(split, "test", EpisodeSpec(1, 2, 2), 1)


def test_false_keeps_them_and_says_so():
    pack(Path("set"), files() | {"test/a/8.png": png(0), "test/a/9.png": png(6)})
    dropping, keeping = planned("set"), planned("set", drop_duplicates=False)
    assert dropping.path != keeping.path
    text = under_tables(made(keeping))
    assert "same class: 1 of 14" in text and "1 test image also appears in training" in text


def test_across_domains_the_copy_that_would_test_is_left_out():
    pack(Path("first"), files() | {"train/c/large.png": png(99, 20, 20)})
    repeated = {f"test/z/{i}.png": png(i) for i in range(3)}
    pack(Path("second"), files(20, "x") | repeated | {"test/xa/9.png": png(7)})
    split = made(planned("first", "second"))
    assert len(names(split, "train")) == 13
    assert names(split, "test") == ["xa/0.png", "xa/1.png", "xa/2.png"]
    assert "copies of other images: 4." in under_tables(split) and "'z'" in under_tables(split)


def test_a_benchmark_keeps_its_images_and_the_users_copy_of_one_goes():
    birds = {f"{i}.Bird/{j}.png": png(50 + i) for i in range(4) for j in range(2)}
    pack(Path("birds"), birds)
    pack(Path("set"), files() | {"train/c/9.bmp": bitmap(53)})
    sets = [*planned("set").image_sets, *planned("birds", layout="cub").image_sets]
    split = made(datasets.Splitting(datasets.dataset("mine", {}, sets), sets))
    assert len(names(split, "test")) == 2 and len(names(split, "train")) == 12


@pytest.mark.parametrize("wiped", [False, True])
@pytest.mark.parametrize("sources", [["set.zip"], ["set.zip", "other"]])
@pytest.mark.parametrize("has_copies", [False, True])
def test_only_a_dataset_with_copies_gets_new_runs(has_copies, sources, wiped):
    folder = "train/c" if len(sources) == 1 else "train/d"
    copy = {f"{folder}/9.bmp": bitmap(0 if len(sources) == 1 else 20)}
    pack(Path("set.zip"), files() | (copy if has_copies else {}))
    pack(Path("other"), files(20, "x"))
    old = as_released(*sources)
    if wiped:
        shutil.rmtree("resources")
    job = planned(*sources)
    assert (job.dataset.key != old) == has_copies
    assert planned(*sources, drop_duplicates=False).dataset.key == old
    assert ("copies" in under_tables(made(job))) == has_copies
    assert planned(*sources) == job
    shutil.rmtree("results")
    assert planned(*sources) == job


def test_planning_finds_old_copies_with_only_snakemakes_libraries(monkeypatch):
    pack(Path("set"), files() | {"test/a/9.bmp": bitmap(0)})
    old = as_released("set")
    for module in ("metamargin.data.store", "metamargin.data.splits", "numpy", "PIL"):
        monkeypatch.setitem(sys.modules, module, None)
    assert planned("set").dataset.key != old


@pytest.mark.parametrize("settings", [{}, {"drop_duplicates": True}])
def test_a_dataset_that_was_never_run_with_its_copies_keeps_its_key(settings):
    pack(Path("set"), files() | {"test/a/9.png": png(0)})
    job = planned("set", **settings)
    content = job.image_sets[0].content
    store = digest(content=content, layout="folders", store_size=160, reading=settings or None)
    assert job.dataset.key == digest(images=[store])
    assert len(names(made(job), "test")) == 3 and planned("set", **settings) == job
    assert json.loads(Path(job.path).read_text())["facts"][0]["shared_images"] == 0

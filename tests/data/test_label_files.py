"""Files of labels as public datasets and annotation tools write them."""

import json
import shutil
from collections import Counter
from pathlib import Path

import pytest

from metamargin.cli import main
from metamargin.data.layout import FOLDERS
from metamargin.data.sources.source import Source
from metamargin.data.store import Store
from metamargin.errors import UserError
from metamargin.inference.images import examples_in
from metamargin.jobs import data as jobs
from metamargin.planning.datasets import image_set
from tests.data.source_files import pack, png

pytestmark = pytest.mark.usefixtures("workdir")
INPUTS = Path(__file__).parents[1] / "inputs"
TREES = ("ash", "birch", "cedar")
CLASSES = {
    "competition": dict.fromkeys(TREES, 6),
    "path_and_label_list": dict.fromkeys("012", 9),
    "untagged_folder": dict.fromkeys(TREES, 5),
    "one_hot_csv": dict.fromkeys(TREES, 10),
    "split_json": dict.fromkeys(TREES, 6),
}
#: Eight images, of which the first four are ashes.
LABELS = {f"p{i}.png": TREES[i // 4] for i in range(8)}


def lines(form, header=""):
    return header + "".join(form.format(name, label) + "\n" for name, label in LABELS.items())


def source_with(files, folders=("images",) * 8, name="set"):
    images = {f"{folders[i]}/{image}": png(i) for i, image in enumerate(LABELS)}
    return pack(Path(name), images | {file: text.encode() for file, text in files.items()})


def labels_of(*paths):
    return {file.name: label.name for file, label in Source(paths).labels.items()}


def planned(source):
    return image_set("mine", {"source": str(source)}, [Path()])


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize("name", CLASSES)
def test_a_study_inspect_and_the_support_find_the_same_classes(name, zipped, capsys):
    source = Path(shutil.make_archive(name, "zip", INPUTS, name)) if zipped else INPUTS / name
    jobs.prepare(images := planned(source), 1)
    for classes in (Store.open(Path(images.folder)).classes, examples_in(source)):
        assert {label: len(found) for label, found in classes.items()} == CLASSES[name]
    assert main(["inspect", str(source)]) == 0
    assert "smallest first: 3\n" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("source", "counts"),
    [
        ("split_json", {"train": 12, "validation": 3, "test": 3}),
        ("split_json/split_pets.json", {"train": 12, "validation": 3, "test": 3}),
        ("one_hot_csv", {"train": 18, "validation": 6, "test": 6}),
        ("path_and_label_list", {"train": 18, "validation": 9}),
        ("path_and_label_list/meta/train.txt", {"train": 18}),
    ],
)
def test_each_image_has_its_split(source, counts):
    assert Counter(label.part for label in Source([INPUTS / source]).labels.values()) == counts


@pytest.mark.parametrize(
    ("source", "folder"), [("competition", "test_images"), ("untagged_folder", "no_label")]
)
def test_unlabelled_images_are_noted_under_the_tables(source, folder):
    (note,) = (note for note in Source([INPUTS / source]).notes if note.affects_results)
    assert f"left out: 6, such as {folder}/" in note.text and "class_depth" not in note.text


def test_unlabelled_images_make_no_class_wherever_they_are_marked():
    nested = source_with({}, ["tagged/ash"] * 3 + ["Unlabeled"] + ["tagged/birch"] * 4)
    marked = lines("{},{}").replace("p3.png,ash", "p3.png,unlabelled")
    expected = {name: label for name, label in LABELS.items() if name != "p3.png"}
    assert labels_of(nested) == labels_of(source_with({"l.csv": marked}, name="b")) == expected
    (nested / "tagged/no_label").mkdir()
    assert not Source([nested]).empty


RECORDS = [{"file_name": name, "label": label} for name, label in LABELS.items()]
READ = {
    "labels.txt": lines("{} {}"),
    "with_header.txt": lines("{}   {}", "# made in May\nimage class\n"),
    "tabs.txt": lines("{}\t{}\tx", "file\tlabel\tnote\n"),
    "mapping.json": json.dumps(LABELS),
    "pairs.json": json.dumps([*LABELS.items()]),
    "records.json": json.dumps(RECORDS),
    "metadata.jsonl": "\r".join(map(json.dumps, RECORDS)),
    "one_hot.csv": lines("{},{}", "image,ash,birch\n")
    .replace(",ash\n", ",1.0,0.0\n")
    .replace("g,birch", "g,0,1.00E+00"),
}


@pytest.mark.parametrize("file", READ)
def test_each_kind_is_read_in_place_as_the_source_and_across_storage_folders(file):
    source = source_with({file: READ[file], "README.txt": "See p0.png for an ash.\n\nThanks"})
    batches = source_with({file: READ[file]}, ["batch_0", "batch_1"] * 4, "batches.zip")
    assert labels_of(source) == labels_of(source / file) == labels_of(batches) == LABELS


def test_a_competitions_other_tables_are_passed_over():
    files = {
        "labels.csv": lines("{},{}", "id,breed\n").replace(".png", ""),
        "test.csv": "id\np0\n",
        "sample_submission.csv": "id,breed\np0,birch\n",
    }
    source = source_with(files, ["train_images"] * 8)
    assert labels_of(pack(source, {"test_images/t.png": png(9)})) == LABELS


def test_classes_that_share_a_name_in_a_split_file_stay_apart():
    rows = [[name, TREES.index(label), "crane"] for name, label in LABELS.items()]
    source = source_with({"split.json": json.dumps({"train": rows})})
    assert [*Source([source]).names] == ["crane (0)", "crane (1)"]


def test_a_one_hot_column_may_be_called_like_a_column_of_labels():
    rows = "p0.png,1,0,0\np1.png,0,1,0\np2.png,0,0,1"
    source = source_with({"l.csv": f"file,target,tank,truck\n{rows}"})
    assert [*Source([source]).names] == ["target", "tank", "truck"]


@pytest.mark.parametrize(
    ("marks", "message"), [("1,1", "marks 2"), ("0,0", "marks 0"), ("1,#N/A", "has '#N/A'")]
)
def test_a_one_hot_row_needs_one_class(marks, message):
    source = source_with({"l.csv": READ["one_hot.csv"].replace("1.0,0.0", marks, 1)})
    with pytest.raises(UserError, match=rf"Row 2 of set/l\.csv {message}"):
        Source([source])


COCO = {
    "images": [{"id": i, "file_name": name} for i, name in enumerate(LABELS)],
    "categories": [{"id": i, "name": name} for i, name in enumerate(TREES)],
}
UNREAD = {
    "coco.json": json.dumps(COCO),
    "cut.json": json.dumps(RECORDS)[:-30],
    "cvat.xml": lines('<image name="{}"><tag label="{}"/></image>'),
    "survey.csv": lines("{},{},x", "photo,diagnosis,note\n"),
    "survey.jsonl": lines('{{"file_name": "{}", "diagnosis": "{}"}}'),
    "image_labels.txt": lines("{} {}").replace(".png", ""),
    "imagelabels.mat": "MATLAB",
    "labels.xlsx": "PK",
}


@pytest.mark.parametrize("folders", [["images"] * 8, ["may", "june"] * 4], ids=["flat", "nested"])
@pytest.mark.parametrize("file", UNREAD)
def test_a_file_that_may_hold_the_labels_is_named(file, folders):
    source = source_with({file: UNREAD[file]}, folders)
    for path in (source, source / file, source_with({file: UNREAD[file]}, folders, "set.zip")):
        with pytest.raises(UserError, match=file) as caught:
            Source([path])
        assert "damaged" not in str(caught.value)


def test_class_depth_chooses_the_folders():
    files = {file: text for file, text in UNREAD.items() if file != "survey.csv"}
    source = source_with(files, ["may", "june"] * 4)
    assert len(Source([source], FOLDERS.read_with({"class_depth": 1})).names) == 2


def test_a_file_that_corrects_class_folders_or_another_file_gets_a_message():
    corrected = {"train.txt": READ["labels.txt"].replace("ash", "birch", 1)}
    with pytest.raises(UserError, match=r"other classes than set/train\.txt"):
        Source([source_with(corrected, [*LABELS.values()])])
    with pytest.raises(UserError, match=r"b/train\.txt"):
        Source([source_with(corrected | {"l.csv": lines("{},{}")}, name="b")])


HARMLESS = {
    "README.txt": "Trees, such as p0.png and p5.png.\n\nBy class.\n\nThanks",
    "labels.txt": "ash\nbirch\n",
    "train.txt": lines("{1}/{0}"),
    "val.txt": lines("{1}/{0} {1}_tree"),
    "captions.txt": lines("{0}\tA photo of the {1} called {0} here"),
    "metadata.jsonl": lines('{{"file_name": "{0}", "text": "Photo {0}"}}'),
    "coco.json": UNREAD["coco.json"],
    "sizes.csv": lines("{},{},8", "photo,kind,width\n"),
    "meta/train.txt": lines("{} {}"),
}


@pytest.mark.parametrize("file", HARMLESS)
def test_class_folders_keep_their_key_beside_a_file_that_agrees_or_has_no_labels(file):
    plain = planned(source_with({}, [*LABELS.values()])).key
    assert planned(source_with({file: HARMLESS[file]}, [*LABELS.values()])).key == plain


def test_beside_an_archive_only_a_file_of_labels_counts_in_the_key():
    source_with({}, name="set/images.zip")
    plain = planned("set").key
    assert planned(pack(Path("set"), {"README.txt": b"x", "info.json": b"{}"})).key == plain
    assert planned(pack(Path("set"), {"l.txt": READ["labels.txt"].encode()})).key != plain
    assert labels_of(Path("set")) == LABELS

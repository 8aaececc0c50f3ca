"""Every form of miniImageNet gives the same store."""

import pickle
from collections import Counter

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest

from metamargin.data.prepare import prepare
from metamargin.data.sources.source import Source
from metamargin.data.store import Store
from metamargin.datasets import BENCHMARKS, LAYOUTS
from metamargin.errors import UserError
from tests.data.source_files import pack, pixels, png

CLASSES = {"train": "n01532829", "val": "n01855672", "test": "n01930112"}
#: The part, class, file name and seed of each image.
IMAGES = [
    (part, wnid, f"{wnid}{i}.jpg", 3 * c + i)
    for c, (part, wnid) in enumerate(CLASSES.items())
    for i in range(3)
]


def class_folders(folder):
    return pack(folder, {f"{wnid}/{name}": png(seed) for _, wnid, name, seed in IMAGES})


def three_archives(folder):
    for part in CLASSES:
        files = {f"{p}/{w}/{name}": png(seed) for p, w, name, seed in IMAGES[::-1] if p == part}
        pack(folder / f"mini_{part}.tar.gz", files)


def split_by_image(folder):
    paths = ["train/{}/0.jpg", "train/{}/1.jpg", "val/{}/0.jpg"]
    pack(folder, {paths[seed % 3].format(wnid): png(seed) for _, wnid, _, seed in IMAGES})


def csv_files(folder):
    files = {f"images/{name}": png(seed) for _, _, name, seed in IMAGES}
    styles = [("utf-8-sig", ",", "\r\n"), ("utf-16", "\t", "\r\n"), ("cp1252", ";", "\r")]
    for part, (encoding, comma, newline) in zip(CLASSES, styles, strict=True):
        rows = [("Filename", "label"), *((n, f'"{w}"') for p, w, n, _ in IMAGES if p == part)]
        text = "".join(comma.join(row) + newline for row in [*rows, ("", "")])
        files[f"{part}.csv"] = text.encode(encoding)
    return pack(folder, files)


def write_parquet(path, rows):
    records = [{"image": {"bytes": png(s), "path": name}, "label": i} for name, s, i in rows]
    path.parent.mkdir(parents=True, exist_ok=True)
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), path, row_group_size=2)
    return path


def hugging_face(folder):
    ids = sorted(BENCHMARKS["mini_imagenet"].splits)
    rows = [(name, seed, ids.index(wnid)) for _, wnid, name, seed in IMAGES]
    write_parquet(folder / "data/train-00000-of-00001.parquet", rows[::2])
    write_parquet(folder / "data/validation-00000-of-00001.parquet", rows[1::2])
    write_parquet(folder / "data/test-00000-of-00001.parquet", [("extra.jpg", 99, 0)])


def pickles(folder):
    files = {}
    for (part, wnid), protocol in zip(CLASSES.items(), [2, 4, 5], strict=True):
        images = np.stack([pixels(seed) for p, _, _, seed in IMAGES if p == part])
        content = {"image_data": images, "class_dict": {wnid: list(np.arange(3))}}
        files[f"mini-imagenet-cache-{part}.pkl"] = pickle.dumps(content, protocol)
    pack(folder, files)


def test_the_official_split():
    assert Counter(BENCHMARKS["mini_imagenet"].splits.values()) == {
        "train": 64,
        "validation": 16,
        "test": 20,
    }


@pytest.mark.parametrize(
    "form", [class_folders, three_archives, split_by_image, csv_files, hugging_face, pickles]
)
def test_every_form_gives_the_same_store(tmp_path, form):
    form(tmp_path / "in")
    options = {
        "dataset": "mini",
        "layout": LAYOUTS["mini_imagenet"],
        "store_size": 160,
        "threads": 2,
    }
    prepare([tmp_path / "in"], tmp_path / "out", **options)
    store = Store.open(tmp_path / "out")
    assert store.parts == {"n01532829": "train", "n01855672": "validation", "n01930112": "test"}
    assert store.classes == {w: range(3 * c, 3 * c + 3) for c, w in enumerate(CLASSES.values())}
    assert np.array_equal(store.images, [pixels(seed) for *_, seed in IMAGES])


def test_a_python_2_pickle(tmp_path):
    def text(value):
        return b"U" + bytes([len(value)]) + value

    data = bytes(range(200, 212))
    dtype = b"cnumpy\ndtype\n(U\x02u1K\x00K\x01tR(K\x03U\x01|NNNI-1\nI-1\nK\x00tb"
    empty = b"cnumpy.core.multiarray\n_reconstruct\n(cnumpy\nndarray\n(K\x00tU\x01btR"
    array = empty + b"(K\x01(K\x01K\x02K\x02K\x03t" + dtype + b"\x89" + text(data) + b"tb"
    classes = b"}" + text(b"n01532829") + b"]K\x00as"
    content = b"\x80\x02}(" + text(b"image_data") + array + text(b"class_dict") + classes + b"u."
    (example,) = Source([pack(tmp_path, {"a.pkl": content})], LAYOUTS["mini_imagenet"]).examples()
    assert (example.label, example.data.tobytes()) == ("n01532829", data)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (pickle.dumps(print), r"names builtins\.print"),
        (pickle.dumps(np.array([None])), "names an array of type object"),
        (pickle.dumps({"data": np.zeros(3)}), "must hold a dictionary"),
        (pickle.dumps(np.zeros(99))[:-50], "cut off"),
    ],
    ids=["function", "objects", "other keys", "cut off"],
)
def test_other_pickles_are_refused(tmp_path, content, message):
    with pytest.raises(UserError, match=message):
        Source([pack(tmp_path, {"a.pkl": content})], LAYOUTS["mini_imagenet"])


def test_bad_parquet_files(tmp_path):
    path = write_parquet(tmp_path / "train-0.parquet", [("a.jpg", 0, -1)])
    with pytest.raises(UserError, match=r"Row 0 .* no class"):
        Source([path], LAYOUTS["mini_imagenet"])
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(UserError, match="cut off"):
        Source([path], LAYOUTS["mini_imagenet"])
    pyarrow.parquet.write_table(pyarrow.table({"text": ["a"]}), path)
    with pytest.raises(UserError, match="needs the columns"):
        Source([path], LAYOUTS["mini_imagenet"])


def test_a_foreign_class_is_an_error(tmp_path):
    pack(class_folders(tmp_path), {"cat/1.png": png()})
    with pytest.raises(UserError, match="'cat', which is not among"):
        Source([tmp_path], LAYOUTS["mini_imagenet"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("filename,label\ngone.jpg,n01532829", r"lists gone\.jpg, which is missing"),
        ("filename,label\nn015328290.jpg,n01855672", "listed twice"),
        ("filename,label\nn018556720.jpg", "Row 2 of"),
        ("", "must start with the column names"),
    ],
)
def test_mistakes_in_a_csv_file(tmp_path, text, message):
    (csv_files(tmp_path) / "val.csv").write_text(text)
    with pytest.raises(UserError, match=message):
        Source([tmp_path], LAYOUTS["mini_imagenet"])


def test_csv_files_serve_other_datasets_too(tmp_path):
    assert Source([csv_files(tmp_path)]).parts["n01855672"] == "validation"

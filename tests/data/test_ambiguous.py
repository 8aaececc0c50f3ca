"""Sources that could be read in more than one way. Each is read rightly, or says what to set."""

import io
import os
import pickle
import random
import shutil
import sys
import zipfile
from collections import defaultdict
from pathlib import Path

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
from PIL import Image, PngImagePlugin

import metamargin
from metamargin import datasets
from metamargin.cli import main
from metamargin.data import decode
from metamargin.data.episodes import Episodes, EpisodeSpec
from metamargin.data.layout import FOLDERS
from metamargin.data.sources.entry import Entry, File
from metamargin.data.sources.listing import Listing
from metamargin.data.sources.source import Source
from metamargin.data.splits import Images, Split, write_split
from metamargin.data.store import Store
from metamargin.errors import UserError
from metamargin.jobs import data as jobs
from metamargin.planning.datasets import image_set
from metamargin.storage.files import write_csv, write_text
from tests.data.source_files import pack, pixels, png
from tests.small import PARTS, pictures

pytestmark = pytest.mark.usefixtures("workdir")
INPUTS = Path(__file__).parents[1] / "inputs"


def planned(source, **settings):
    paths = [*map(str, source)] if isinstance(source, list) else str(source)
    return image_set("mine", {"source": paths, **settings}, [Path()])


def stored(source, **settings):
    jobs.prepare(job := planned(source, **settings), 1)
    return Store.open(Path(job.folder))


def split_of(*sources, **settings):
    sets = [planned(each, **settings) for each in sources]
    for each in sets:
        jobs.prepare(each, 1)
    write_split(Path("split.json"), [Images("mine", FOLDERS, x.folder, x.split) for x in sets])
    return Split.open(Path("split.json"))


def under_tables(split):
    return " ".join(note for facts in split.facts for note in datasets.notes(facts))


def tiff(values):
    Image.fromarray(values).save(buffer := io.BytesIO(), "TIFF")
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("dtype", "low", "high"),
    [
        ("u2", 0, 1023),
        ("u2", 0, 4095),
        ("u2", 0, 65535),
        ("i4", 0, 2**20 - 1),
        ("f4", 0, 1.01),
        ("f4", -3, 900),
    ],
)
def test_deep_images_share_one_scale_that_keeps_their_greys(dtype, low, high):
    ramp = np.linspace(low, high, 256).reshape(16, 16)
    halved = low + (ramp - low) / 2
    store = stored(
        pack(
            Path("scans"),
            {"a/1.tif": tiff(ramp.astype(dtype)), "b/1.tif": tiff(halved.astype(dtype))},
        )
    )
    expected = np.arange(256).reshape(16, 16, 1) / np.array([1, 2]).reshape(2, 1, 1, 1)
    assert np.abs(store.images - expected).max() <= 1
    assert store.levels == pytest.approx([low, high]) and "share one scale" in store.notes[-1].text


@pytest.mark.parametrize("file", sorted(INPUTS.glob("deep_tiff/ramps/*")), ids=lambda x: x.stem)
def test_an_instruments_ramp_keeps_its_greys(file):
    store = stored(pack(Path("scans"), {f"{x}/1.tif": file.read_bytes() for x in "ab"}))
    assert len(np.unique(store.images)) > 100 and np.ptp(store.images) > 200


def test_a_model_keeps_its_datasets_scale():
    images = {
        f"{part}/{name}/{i}.tif": each[..., 0].astype("u2") * 16
        for name, part in PARTS.items()
        for i, each in enumerate(pictures(name))
    }
    pack(Path("scans"), {name: tiff(each) for name, each in images.items()})
    model = metamargin.train(
        "scans", "proto_net", way=2, shot=1, query=1, image_size=16, train_episodes=0
    )
    dark = np.full((8, 8), 1024, "u2")
    assert model.preprocess(Image.fromarray(dark)).equal(model.preprocess(np.full((8, 8), 64)))


def test_groups_of_classes_get_a_note_whose_advice_works(capsys):
    split = split_of(INPUTS / "nested_classes")
    assert "`class_depth: 2`" in under_tables(split)
    with pytest.raises(UserError, match="class_depth: 2"):
        Episodes.draw(split, "test", EpisodeSpec(5, 1, 1), 1)
    store = stored(INPUTS / "nested_classes", class_depth=2)
    assert len(store.classes) == 12 and "script_a/character00" in store.classes and not store.notes
    assert main(["inspect", str(INPUTS / "nested_classes"), "--class-depth", "2"]) == 0
    assert "smallest first: 12" in capsys.readouterr().out


def test_a_splits_one_folder_of_unlabelled_images_is_no_class():
    store = stored(INPUTS / "unlabelled_val_folder")
    assert len(store.classes) == 6 and "images" not in store.classes
    assert "belong to no class are left out" in store.notes[0].text


def test_any_nesting_is_read_rightly_or_says_what_to_set():
    rightly = 0
    for seed in range(400):
        chance, truth = random.Random(seed), {}
        levels = chance.sample(["split", "group"], chance.randint(0, 2))
        wrappers, inner = (
            chance.choice([[], ["data"], ["a", "images"]]),
            chance.choice([[], ["images"]]),
        )
        names = chance.sample(["train", "images", "test", "cat", "dog", "owl", "elk", "fox"], 6)
        for part in ("train", "val", "test") if "split" in levels else [""]:
            for group in ("g", "h") if "group" in levels else [""]:
                # The same names in every split and group, or other ones.
                for name in names if seed % 2 or not levels else (x + part + group for x in names):
                    above = [{"split": part, "group": group}[each] for each in levels]
                    for number in range(2):
                        file = File(
                            Path("source"),
                            (*wrappers, *above, name, *inner),
                            f"{part}{group}{name}{number}.png",
                        )
                        truth[file] = (group, name)

        def read(depth, truth=truth):
            entries = [Entry(file, bytes) for file in truth]
            listing = Listing([Path("source")], entries, FOLDERS.read_with({"class_depth": depth}))
            found = defaultdict(set)
            for file, label in listing.labels.items():
                found[label.name].add(truth[file])
            right = len(listing) == len(truth) and sorted(map(len, found.values())) == [1] * len(
                {*truth.values()}
            )
            return right, any(
                "class_depth" in note.text and note.affects_results for note in listing.notes
            )

        right, warned = read(None)
        assert right or warned, seed
        assert read(1 + ("group" in levels))[0], seed
        rightly += right
    assert 100 < rightly < 400


def test_folders_that_swap_names_are_other_data():
    for name, value in (("a", 0), ("b", 9)):
        Path("set", name).mkdir(parents=True)
        Image.new("L", (4, 4), value).save(f"set/{name}/1.bmp")
        os.utime(f"set/{name}/1.bmp", (1, 1))
    before = planned("set").key
    for old, new in ("ac", "ba", "cb"):
        Path("set", old).rename(f"set/{new}")
    assert planned("set").key != before


def test_a_source_that_changes_after_planning_leaves_no_store():
    job = planned(pack(Path("set"), {"a/1.png": png(1), "b/1.png": png(2)}))
    Path("set/a/1.png").write_bytes(png(3))
    with pytest.raises(UserError, match="has changed since the study started"):
        jobs.prepare(job, 1)
    assert not Path(job.folder, "index.json").exists() and len(stored("set").images) == 2


def test_the_label_column_is_stated_and_can_be_chosen():
    table = b"file,species,class\n1.png,oak,x\n2.png,elm,y\n"
    source = pack(Path("set"), {"1.png": png(1), "2.png": png(2), "labels.csv": table})
    (note,) = stored(source).notes
    assert note.affects_results and "`class` gives" in note.text and "{label: species}" in note.text
    assert [*stored(source, columns={"label": "species"}).classes] == ["elm", "oak"]
    with pytest.raises(UserError, match="Its columns are: file, species, class"):
        stored(source, columns={"label": "kind"})
    (source / "labels.csv").write_bytes(table.replace(b"species,class", b"label,label"))
    with pytest.raises(UserError, match="two columns `label`"):
        stored(source)


def test_a_zip_whose_names_would_merge_is_refused():
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name in ("AA1", "AA2"):
            archive.writestr(f"{name}/1.png", png())
    Path("set.zip").write_bytes(buffer.getvalue().replace(b"AA", "表".encode("cp932")))
    with pytest.raises(UserError, match="Unpack it"):
        Source([Path("set.zip")])


@pytest.mark.parametrize("form", ["folder", "files", "subfolders"])
def test_a_table_in_each_splits_folder(form):
    source = Path(shutil.copytree(INPUTS / "metadata_per_part", "set"))
    for image in [*source.rglob("*.png")] if form == "subfolders" else []:
        (image.parent / "images").mkdir(exist_ok=True)
        image.rename(image.parent / "images" / image.name)
    store = stored(sorted(source.rglob("*.csv")) if form == "files" else source)
    assert len(store.parts) == 6 and (store.parts["fir"], store.parts["beech"]) == ("test", "train")


@pytest.mark.parametrize(
    ("source", "columns"),
    [
        ("parquet_columns", {"image": "img", "label": "fine_label"}),
        ("label_studio_csv/export.csv", {"label": "choice"}),
    ],
)
def test_other_columns_are_listed_and_then_read(source, columns):
    with pytest.raises(UserError, match=f"Its columns are: .*{columns['label']}"):
        stored(INPUTS / source)
    assert len(stored(INPUTS / source, columns=columns).classes) == 6
    flag = ",".join(map("=".join, columns.items()))
    assert main(["inspect", str(INPUTS / source), "--columns", flag]) == 0


@pytest.mark.parametrize("cell", [bytes, lambda data: {"bytes": data, "path": "same.png"}])
def test_a_parquet_row_is_an_image_whatever_its_name(cell):
    for shard in range(2):
        rows = [{"image": cell(png(4 * shard + i)), "label": i % 2} for i in range(4)]
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), f"{shard}.parquet")
    assert [*map(len, stored(["0.parquet", "1.parquet"]).classes.values())] == [4, 4]


def test_metaoptnets_pickles_are_read_but_for_their_extra_phases():
    source = Path(shutil.copytree(INPUTS / "category_split_pickles", "set"))
    (source / "miniImageNet_category_split_train_phase_val.pickle").write_bytes(pickle.dumps({}))
    store = stored(source)
    assert [*map(len, store.classes.values())] == [2] * 6 and len({*store.parts.values()}) == 3


@pytest.mark.parametrize("form", ["large text", "broken exif", "odd tag"])
def test_sound_pixels_are_read_whatever_the_metadata(form):
    text, exif = PngImagePlugin.PngInfo(), Image.Exif()
    text.add_text("XML:com.adobe.xmp", "x" * 3_000_000, zip=True)
    exif[0x0112] = 99
    options = {
        "large text": {"pnginfo": text},
        "broken exif": {"exif": b"Exif\0\0junk"},
        "odd tag": {"exif": exif},
    }
    Image.fromarray(pixels(0)).save(buffer := io.BytesIO(), "PNG", **options[form])
    assert np.array_equal(decode.decode(buffer.getvalue(), "x", 8)[0], pixels(0))


def test_heic_is_read_or_names_its_package(monkeypatch):
    import pillow_heif

    pillow_heif.from_pillow(Image.new("RGB", (16, 16), (200, 0, 0))).save(buffer := io.BytesIO())
    assert decode.decode(buffer.getvalue(), "x", 4)[0][0, 0].tolist() == pytest.approx(
        [200, 0, 0], abs=9
    )
    monkeypatch.setattr(decode, "_formats", lambda: ["PNG"])
    with pytest.raises(UserError, match="pip install pillow-heif"):
        decode.decode(buffer.getvalue(), "x", 4)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_a_folder_named_in_latin_1_can_be_shown(capsys):
    name = os.fsdecode("café".encode("latin-1"))
    source = pack(Path("set"), {f"{name}/1.png": png(1), "b/1.png": png(2)})
    assert main(["inspect", str(source)]) == 0 and "café" in capsys.readouterr().out
    write_text(Path("page"), [*stored(source).classes][1])
    write_csv(Path("table"), ["class"], [{"class": name}])
    assert Path("table").read_text("utf-8").split()[1] == Path("page").read_text("utf-8") == "café"


def test_a_few_classes_are_pointed_to_assess_and_not_to_a_lower_way():
    split = split_of(pack(Path("set"), {f"c{i}/1.png": png(i) for i in range(6)}))
    with pytest.raises(UserError, match="metamargin assess") as caught:
        Episodes.draw(split, "test", EpisodeSpec(5, 1, 1), 1)
    assert "Lower" not in str(caught.value)

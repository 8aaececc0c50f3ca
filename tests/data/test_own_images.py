"""From a user's folder to its store: what counts, what does not, and what is refused."""

import io
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from metamargin.data.splits import Split
from metamargin.data.store import Store
from metamargin.errors import UserError
from metamargin.jobs import data as jobs
from metamargin.planning import datasets
from metamargin.planning.survey import survey
from tests.data.source_files import pack, pixels, png

pytestmark = pytest.mark.usefixtures("workdir")

PETS = {f"{name}/{i}.png": png(10 * c + i) for c, name in enumerate("abcde") for i in range(2)}
LITTER = ["notes.txt", "a/Thumbs.db", "a/._0.png", "__MACOSX/a/0.png", ".ipynb_checkpoints/0.png"]


def image_set(source, **settings):
    return datasets.image_set("pets", {"source": str(source), **settings}, [Path()])


def prepared(images):
    jobs.prepare(images, threads=1)
    return Store.open(Path(images.folder))


def saved(image, format="PNG", **options):
    buffer = io.BytesIO()
    image.save(buffer, format, **options)
    return buffer.getvalue()


def test_messy_images_give_the_store_of_clean_ones(workdir):
    colour = Image.fromarray(pixels(0, 12, 8))
    grey, palette = colour.convert("L"), colour.quantize(16)
    turned = Image.Exif()
    turned[0x0112] = 6
    forms = {
        "a/0.BMP": (colour, saved(colour, "BMP")),
        "a/1.webp": (colour, saved(colour, "WEBP", lossless=True)),
        "a/2.jpg": (colour, saved(colour)),
        "a/3.PNG": (colour, saved(colour.convert("RGBA"))),
        "a/4.tif": (colour, saved(colour.convert("CMYK"), "TIFF")),
        "b/0.png": (colour, saved(colour.rotate(90, expand=True), exif=turned)),
        "b/1.png": (grey, saved(grey)),
        "b/2.png": (grey, saved(Image.fromarray(np.asarray(grey).astype(np.uint16) * 257))),
        "b/3.gif": (palette, saved(palette, "GIF")),
        "b/4.png": (colour.resize((5, 9)), saved(colour.resize((5, 9)))),
    }
    plain = {f"{name[:3]}.png": saved(image.convert("RGB")) for name, (image, _) in forms.items()}
    messy = {name: data for name, (_, data) in forms.items()} | dict.fromkeys(LITTER, b"litter")
    wrapped = {f"My photos/{name}": data for name, data in messy.items()}
    folder = pack(workdir / "messy", wrapped)
    for name in ("a/2.jpg", "b"):
        target = (folder / "My photos" / name).rename(workdir / Path(name).name)
        (folder / "My photos" / name).symlink_to(target)

    clean = prepared(image_set(pack(workdir / "clean", plain)))
    for source in (folder, pack(workdir / "messy.zip", wrapped)):
        store = prepared(image_set(source))
        assert store.classes == clean.classes
        assert np.array_equal(store.images, clean.images)
        assert np.array_equal(store.sizes, clean.sizes)


def test_only_images_and_labels_are_noticed(workdir):
    folder = pack(workdir / "p", PETS)
    key = image_set(folder).key
    os.utime(folder / "a/0.png", (0, 0))
    pack(folder, dict.fromkeys([*LITTER, "a/notes.csv", "cover.png", "backup.zip"], b"x"))
    moved = shutil.move(folder, pack(workdir / "wrapper", {}))
    assert image_set(moved).key == image_set("wrapper").key == key
    assert image_set(pack(Path(moved), {"a/new.png": png()})).key != key


def test_a_csv_file_is_known_by_the_images_that_it_lists(workdir):
    def key(files):
        return image_set(pack(workdir / "p", files) / "l.csv").key

    first = key({"1.png": png(1), "2.png": png(2), "l.csv": b"file,label\n1.png,a\n2.png,b"})
    resaved = b"Label;File;Note\r\nb;2.png;blurred\r\na;1.png;\r\n"
    assert key({"3.png": png(3), "l.csv": resaved}) == image_set("p").key == first
    changes = [{"1.png": png(9)}, {"l.csv": b"1.png,a\n2.png,c"}, {"l.csv": resaved + b"b;3.png"}]
    assert len({first, *map(key, changes)}) == 4


def test_a_split_changes_the_dataset_and_not_the_store(workdir):
    pack(workdir / "p", PETS)
    splits = [{}, {"seed": 1}, {"test": 0.4}, {"test": ["a", "b"]}, {"test": ["b", "a"], "seed": 0}]
    sets = [image_set("p", split=split) for split in splits]
    assert len({images.folder for images in sets}) == 1
    assert len({datasets.dataset("pets", {}, [images]).key for images in sets}) == 4


def test_parts_with_the_same_classes_are_pooled_on_request(workdir):
    def split(**settings):
        images = image_set("p", **settings)
        prepared(images)
        job = datasets.Splitting(datasets.dataset("pets", {}, [images]), [images])
        jobs.split(job)
        return Split.open(Path(job.path))

    names = [f"{part}/{name}" for part in ("train", "test") for name in PETS]
    pack(workdir / "p", {name: png(seed) for seed, name in enumerate(names)})
    with pytest.raises(UserError, match="'a' of pets is in both the train and the test split"):
        split()
    assert split(split={"test": ["b"]}).subsets["test"].classes == {"b": range(4, 8)}


def test_unreadable_images_are_skipped_on_request(workdir):
    pack(workdir / "p", PETS | {"a/00.jpg": b"", "b/cut.png": png()[:99]})
    with pytest.raises(UserError, match=r"a/00\.jpg is not an image.*`skip_unreadable: true`"):
        prepared(image_set("p"))
    store = prepared(image_set("p", skip_unreadable=True))
    assert store.unreadable == ["a/00.jpg", "b/cut.png"]
    assert np.array_equal(store.images, prepared(image_set(pack(workdir / "q", PETS))).images)
    with pytest.raises(UserError, match="The class 'f' has only unreadable images"):
        prepared(image_set(pack(workdir / "p", {"f/0.png": b""}), skip_unreadable=True))


@pytest.mark.parametrize("name", ["p", "p.zip", "p.tar"])
def test_an_empty_class_folder_is_named(workdir, name):
    files = {f"w/images/{path}": PETS[path] for path in PETS} | {"w/docs/about.txt": b""}
    with pytest.raises(UserError, match=r"pets\.source: No images in .*w/images/owl\. "):
        prepared(image_set(pack(workdir / name, files | {"w/images/owl/.DS_Store": b""})))


def test_a_survey_foretells_the_store(workdir):
    images = image_set(pack(workdir / "p", PETS), split={"test": 0.4})
    counts, side = survey(images)
    assert counts == {"train": 4, "validation": 2, "test": 4}
    assert survey(images, all_train=True).images == {"train": 10}
    assert not Path(images.folder).exists()
    assert prepared(images).images.shape == (10, side, side, 3)


def test_a_survey_of_the_papers_data_needs_no_download():
    download = {"download": {"files": [], "mirrors": []}}
    images = datasets.image_set("mini_imagenet", {"layout": "mini_imagenet", **download}, [])
    assert survey(images).images == {"train": 38_400, "validation": 9_600, "test": 12_000}
    assert survey(images, all_train=True).images == {"train": 60_000}

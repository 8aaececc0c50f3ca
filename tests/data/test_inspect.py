import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

from metamargin.cli import main
from tests.data.source_files import pack, png

pytestmark = pytest.mark.usefixtures("workdir")

CLASSES = ["train/a", "train/b", "train/$x^$ é", "val/d", "val/e", "test/f", "test/g"]
FILES = {f"{name}/{i}.png": png(10 * c + i) for c, name in enumerate(CLASSES) for i in range(4)}


def report(capsys, files, *options):
    assert main(["inspect", str(pack(Path("p.zip"), files)), *options]) == 0
    return capsys.readouterr().out


def test_the_report_names_every_fault(capsys):
    faults = {"test/f/0.png": png(0), "val/d/0.png": b"", "val/owl/notes.txt": b""}
    text = report(capsys, FILES | faults | {"train/b/9.png": png(99, 20, 6)}, "--query", "2")
    for expected in (
        "28 images",
        "Width in pixels: 8 to 20, median 8",
        "4  train       $x^$ é",
        "Largest way: 2",
        "Largest shot: 1 with `query: 2`, since 'd' has 3 images",
        "p.zip/val/d/0.png is not an image",
        "Duplicates across splits: 1\n  a/0.png (train) = f/0.png (test)",
        "No images in the class folder p.zip/val/owl",
        "Contact sheet: contact-sheet.png",
    ):
        assert expected in text
    with Image.open("contact-sheet.png") as sheet:
        assert sheet.format == "PNG"


def test_a_class_in_two_parts_does_not_end_the_report(capsys):
    text = report(capsys, FILES | {"test/a/0.png": png(99)})
    assert "'a' of p.zip is in both the train and the test split" in text
    assert "No shot fits with `query: 15`" in text


@pytest.mark.parametrize(
    ("folder", "layout"), [("001.Black_footed_Albatross", "cub"), ("n01532829", "mini_imagenet")]
)
def test_the_built_in_layouts_are_recognised(capsys, folder, layout):
    files = {f"{folder}/1.jpg": png()}
    assert f"read with `layout: {layout}`" in report(capsys, files)
    assert "read with `layout: folders`" in report(capsys, files, "--layout", "folders")


def test_inspecting_does_not_import_torch():
    code = (
        f"import sys; sys.path[:] = {sys.path!r}; from metamargin.cli import main; "
        "assert main(['inspect', 'p']) == 0 and 'torch' not in sys.modules"
    )
    pack(Path("p"), FILES)
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)

"""The memory of `predict`, the time of `assess`, and whether a kept classifier says the same.

    python -m benchmarks.classifier memory CUB_200_2011/images MODEL
    python -m benchmarks.classifier agreement CUB_200_2011/images MODEL PYTHON
    python -m benchmarks.classifier assess omniglot/images_background MODEL

PYTHON is the interpreter of an environment that has onnxruntime and Pillow, and no torch.
"""

import csv
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image

WAY, SHOT, PHOTOS = 10, 8, 500
ONNX_PROGRAM = """
import importlib.util, json, pathlib, numpy, onnxruntime
from PIL import Image, ImageOps

assert not importlib.util.find_spec("torch")
session = onnxruntime.InferenceSession("kept.onnx")
classes = json.loads(session.get_modelmeta().custom_metadata_map["classes"])
for path in sorted(pathlib.Path("new").iterdir()):
    pixels = numpy.asarray(ImageOps.exif_transpose(Image.open(path)).convert("RGB"))
    print(classes[session.run(None, {"images": pixels[None]})[0].argmax()])
"""


def command(*arguments: str, **environment: str) -> tuple[list[str], int]:
    """Run metamargin, and return the lines that it printed and its peak memory in MB."""
    line = [sys.executable, "-m", "metamargin", *arguments]
    process = subprocess.Popen(
        line, stdout=subprocess.PIPE, text=True, env=os.environ | environment
    )
    printed = process.stdout.read().splitlines()
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return printed, usage.ru_maxrss // 1024


def copy(paths: Iterable[Path], folder: Path) -> None:
    folder.mkdir(parents=True)
    for path in paths:
        shutil.copy(path, folder)


def make_support(birds: Path) -> list[Path]:
    """Fill the folder known/, and return its species' other photos, then those of other species."""
    others = []
    for number, species in enumerate(sorted(birds.iterdir())[1::2]):
        photos = sorted(species.glob("*.jpg"))
        if number < WAY:
            copy(photos[:SHOT], Path("known", species.name))
        others += photos[SHOT:]
    return others


def memory(birds: Path, model: str) -> None:
    enlarged = np.asarray(Image.open(make_support(birds)[0]).convert("RGB").resize((4000, 3000)))
    grain = np.random.default_rng(0).integers(-9, 10, enlarged.shape, dtype=np.int16)
    photo = Image.fromarray((enlarged + grain).clip(0, 255).astype(np.uint8))
    for quality in range(90, 101):
        photo.save("large.jpg", quality=quality)
        if Path("large.jpg").stat().st_size >= 3e6:
            break
    print(f"Each photo has {Path('large.jpg').stat().st_size / 1e6:.1f} MB.")
    for count in (100, 1000):
        Path(str(count)).mkdir()
        for number in range(count):
            Path(str(count), f"{number}.jpg").hardlink_to("large.jpg")
        rows, peak = command("predict", model, "--support", "known", str(count))
        print(f"{len(rows) - 1} photos: {peak} MB")


def agreement(birds: Path, model: str, python: str) -> None:
    copy(make_support(birds)[:PHOTOS], Path("new"))
    expected, _ = command("predict", model, "--support", "known", "new", "--probabilities")
    command("fit", model, "--support", "known", "--to", "kept", "--onnx", "kept.onnx")
    shutil.rmtree("known")
    offline = {"HF_HOME": str(Path("empty").absolute()), "HF_HUB_OFFLINE": "1"}
    kept, _ = command("predict", "kept", "new", "--probabilities", **offline)
    labels = [row["label"] for row in csv.DictReader(expected)]
    by_onnx = subprocess.check_output([python, "-I", "-c", ONNX_PROGRAM], text=True).splitlines()
    same_rows = sum(ours == theirs for ours, theirs in zip(kept[1:], expected[1:], strict=True))
    same_labels = sum(ours == theirs for ours, theirs in zip(by_onnx, labels, strict=True))
    print(f"Of {len(labels)} photos, the file gives the same row for {same_rows},")
    print(f"and ONNX Runtime the same label for {same_labels}.")


def assess(alphabets: Path, model: str) -> None:
    import metamargin
    from benchmarks.assess import assess as summarise

    characters = sorted(alphabets.glob("*/*"))[:150]
    support = {str(folder): sorted(folder.glob("*.png"))[:10] for folder in characters}
    fitted = metamargin.load(model).fit(support)
    start = time.process_time()
    found = summarise(fitted, fitted.left_out_scores())
    seconds = time.process_time() - start
    print(
        f"{found.images} images, {found.accuracy:.1f}%: {seconds:.1f} CPU-seconds after embedding"
    )


def main(name: str, folder: str, *rest: str) -> None:
    images = Path(folder).absolute()
    with TemporaryDirectory() as scratch:
        os.chdir(scratch)
        {"memory": memory, "agreement": agreement, "assess": assess}[name](images, *rest)


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Write the two 42-pixel copies of miniImageNet that the study `shrinking` trains on."""

import argparse
import io
import zipfile
from pathlib import Path

from PIL import Image

from metamargin.data.decode import decode
from metamargin.data.sources.source import Source
from metamargin.files import atomic

SIDE = 42
#: By the copy's name. The 84-pixel copy is in JPEG files of the same quality.
FORMATS = {"png": {"format": "PNG"}, "jpg": {"format": "JPEG", "quality": 75}}


def shrink(source: Source, suffix: str, path: Path) -> None:
    with atomic(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        for example in source.examples():
            pixels, _ = decode(example.data, example.where, SIDE)
            content = io.BytesIO()
            Image.fromarray(pixels).save(content, **FORMATS[suffix])
            name = f"{example.label}/{Path(example.name).stem}.{suffix}"
            archive.writestr(zipfile.ZipInfo(name), content.getvalue())  # undated, so repeatable


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", nargs="+", type=Path, help="miniImageNet, as in a config")
    source = Source(parser.parse_args().sources, "mini_imagenet")
    for suffix in FORMATS:
        shrink(source, suffix, Path(f"resources/mini_imagenet_{SIDE}_{suffix}.zip"))

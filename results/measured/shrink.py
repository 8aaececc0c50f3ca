"""Write the 42-pixel copy of miniImageNet that the study `shrinking` trains on."""

import argparse
import io
import zipfile
from pathlib import Path

from PIL import Image

from metamargin.data.decode import decode
from metamargin.data.sources.source import Source
from metamargin.storage.files import atomic

SIDE = 42
#: The 84-pixel copy is in JPEG files of this quality.
QUALITY = 75


def shrink(source: Source, path: Path) -> None:
    with atomic(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        for example in source.examples():
            pixels, _ = decode(example.data, example.where, SIDE)
            content = io.BytesIO()
            Image.fromarray(pixels).save(content, "JPEG", quality=QUALITY)
            name = f"{example.label}/{Path(example.name).stem}.jpg"
            archive.writestr(zipfile.ZipInfo(name), content.getvalue())  # undated, so repeatable


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", nargs="+", type=Path, help="miniImageNet, as in a config")
    source = Source(parser.parse_args().sources, "mini_imagenet")
    shrink(source, Path(f"resources/mini_imagenet_{SIDE}.zip"))

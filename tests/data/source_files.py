"""Small datasets in each form, made from a mapping of paths to contents."""

import io
import tarfile
import zipfile

import numpy as np
from PIL import Image


def pixels(seed, width=8, height=8):
    return np.random.default_rng(seed).integers(256, size=(height, width, 3), dtype=np.uint8)


def png(seed=0, width=8, height=8):
    buffer = io.BytesIO()
    Image.fromarray(pixels(seed, width, height)).save(buffer, "PNG")
    return buffer.getvalue()


def pack(path, files):
    """Write a zip, a tar or a folder, going by the name."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in files.items():
                archive.writestr(name, content)
    elif ".tar" in path.suffixes:
        compression = path.name.partition(".tar")[2].lstrip(".")
        with tarfile.open(path, f"w:{compression}") as archive:
            for name, content in files.items():
                member = tarfile.TarInfo(name)
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))
    else:
        path.mkdir(exist_ok=True)
        for name, content in files.items():
            (path / name).parent.mkdir(parents=True, exist_ok=True)
            (path / name).write_bytes(content)
    return path

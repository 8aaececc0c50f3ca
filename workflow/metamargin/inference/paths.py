"""The images that a path stands for. It imports no torch, so a wrong path is refused at once."""

from pathlib import Path

from metamargin.data.sources.entry import IMAGE_SUFFIXES
from metamargin.data.sources.folder import walk
from metamargin.errors import UserError


def images_in(path: Path) -> list[Path]:
    """Return a file itself, or the images below a folder in the order of their names."""
    if not path.exists():
        raise UserError(f"There is no image or folder {path}.")
    if not path.is_dir():
        return [path]
    if images := [file for file in walk(path) if file.name.lower().endswith(IMAGE_SUFFIXES)]:
        return images
    raise UserError(f"The folder {path} holds no image.")

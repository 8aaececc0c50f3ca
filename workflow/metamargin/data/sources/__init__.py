"""The labelled images in a dataset's folders, CSV files, archives, Parquet files and pickles.

Planning lists folders and CSV files to hash them, with the standard library alone. So `source`,
which brings NumPy, Pillow and PyArrow, is imported only when it is asked for.
"""

from typing import TYPE_CHECKING, Any

from metamargin.data.sources.mini_imagenet import mini_imagenet_parts

if TYPE_CHECKING:
    from metamargin.data.sources.source import Example, Source

__all__ = ["Example", "Source", "mini_imagenet_parts"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from metamargin.data.sources import source

    return getattr(source, name)

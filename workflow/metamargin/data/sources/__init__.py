"""The labelled images in a dataset's folders, archives, Parquet files and pickles."""

from metamargin.data.sources.mini_imagenet import mini_imagenet_parts
from metamargin.data.sources.source import Example, Source

__all__ = ["Example", "Source", "mini_imagenet_parts"]

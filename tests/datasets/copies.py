"""Preparing a copy of a built-in dataset, as the workflow's jobs do."""

from pathlib import Path

from metamargin.data.splits import Split
from metamargin.jobs import data as jobs
from metamargin.planning import config, datasets


def prepared(name, **settings):
    """Return the store, and each class's split."""
    entry = config.load({"datasets": {name: settings}})["datasets"][name]
    images = datasets.image_set(name, entry, [Path()])
    if images.download:
        jobs.download(images.download)
    jobs.prepare(images, threads=1)
    job = datasets.Splitting(datasets.dataset(name, entry, [images]), (images,))
    jobs.split(job)
    subsets = Split.open(Path(job.path)).subsets
    return subsets["test"].store, {c: part for part in subsets for c in subsets[part].classes}

"""The config's `datasets` block: what it may hold, and how it meets the built-in benchmarks."""

from collections.abc import Iterator

import yaml

from metamargin import datasets as benchmarks
from metamargin.errors import suggest
from metamargin.planning import Settings
from metamargin.runtime.project import ROOT


def schema() -> Settings:
    """Return the schema of one dataset."""
    return yaml.safe_load((ROOT / "workflow" / "schemas" / "dataset.schema.yaml").read_bytes())


def defaults(own: Settings) -> Settings:
    """Return the built-in settings over which the user's `datasets` are laid."""
    return benchmarks.built_in()


def problems(key: str, dataset: Settings, datasets: Settings) -> Iterator[str]:
    """Yield the faults of one dataset that involve several keys."""
    sides = [side for side in ("train_on", "test_on") if side in dataset]
    if sides:
        plain = [name for name, other in datasets.items() if "train_on" not in other]
        if len(sides) == 1 or dataset["train_on"] == dataset["test_on"]:
            yield f"{key}: `train_on` and `test_on` must name two different datasets."
        for side in sides:
            if dataset[side] not in plain:
                advice = suggest(dataset[side], plain)
                yield f"{key}.{side}: '{dataset[side]}' is no dataset with its own images. {advice}"
        for extra in sorted(dataset.keys() - {"title", *sides}):
            yield f"{key}.{extra}: set this on the datasets that `train_on` and `test_on` name."
    elif dataset.get("layout") == "glyphs":
        for extra in sorted(dataset.keys() & {"source", "download"}):
            yield f"{key}.{extra}: glyphs are drawn, not read. Give your images another name."
    elif "source" not in dataset and "download" not in dataset:
        yield f"{key}: needs a `source`, the folder, archive or CSV file that holds its images."
    elif "source" not in dataset and "revision" not in dataset["download"]:
        for file in dataset["download"]["files"]:
            if "sha256" not in file:
                yield f"{key}.download: pin {file['name']} with a `sha256`, or give a `revision`."

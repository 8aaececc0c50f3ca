"""The config's `datasets` block: what it may hold, and how it meets the built-in benchmarks."""

from collections.abc import Iterator

import yaml

from metamargin.data.class_names import prompt_problems
from metamargin.datasets import BENCHMARKS, LAYOUTS
from metamargin.errors import suggest
from metamargin.planning import Settings
from metamargin.runtime.project import ROOT


def schema() -> Settings:
    """Return the schema of one dataset."""
    found = yaml.safe_load((ROOT / "workflow" / "schemas" / "dataset.schema.yaml").read_bytes())
    found["properties"]["layout"] = {"enum": list(LAYOUTS)}
    return found


def defaults() -> Settings:
    """Return the built-in settings over which the user's `datasets` are laid."""
    return {
        name: {**benchmark.settings, **({"layout": name} if name in LAYOUTS else {})}
        for name, benchmark in BENCHMARKS.items()
    }


def problems(key: str, dataset: Settings, datasets: Settings) -> Iterator[str]:
    """Yield the faults of one dataset that involve several keys."""
    sides = [side for side in ("train_on", "test_on") if side in dataset]
    benchmark = BENCHMARKS.get(dataset.get("layout", ""))
    yield from prompt_problems(dataset.get("prompts", []), f"{key}.prompts")
    if "split_file" in dataset and benchmark and benchmark.pools_images:
        yield f"{key}.split_file: {benchmark.title} has its own split. Add `layout: folders`."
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
    elif benchmark and benchmark.edition:
        for extra in sorted(dataset.keys() & {"source", "download", "split_file"}):
            yield f"{key}.{extra}: {benchmark.name} are drawn, not read. Give yours another name."
    elif "source" not in dataset and "download" not in dataset:
        if not (benchmark and key == f"datasets.{benchmark.name}"):  # which may never be used
            yield f"{key}: needs a `source`, the folder, archive or CSV file of its images."
    elif "source" not in dataset and "revision" not in dataset["download"]:
        for file in dataset["download"]["files"]:
            if not file.keys() & {"sha256", "md5"}:
                yield f"{key}.download: pin {file['name']} with a `sha256`, or give a `revision`."

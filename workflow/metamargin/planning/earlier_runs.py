"""Finding the runs that are on disk under another name than planning would give them afresh."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from metamargin.catalogue import method_info
from metamargin.catalogue.plugin_text import MOVED_IMPORT, meaning
from metamargin.errors import UserError
from metamargin.planning import study_file
from metamargin.planning.datasets import Dataset
from metamargin.planning.entries import StudyConfig
from metamargin.planning.resolve import resolve
from metamargin.planning.study import Study
from metamargin.run import RUNS
from metamargin.storage.integrity import record_in


def resolve_with_earlier_runs(config: StudyConfig, datasets: dict[str, Dataset]) -> Study:
    """Resolve a study so that it finds the runs that were begun for it before.

    A plug-in's comments may have changed since. And release 0.1 gave every image the resized
    crop by default, so on a dataset where it began one of the study's runs, all of them keep that
    crop: rows with different crops could not be compared.
    """
    config = replace(config, earlier_texts=_earlier_texts(config))
    study = resolve(config, datasets)
    undecided = [job for job in study.trainings.values() if job.run.augment == "auto"]
    names = {job.dataset.name for job in undecided}
    names -= {job.dataset.name for job in undecided if _begun_by(Path(job.folder))}
    if not (names and Path(RUNS).exists()):
        return study

    def with_resized_crop(names: set[str]) -> Study:
        large = config.large_below | dict.fromkeys(names, math.inf)
        return resolve(replace(config, large_below=large), datasets)

    old = (
        x for name, x in with_resized_crop(names).trainings.items() if name not in study.trainings
    )
    begun = {job.dataset.name for job in old if _begun_by(Path(job.folder)).startswith("0.1.")}
    return with_resized_crop(begun) if begun else study


def _begun_by(folder: Path) -> str:
    """Return the version of metamargin that began a run, or "" if none has."""
    for kind in ("model", "checkpoint"):
        for path in folder.glob(f"{kind}-*.safetensors"):
            if (record := record_in(path, kind)) and record["provenance"]:
                return record["provenance"][0]["versions"]["metamargin"]
    return ""


def _earlier_texts(config: StudyConfig) -> dict[str, str]:
    """Return, for each plug-in that no run is named by, a text of the same meaning that one is."""
    texts = {text for names in config.plugins.values() for text in names.values()}
    stored = dict.fromkeys(_naming_texts(config.name) if texts else ())
    meanings: dict[str, str] = {}
    for kind, text in stored:
        # With its old import, such a method trained on one episode at a time, unlike today.
        moved = kind == "method" and MOVED_IMPORT.search(text)
        inherits = moved and "episodes_per_update" not in text
        if not (inherits and method_info(kind, text).episodes_per_update > 1):
            meanings.setdefault(meaning(text), text)
    fresh = texts - {text for _, text in stored}
    return {text: meanings[meaning(text)] for text in fresh if meaning(text) in meanings}


def _naming_texts(study: str) -> Iterator[tuple[str, str]]:
    """Yield the kind and text of each plug-in in the name of a begun run, this study's first."""
    for path in sorted(Path().glob("results/*/study.json"), key=lambda x: x.parent.name != study):
        with suppress(UserError):  # a damaged record is written again when its study next runs
            for job in study_file.read(path).trainings.values():
                if job.run.plugins and _begun_by(Path(job.folder)):
                    yield from (job.run.named_by or job.run.plugins).items()
    for folder in sorted(Path(RUNS).glob("*/*")):
        model = next(folder.glob("model-*.safetensors"), None)
        if model and (record := record_in(model, "model")):
            yield from (record["run"].get("named_by") or record["run"]["plugins"] or {}).items()

"""Finding the runs that are on disk under another name than planning would give them afresh."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from metamargin.catalogue import method_info
from metamargin.catalogue.plugin_text import meaning, took_one_episode
from metamargin.planning import study_file
from metamargin.planning.datasets import Dataset
from metamargin.planning.entries import StudyConfig
from metamargin.planning.resolve import resolve
from metamargin.planning.set_aside import REPLACED
from metamargin.planning.study import Study
from metamargin.run import RUNS
from metamargin.storage.integrity import record_in


def resolve_with_earlier_runs(config: StudyConfig, datasets: dict[str, Dataset]) -> Study:
    """Resolve a study so that it finds the runs that were begun for it before.

    A plug-in's comments may have changed since. And release 0.1 had other default crops, so on a
    dataset where it began the study, all runs are named as it named them. They all keep its
    training crop too, since rows with different crops could not be compared.
    """
    config = replace(config, earlier_texts=_earlier_texts(config))
    study = resolve(config, datasets)
    runs = (job.run for job in study.trainings.values())
    if not (Path(RUNS).exists() and any(run.augment == "auto" or run.pretrained for run in runs)):
        return study
    old = resolve(replace(config, old_names=tuple(datasets)), datasets)
    recorded = next(study_file.recorded(config.name), study).old_names

    def keeps_old_names(dataset: str) -> bool:
        under_old, under_new = _begun(old, study, dataset), _begun(study, old, dataset)
        if dataset in recorded:  # a choice that is made stays, whatever is retrained or added
            return bool(under_old or _begun(old, study, dataset, REPLACED))
        return len(under_old) > len(under_new) and any(x.startswith("0.1.") for x in under_old)

    names = tuple(filter(keeps_old_names, datasets))
    return resolve(replace(config, old_names=names), datasets) if names else study


def _begun(study: Study, but_not: Study, dataset: str, root: Path = Path(RUNS)) -> list[str]:
    """Return the version that began each run under `root` that one study has and another lacks."""
    own = (job for job in study.trainings.values() if job.folder not in but_not.trainings)
    folders = (Path(job.folder).relative_to(RUNS) for job in own if job.dataset.name == dataset)
    return [version for folder in folders if (version := _begun_by(root / folder))]


def _begun_by(folder: Path) -> str:
    """Return the version of metamargin that began a run, or "" if none has."""
    for kind in ("model", "checkpoint"):
        for path in folder.glob(f"{kind}-*.safetensors"):
            if (record := record_in(path, kind)) and record["provenance"]:
                return record["provenance"][0]["versions"]["metamargin"]
    return ""


def _earlier_texts(config: StudyConfig) -> dict[str, str]:
    """Map an edited plug-in's text to the equivalent text in the names of existing runs."""
    texts = {text for names in config.plugins.values() for text in names.values()}
    stored = dict.fromkeys(_texts_in_names(config.name) if texts else ())
    meanings: dict[str, str] = {}
    for kind, text in stored:
        # With its old import, such a method trained on one episode at a time, unlike today.
        took_one = kind == "method" and took_one_episode(text)
        if not (took_one and method_info(kind, text).episodes_per_update > 1):
            meanings.setdefault(meaning(text), text)
    fresh = texts - {text for _, text in stored}
    return {text: meanings[meaning(text)] for text in fresh if meaning(text) in meanings}


def _texts_in_names(name: str) -> Iterator[tuple[str, str]]:
    """Yield the kind and text of each plug-in in the name of a begun run, this study's first."""
    for study in sorted(study_file.recorded(), key=lambda study: study.name != name):
        for job in study.trainings.values():
            if job.run.plugins and _begun_by(Path(job.folder)):
                yield from _plugins_in_name(vars(job.run)).items()
    for folder in sorted(Path(RUNS).glob("*/*")):
        model = next(folder.glob("model-*.safetensors"), None)
        if model and (record := record_in(model, "model")):
            yield from _plugins_in_name(record["run"]).items()


def _plugins_in_name(run: dict[str, Any]) -> dict[str, str]:
    return (run | (run.get("name_overrides") or {}))["plugins"] or {}

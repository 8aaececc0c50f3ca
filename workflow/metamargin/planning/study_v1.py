"""Version 1 of study.json, which held a study's settings and left the reader to plan it again.

All that planning must know of the releases that wrote it is here.
"""

from dataclasses import replace
from typing import Any

from metamargin.catalogue import HF, METHODS, MethodInfo, method_info, parts_of
from metamargin.catalogue.plugin_text import MOVED_IMPORT
from metamargin.planning.datasets import Dataset
from metamargin.planning.entries import StudyConfig
from metamargin.planning.resolve import resolve
from metamargin.planning.study import Study

#: What those releases did, for the keys that they did not have.
IMPLIED = {"protocol": "episodes"}
#: The defaults that have changed since. A record's name holds only the options that are off them.
DEFAULTS: dict[str, dict[str, Any]] = {
    "bd_cspn": {"features": "centred"},
    "finetune": {"features": "raw", "steps": 200, "temperature": 1.0},
    "laplacian_shot": {"neighbours": 3, "weight": 0.7},
    "transductive_finetune": {"features": "raw"},
}
#: The titles that have changed since.
TITLES = {
    "feat": "FEAT",
    "finetune": "Fine-tuning",
    "transductive_finetune": "Transductive fine-tuning",
}


def resolved(record: dict[str, Any]) -> Study:
    """Return the study as the release that wrote the record planned it."""
    keys = IMPLIED | record["settings"]
    keys["tests"] = [{"seen_classes": True} | test for test in keys.get("tests", [])]
    plugins = keys.pop("plugins", {})
    config = StudyConfig(
        record["name"],
        keys,
        dataset_defaults=keys.pop("dataset_recipes", {}),
        native_size=keys.pop("native_size"),
        asks_for_bounds=not keys.pop("bounds_unasked", False),
        plugins=plugins,
        weights_files=keys.pop("weights_files", {}),
        own_resizing=(HF,),
        describe=_as_released,
    )
    # The second release marked the records in which it planned a plug-in unlike the first.
    old = (x for x in plugins.get("method", {}).items() if MOVED_IMPORT.search(x[1]))
    differs = any(info.pretrains or info.adapts for info in (method_info(*x) for x in old))
    if keys.pop("plugins_inherit_nothing", False) or (differs and "plugins_inherit" not in record):
        config = replace(config, describe=_without_inheritance)
    datasets = {name: Dataset(**own) for name, own in record["datasets"].items()}
    return replace(resolve(config, datasets), old_names=list(datasets))


def _as_released(name: str, source: str | None) -> MethodInfo:
    """Describe a method as those releases did. They knew of no later correction, and mark none."""
    info, method = replace(method_info(name, source), corrected_in=""), parts_of(name)[0]
    if source:
        return info
    title = info.title.replace(METHODS[method].title, TITLES.get(method, METHODS[method].title), 1)
    return replace(info, title=title, defaults=info.defaults | DEFAULTS.get(method, {}))


def _without_inheritance(name: str, source: str | None) -> MethodInfo:
    """The first release trained every plug-in on episodes, whatever its base class."""
    info = _as_released(name, source)
    return replace(info, pretrains=False, adapts=False, evaluation_options=()) if source else info

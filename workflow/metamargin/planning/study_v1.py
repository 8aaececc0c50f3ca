"""Version 1 of study.json, which held a study's settings and left the reader to plan it again.

All that planning must know of the releases that wrote it is here.
"""

from dataclasses import replace
from typing import Any

from metamargin.catalogue import HF, MethodInfo, method_info
from metamargin.catalogue.plugin_text import MOVED_IMPORT
from metamargin.planning.datasets import Dataset
from metamargin.planning.entries import StudyConfig
from metamargin.planning.resolve import resolve
from metamargin.planning.study import Study

#: What those releases did, for the keys that they did not have.
IMPLIED = {"protocol": "episodes"}


def resolved(record: dict[str, Any]) -> Study:
    """Return the study as the release that wrote the record planned it."""
    keys = IMPLIED | record["settings"]
    keys["tests"] = [{"seen_classes": True} | test for test in keys.get("tests", [])]
    plugins = keys.pop("plugins", {})
    config = StudyConfig(
        record["name"],
        keys,
        usual=keys.pop("dataset_recipes", {}),
        native_size=keys.pop("native_size"),
        asks_for_bounds=not keys.pop("bounds_unasked", False),
        plugins=plugins,
        weights_files=keys.pop("weights_files", {}),
        own_resizing=(HF,),
        describe=_as_then,
    )
    # The second release marked the records in which it planned a plug-in unlike the first.
    old = (x for x in plugins.get("method", {}).items() if MOVED_IMPORT.search(x[1]))
    differs = any(info.pretrains or info.adapts for info in (method_info(*x) for x in old))
    if keys.pop("plugins_inherit_nothing", False) or (differs and "plugins_inherit" not in record):
        config = replace(config, describe=_without_inheritance)
    return resolve(config, {name: Dataset(**own) for name, own in record["datasets"].items()})


def _as_then(name: str, source: str | None) -> MethodInfo:
    """Those releases knew of no later correction, so their tables mark none."""
    return replace(method_info(name, source), corrected_in="")


def _without_inheritance(name: str, source: str | None) -> MethodInfo:
    """The first release trained every plug-in on episodes, whatever its base class."""
    info = _as_then(name, source)
    return replace(info, pretrains=False, adapts=False, evaluation_options=()) if source else info

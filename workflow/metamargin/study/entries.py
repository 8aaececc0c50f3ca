"""The rows of a study's tables: each method, in each of its variants, on each backbone."""

from collections.abc import Iterable
from typing import Any

from metamargin.study.catalogue import BACKBONES, TIMM, name_of


def entries(study: dict[str, Any], methods: Iterable[str]) -> dict[str, dict[str, Any]]:
    """Each row's settings, by "method" or "method/variant".

    They have one `backbone`, and their `options` are the method's own.
    """
    found = {}
    for method in methods:
        overrides = study.get("overrides", {}).get(method, {})
        for variant, own in (study.get("variants", {}).get(method) or {"": {}}).items():
            settings = study | overrides | own
            settings["options"] = study["options"].get(method, {}) | own.get("options", {})
            settings["native_size"] &= "image_size" not in overrides | own
            for backbone in settings["backbones"]:
                # A variant that picks its one backbone has a name for it already.
                obvious = backbone == BACKBONES[0] or len(own.get("backbones", [])) == 1
                label = "_".join(
                    filter(None, [variant, "" if obvious else backbone.removeprefix(TIMM)])
                )
                found[name_of(method, label)] = settings | {"backbone": backbone}
    return found

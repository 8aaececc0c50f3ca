"""The rows of a study's tables: each method, in each of its variants, on each backbone."""

from collections.abc import Iterable, Iterator

from metamargin.catalogue import CONV4, SWEEP, TIMM, name_of
from metamargin.planning import Settings


def sweeps_of(study: Settings) -> Settings:
    """Its `sweeps` block, with the defaults filled in."""
    return {**SWEEP, "dataset": study["datasets"][0], **study.get("sweeps", {})}


def methods_used(study: Settings) -> list[str]:
    """Those that are tabled, and the one that is swept, if any is."""
    sweeps = sweeps_of(study)
    has_points = any(sweeps.get(key) for key in ("train_episodes", "rhos", "ways"))
    return [*study["methods"], *([sweeps["method"]] if has_points else [])]


def entries(study: Settings, methods: Iterable[str]) -> dict[str, Settings]:
    """Each row's settings, by "method" or "method/variant".

    They have one `backbone`, and their `options` are the method's own.
    """
    return dict(named_rows(study, methods))


def named_rows(study: Settings, methods: Iterable[str]) -> Iterator[tuple[str, Settings]]:
    for method in dict.fromkeys(methods):
        overrides = study.get("overrides", {}).get(method, {})
        for variant, own in (study.get("variants", {}).get(method) or {"": {}}).items():
            settings = study | overrides | own
            settings["options"] = study["options"].get(method, {}) | own.get("options", {})
            if settings["augment"] == "resized_crop":  # so that both spellings name one run
                settings["augment"] = True
            settings["native_size"] &= "image_size" not in overrides | own
            for backbone in settings["backbones"]:
                # A variant that picks its one backbone has a name for it already.
                obvious = backbone == CONV4 or len(own.get("backbones", [])) == 1
                label = "_".join(
                    filter(None, [variant, "" if obvious else backbone.removeprefix(TIMM)])
                )
                yield name_of(method, label), settings | {"backbone": backbone}

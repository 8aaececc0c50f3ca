"""The rows of a study's tables: each method, in each of its variants, on each backbone."""

from collections.abc import Iterable, Iterator

from metamargin.catalogue import CONV4, METHODS, TIMM, MethodInfo, method_info, name_of, parts_of
from metamargin.planning import Settings
from metamargin.planning.schema import schema


def sweeps_of(study: Settings) -> Settings:
    """Return a study's `sweeps` block, with the schema's defaults filled in."""
    keys = schema()["$defs"]["study"]["properties"]["sweeps"]["properties"]
    defaults = {key: node["default"] for key, node in keys.items() if "default" in node}
    return {**defaults, "dataset": study["datasets"][0], **study.get("sweeps", {})}


def methods_used(study: Settings) -> list[str]:
    """Return the methods that are reported, and the sweeps' if it is swept or a plug-in."""
    sweeps = sweeps_of(study)
    has_points = any(sweeps.get(key) for key in ("train_episodes", "rhos", "ways"))
    needed = has_points or sweeps["method"] not in METHODS
    return [*study["methods"], *([sweeps["method"]] if needed else [])]


def info_of(study: Settings, row: str) -> MethodInfo:
    """Describe a row's method. A plug-in that the study has not read declares nothing."""
    method = parts_of(row)[0]
    source = study.get("plugins", {}).get("method", {}).get(method)
    return method_info(row, source) if source or method in METHODS else MethodInfo(row)


def entries(study: Settings, methods: Iterable[str]) -> dict[str, Settings]:
    """Return each row's settings, by "method" or "method/variant".

    They have one `backbone`, and their `options` are the method's own.
    """
    return dict(named_rows(study, methods))


def on_dataset(row: Settings, dataset: str) -> Settings:
    """Return a row's settings on one dataset, whose usual ones fill in what the user left unset."""
    return row | row.get("dataset_recipes", {}).get(dataset, {})


def named_rows(study: Settings, methods: Iterable[str]) -> Iterator[tuple[str, Settings]]:
    """Yield each row's name and settings, even where two rows have one name."""
    for method in dict.fromkeys(methods):
        overrides = study.get("overrides", {}).get(method, {})
        for variant, own in (study.get("variants", {}).get(method) or {"": {}}).items():
            settings = study | overrides | own
            options = study["options"].get(method, {}) | own.get("options", {})
            settings["options"] = info_of(study, method).identifying(options)
            if settings["augment"] == "resized_crop":  # so that both spellings name one run
                settings["augment"] = True
            settings["native_size"] &= "image_size" not in overrides | own
            if "dataset_recipes" in study:
                settings["dataset_recipes"] = {
                    name: {key: recipe[key] for key in recipe.keys() - {*overrides, *own}}
                    for name, recipe in study["dataset_recipes"].items()
                }
            for backbone in settings["backbones"]:
                # A variant that picks its one backbone has a name for it already.
                obvious = backbone == CONV4 or len(own.get("backbones", [])) == 1
                label = "_".join(
                    filter(None, [variant, "" if obvious else backbone.removeprefix(TIMM)])
                )
                yield name_of(method, label), settings | {"backbone": backbone}

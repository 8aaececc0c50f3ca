"""The rows of a study's tables: each method, in each of its variants, on each backbone."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from metamargin.catalogue import (
    CONV4,
    METHODS,
    PRETRAINED,
    MethodInfo,
    backbone_info,
    method_info,
    name_of,
    parts_of,
)
from metamargin.planning import Settings, search
from metamargin.planning.options import with_options
from metamargin.planning.schema import schema

#: Set in the settings of a study that release 0.1 recorded, whose plug-ins declared nothing.
INHERITS_NOTHING = "plugins_inherit_nothing"
#: Set in the settings of a study that has no `bounds` block of its own.
BOUNDS_UNASKED = "bounds_unasked"
#: What a row's own settings say about its pre-training too.
SHARED_WITH_PRETRAINING = {"image_size", "test_crop", "pretrain_epochs", "precision"}


def sweeps_of(study: Settings) -> Settings:
    """Return a study's `sweeps` block, with the schema's defaults filled in."""
    keys = schema()["$defs"]["study"]["properties"]["sweeps"]["properties"]
    defaults = {key: node["default"] for key, node in keys.items() if "default" in node}
    return {**defaults, "dataset": study["datasets"][0], **study.get("sweeps", {})}


def datasets_used(study: Settings) -> list[str]:
    """Return the datasets of a study's tables, sweeps and further tests."""
    others = [study.get("sweeps", {}), *study.get("tests", [])]
    return [*dict.fromkeys([*study["datasets"], *(x["dataset"] for x in others if "dataset" in x)])]


def methods_used(study: Settings) -> list[str]:
    """Return the methods that are reported, and the sweeps' if it is swept or a plug-in."""
    sweeps = sweeps_of(study)
    has_points = any(sweeps.get(key) for key in ("train_episodes", "rhos", "ways"))
    needed = has_points or sweeps["method"] not in METHODS
    return [*study["methods"], *([sweeps["method"]] if needed else [])]


def plugins_used(config: Settings, study: Settings) -> dict[str, list[str]]:
    """Return the names of the plug-ins that a study uses, by their key under `plugins`."""
    methods = methods_used(study)
    rows = [each for row in entries(study, methods).values() for each in search.extremes(row)]
    heads = [each["method"] for each in study.get("tests", []) if "method" in each]
    used = {"methods": methods + heads, "losses": study["losses"]}
    used |= {"backbones": [x["backbone"] for x in rows], "transforms": [x["augment"] for x in rows]}
    known = config.get("plugins", {})
    return {key: [name for name in known.get(key, {}) if name in used[key]] for key in used}


def info_of(study: Settings, row: str) -> MethodInfo:
    """Describe a row's method. A plug-in that the study has not read declares nothing."""
    method = parts_of(row)[0]
    source = study.get("plugins", {}).get("method", {}).get(method)
    if not (source or method in METHODS):
        return MethodInfo(row)
    info = method_info(row, source)
    if source and study.get(INHERITS_NOTHING):
        return replace(info, pretrains=False, adapts=False, evaluation_options=())
    return info


def inherits_anew(study: Settings) -> bool:
    """Return whether release 0.1 planned other runs for one of a study's methods."""
    sources = study.get("plugins", {}).get("method", {}).items()
    old = (method_info(name, text) for name, text in sources if "metamargin.models" in text)
    return any(info.pretrains or info.adapts for info in old)


def titled_info(row: str, settings: Settings) -> MethodInfo:
    """Describe a row's method, with its backbone's title in place of that backbone's name."""
    (method, variant), backbone = parts_of(row), settings["backbone"]
    source = settings.get("plugins", {}).get("backbone", {}).get(backbone)
    title = source and backbone_info(backbone, source).title
    if not (title and variant and f"_{variant}".endswith(f"_{backbone}")):
        return info_of(settings, row)
    label = ", ".join(filter(None, [variant[: -len(backbone) - 1], title]))
    return replace(info_of(settings, row), title=f"{info_of(settings, method).title} ({label})")


def entries(study: Settings, methods: Iterable[str]) -> dict[str, Settings]:
    """Return each row's settings, by "method" or "method/variant".

    They have one `backbone`, and their `options` are the method's own. `with_options` sets more.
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
            settings |= {"method": method, "options": {}, "part_options": {}}
            settings |= {"variant": variant, "own": overrides | own}
            settings["search"] = search.of_row(method, [study, overrides, own])
            # A variant gives its method's options directly, and a loss's or backbone's by name.
            given, names = own.get("options", {}), (*study["losses"], *settings["backbones"])
            parts = {key: given[key] for key in names if isinstance(given.get(key), dict)}
            parts = {key: parts[key] for key in parts if key not in study["methods"]}
            parts[method] = {key: given[key] for key in given if key not in parts}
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
                short = backbone.partition("/")[2] if backbone.startswith(PRETRAINED) else backbone
                label = "_".join(filter(None, [variant, "" if obvious else short]))
                row = with_options(settings | {"backbone": backbone}, study["options"])
                yield name_of(method, label), with_options(row, parts)


def pretraining_row(study: Settings, row: Settings, info: MethodInfo) -> Settings:
    """Return the settings of the run that a row starts from, or scores, where it names no row.

    They are those that `info.starts_from` has in the study, so that all such rows share its run.
    A head has no training of its own, so whatever is set for it is meant for that run.
    """
    kept = {*row["own"]} - {"options", "search"} if info.head_only else SHARED_WITH_PRETRAINING
    own = {key: each for key, each in row["own"].items() if key in kept}
    own["backbones"] = [row["backbone"]]
    if info.head_only and (row["backbone"].startswith(PRETRAINED) or row["freeze_backbone"]):
        own = {"pretrain_epochs": 0} | own
    if info.head_only and row.get("init_from"):  # a file
        own = {"pretrain_epochs": 0, "init_from": row["init_from"]} | own
    plugins = study.get("plugins", {}) | {"method": {}}  # a user's namesake is another method
    alone = study | {"variants": {info.starts_from: {"": own}}, "plugins": plugins}
    ((_, found),) = named_rows(alone, [info.starts_from])
    if info.head_only:
        found["search"] |= {key: x for key, x in row["search"].items() if key not in found["own"]}
    return found | {"part_options": row["part_options"]}

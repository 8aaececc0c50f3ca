"""The faults in a config that the schema cannot see, because they involve several keys."""

from collections.abc import Collection, Iterator

from metamargin.catalogue import BACKBONES, CONV4, TIMM
from metamargin.errors import suggest
from metamargin.planning import Settings, dataset_config, options, recipes
from metamargin.planning.entries import info_of, methods_used, named_rows, on_dataset, sweeps_of

#: Folders under results/, and rules, whose names a study cannot share. Any addition would refuse
#: a study that works today, so a new rule takes a `name:` that starts with a dot, as no study can.
RESERVED_NAMES = {
    *("runs", "measured", "bench", "all", "default"),
    *("download_images", "prepare_images", "split_classes", "draw_episodes", "fetch_backbone"),
    *("train_run", "evaluate_model", "measure_model", "record_study"),
    *("write_table", "draw_figure", "draw_alignment", "write_page"),
}


def in_config(config: Settings, own_datasets: Collection[str]) -> Iterator[str]:
    """Say what is wrong outside the studies, and with their names."""
    if config["study"] not in config["studies"]:
        advice = suggest(config["study"], config["studies"])
        yield f"study: '{config['study']}' is not under `studies`. {advice}"
    for name, dataset in config["datasets"].items():
        yield from dataset_config.problems(f"datasets.{name}", dataset, config["datasets"])
    used = {name for study in config["studies"].values() for name in study["datasets"]}
    if own_datasets and used.isdisjoint(own_datasets):  # or the paper's would be downloaded
        name = min(own_datasets)
        yield f"datasets.{name}: no study uses it. Give a study `datasets: [{name}]`."
    for key, names in config.get("plugins", {}).items():
        for name in (name for name in names if "/" in name or not name.strip()):
            yield f"plugins.{key}.{name}: choose a name that is not blank, with no slash."
    if "resized_crop" in config.get("plugins", {}).get("transforms", {}):
        yield "plugins.transforms.resized_crop: that is what `augment: true` means. Rename it."
    for name in config["studies"]:
        if name in RESERVED_NAMES:
            yield f"studies.{name}: the workflow uses this name itself. Choose another."
        elif not name.isprintable() or name[:1] in ".- " or set(name) & set("/\\{}"):
            yield (
                f"studies.{name}: a study's name is a folder's and a target's, so it cannot "
                "start with a dot, dash or space, or hold a slash or a brace."
            )


def in_study(config: Settings, name: str, plugins: Settings | None = None) -> Iterator[str]:
    """Say what is wrong with a study, given the text of its `plugins` by kind and name."""
    key, study = f"studies.{name}", config["studies"][name] | {"plugins": plugins or {}}
    yield from _study_problems(key, study, config["datasets"])
    backbones = [*BACKBONES, *config.get("plugins", {}).get("backbones", {})]
    seen = set()
    for method, settings in named_rows(study, methods_used(study)):
        if method in seen:
            yield f"{key}: two rows would be called '{method}'. Rename a variant or a plug-in."
        seen.add(method)
        for dataset in settings["datasets"]:
            yield from _entry_problems(key, method, on_dataset(settings, dataset), backbones)
        for dataset in sorted({*settings["datasets"]} - {*study["datasets"]}):
            yield f"{key}.variants: '{dataset}' is not among the study's `datasets`."
    for method, own in study.get("overrides", {}).items():
        right = info_of(study, method).budget_key
        for wrong in own.keys() & {"train_episodes", "pretrain_epochs"} - {right}:
            if method in methods_used(study):
                yield f"{key}.overrides.{method}.{wrong}: this method's budget is `{right}`."


def _study_problems(key: str, study: Settings, datasets: Settings) -> Iterator[str]:
    sweeps = study.get("sweeps", {})
    named = [("datasets", name) for name in study["datasets"]]
    named += [("sweeps.dataset", sweeps["dataset"])] if "dataset" in sweeps else []
    for where, name in named:
        if name not in datasets:
            yield f"{key}.{where}: '{name}' is not under `datasets`. {suggest(name, datasets)}"
    name = sweeps_of(study)["method"]
    if info_of(study, name).pretrains and sweeps.get("train_episodes"):
        yield f"{key}.sweeps.train_episodes: {name} trains in epochs. Sweep another method."
    if sweeps.get("ways"):
        if not info_of(study, name).within_theory:
            yield f"{key}.sweeps.ways: the bounds do not cover {name}. Sweep another method."
        elif name not in study["bounds"].get("methods", [name]):
            yield f"{key}.sweeps.ways: add {name} to `bounds.methods`, or set `ways: []`."


def _entry_problems(key: str, name: str, entry: Settings, backbones: list[str]) -> Iterator[str]:
    info, backbone = info_of(entry, name), entry["backbone"]
    yield from options.problems(key, entry)
    if backbone not in backbones and not backbone.startswith(TIMM):
        advice = f"{suggest(backbone, backbones)} A pretrained one is written {TIMM}NAME."
        yield f"{key}.backbones: '{backbone}' is not known. {advice}"
    if backbone == CONV4 and entry["image_size"] < info.smallest_image:
        yield (
            f"{key}.image_size: {info.title} needs at least {info.smallest_image} pixels, "
            f"not {entry['image_size']}."
        )
    if info.fixed_way and entry.get("train_way", entry["way"]) != entry["way"]:
        yield f"{key}.train_way: {info.title} has an output per class, so it must train at `way`."
    yield from recipes.problems(key, entry, info)
    if info.backbone_only and entry["freeze_backbone"] and entry[info.budget_key]:
        yield f"{key}: {info.title} has nothing to train if frozen. Set `{info.budget_key}: 0`."

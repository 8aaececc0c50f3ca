"""The faults in a config that the schema cannot see, because they involve several keys."""

import math
import re
from collections.abc import Collection, Iterator
from itertools import chain

from metamargin.catalogue import BACKBONES, CONV4, HF, PRETRAINED, TIMM, name_of
from metamargin.errors import suggest
from metamargin.planning import Settings, dataset_config, options, recipes, search
from metamargin.planning.entries import (
    datasets_used,
    info_of,
    methods_used,
    named_rows,
    on_dataset,
    sweeps_of,
)

#: Folders under results/, and rules, whose names a study cannot share. Any addition would refuse
#: a study that works today, so a new rule takes a `name:` that starts with a dot, as no study can.
RESERVED_NAMES = {
    *("runs", "measured", "bench", "all", "default"),
    *("download_images", "prepare_images", "split_classes", "draw_episodes", "fetch_backbone"),
    *("train_run", "evaluate_model", "measure_model", "record_study"),
    *("write_table", "draw_figure", "draw_alignment", "write_page"),
}
#: Snakemake would read the last two as a wildcard and a path variable.
NOT_IN_NAMES = r"[/\\]|[{}]|<[a-z][a-z0-9_]*>"
#: The most images of one episode, and the most images times classes of all: 4 GB of scores.
MOST_IMAGES, MOST_SCORES = 20_000, 1_000_000_000
#: Datasets × rows × losses × shots × seeds × candidates.
MOST_RUNS = 20_000
PARTS = ("train", "validation")


def in_config(config: Settings, own_datasets: Collection[str]) -> Iterator[str]:
    """Say what is wrong outside the studies, and with their names."""
    if config["study"] not in config["studies"]:
        advice = suggest(config["study"], config["studies"])
        yield f"study: '{config['study']}' is not under `studies`. {advice}"
    for name, dataset in config["datasets"].items():
        yield from dataset_config.problems(f"datasets.{name}", dataset, config["datasets"])
    used = {name for study in config["studies"].values() for name in datasets_used(study)}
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
        elif not name.isprintable() or name[:1] in ".- " or re.search(NOT_IN_NAMES, name):
            yield (
                f"studies.{name}: a study's name is a folder's and a target's, so it cannot "
                "start with a dot, dash or space, or hold a slash, a brace or a <word>."
            )


def in_study(config: Settings, name: str, plugins: Settings | None = None) -> Iterator[str]:
    """Say what is wrong with a study, given the text of its `plugins` by kind and name."""
    key, study = f"studies.{name}", config["studies"][name] | {"plugins": plugins or {}}
    yield from _study_problems(key, study, config["datasets"])
    backbones = [*BACKBONES, *config.get("plugins", {}).get("backbones", {})]
    seen, runs = set(), 0
    yield from _axis_problems(key, study)
    for method, settings in named_rows(study, methods_used(study)):
        if method in seen:
            yield f"{key}: two rows would be called '{method}'. Rename a variant or a plug-in."
        seen.add(method)
        names = (settings["method"], settings["backbone"], *study["losses"])
        points = math.prod(map(len, search.concerning(settings, names).values()))
        if points > search.MOST_POINTS:
            yield f"{key}.search: more than {search.MOST_POINTS:,} combinations. Give fewer values."
            return
        lists = ("datasets", "losses", "shots", "seeds", "rhos")
        runs += points * math.prod(len(settings[each]) for each in lists)
        if runs > MOST_RUNS:
            yield f"{key}: it could have more than {MOST_RUNS:,} runs. Split it into several."
            return
        for dataset in settings["datasets"]:
            for each in search.extremes(on_dataset(settings, dataset)):
                yield from _entry_problems(key, method, each, backbones)
        for dataset in sorted({*settings["datasets"]} - {*study["datasets"]}):
            yield f"{key}.variants: '{dataset}' is not among the study's `datasets`."
    for method, own in study.get("overrides", {}).items():
        right = info_of(study, method).budget_key
        for wrong in own.keys() & {"train_episodes", "pretrain_epochs"} - {right}:
            if method in methods_used(study) and not info_of(study, method).starts_from:
                yield f"{key}.overrides.{method}.{wrong}: this method's budget is `{right}`."


def _axis_problems(key: str, study: Settings) -> Iterator[str]:
    """Say where `search` or `compare` names something that the study does not have."""
    rows = [row for _, row in named_rows(study, study["methods"])]
    names = {
        "method": [name_of(row["method"], row["variant"]) for row in rows],
        "variant": [row["variant"] for row in rows if row["variant"]],
        "backbone": [row["backbone"] for row in rows],
        "loss": study["losses"],
    }
    methods = [(x, info_of(study, x).starts_from) for x in methods_used(study)]
    owners = [*filter(None, chain(*methods)), *names["backbone"], *names["loss"]]
    for each in (each for row in rows for each in row["search"]):
        if (owner := search.owner_and_option(each)[0]) and owner not in owners:
            advice = suggest(owner, dict.fromkeys(owners))
            yield f"{key}.search.{each}: no row has a method, loss or backbone '{owner}'. {advice}"
    if study.get("interval") == "seeds" and len(study["seeds"]) < 2:
        yield f"{key}.interval: a deviation over seeds needs at least two `seeds`."
    if compare := study.get("compare"):
        axis, values = compare["by"], dict.fromkeys(names[compare["by"]])
        if len(values) < 2:
            yield f"{key}.compare.by: the study has fewer than two of these. Add a {axis}."
        elif (baseline := compare["baseline"]) not in values:
            advice = suggest(baseline, values)
            yield f"{key}.compare.baseline: the study has no {axis} '{baseline}'. {advice}"


def _study_problems(key: str, study: Settings, datasets: Settings) -> Iterator[str]:
    sweeps = study.get("sweeps", {})
    named = [("datasets", name) for name in study["datasets"]]
    named += [("sweeps.dataset", sweeps["dataset"])] if "dataset" in sweeps else []
    named += [("tests.dataset", x["dataset"]) for x in study.get("tests", []) if "dataset" in x]
    for test in study.get("tests", []):
        if "method" in test and not info_of(study, test["method"]).backbone_only:
            yield f"{key}.tests.method: {test['method']} needs training. List it under `methods`."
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
    if backbone not in backbones and not backbone.startswith(PRETRAINED):
        advice = f"{suggest(backbone, backbones)} A pretrained one is written {TIMM}NAME "
        advice += f"or {HF}NAME."
        yield f"{key}.backbones: '{backbone}' is not known. {advice}"
    if backbone == CONV4 and entry["image_size"] < info.smallest_image:
        yield (
            f"{key}.image_size: {info.title} needs at least {info.smallest_image} pixels, "
            f"not {entry['image_size']}."
        )
    if info.fixed_way and entry.get("train_way", entry["way"]) != entry["way"]:
        yield f"{key}.train_way: {info.title} has an output per class, so it must train at `way`."
    yield from recipes.problems(key, entry, info)
    way, queries = (
        max(entry[k], *(entry.get(f"{x}_{k}", 1) for x in PARTS)) for k in ("way", "query")
    )
    shot = max(*entry["shots"], *(entry.get(f"{x}_shot", 1) for x in PARTS))
    if (images := way * (shot + queries)) > MOST_IMAGES:
        yield (
            f"{key}: an episode would have {images:,} images, and the limit is {MOST_IMAGES:,}. "
            "Lower `way`, `shots` or `query`."
        )
    for part in ("validation", "test"):
        if entry[f"{part}_episodes"] > (most := MOST_SCORES // (images * way)) > 0:
            yield f"{key}.{part}_episodes: at this way, shot and query, the limit is {most:,}."
    idle = info.backbone_only and not info.head_only and entry["freeze_backbone"]
    if idle and entry[info.budget_key]:
        yield f"{key}: {info.title} has nothing to train if frozen. Set `{info.budget_key}: 0`."

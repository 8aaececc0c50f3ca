"""The faults in a config that the schema cannot see, because they involve several keys."""

import math
import re
from collections.abc import Collection, Iterator
from itertools import chain

from metamargin.catalogue import BACKBONES, CONV4, HF, PRETRAINED, TIMM, name_of
from metamargin.errors import suggest
from metamargin.planning import (
    Settings,
    dataset_config,
    idle_keys,
    options,
    protocol_checks,
    recipes,
    search,
)
from metamargin.planning.entries import Entry, StudyConfig
from metamargin.protocols import PROTOCOLS
from metamargin.runtime.project import ROOT

#: The other folders under results/.
RESERVED_FOLDERS = {"runs", "measured", "bench"}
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
    used = {name for study in config["studies"].values() for name in study.datasets_used}
    if own_datasets and used.isdisjoint(own_datasets):  # or the paper's would be downloaded
        name = min(own_datasets)
        yield f"datasets.{name}: no study uses it. Give a study `datasets: [{name}]`."
    for key, names in config.get("plugins", {}).items():
        for name in (name for name in names if "/" in name or not name.strip()):
            yield f"plugins.{key}.{name}: choose a name that is not blank, with no slash."
    for name in {"auto", "resized_crop"} & {*config.get("plugins", {}).get("transforms", {})}:
        yield f"plugins.transforms.{name}: `augment` uses this name itself. Choose another."
    reserved = RESERVED_FOLDERS | _rule_names()
    for name in config["studies"]:
        if name in reserved:
            yield f"studies.{name}: the workflow uses this name itself. Choose another."
        elif not name.isprintable() or name[:1] in ".- " or re.search(NOT_IN_NAMES, name):
            yield (
                f"studies.{name}: a study's name is a folder's and a target's, so it cannot "
                "start with a dot, dash or space, or hold a slash, a brace or a <word>."
            )


def in_study(config: Settings, study: StudyConfig) -> Iterator[str]:
    """Say what is wrong with one of a config's studies."""
    key, keys = study.key, study.keys
    yield from _study_problems(study, config["datasets"])
    yield from _axis_problems(study)
    yield from protocol_checks.in_config(study, config["datasets"])
    backbones = [*BACKBONES, *config.get("plugins", {}).get("backbones", {})]
    seen, runs = set(), 0
    for entry in study.entries(study.methods_used):
        if entry.name in seen:
            yield f"{key}: two rows would be called '{entry.name}'. Rename a variant or a plug-in."
        seen.add(entry.name)
        owners = (entry.method, entry.backbone, *keys["losses"])
        points = math.prod(map(len, search.concerning(entry.searched, owners).values()))
        if points > search.MOST_POINTS:
            yield f"{key}.search: more than {search.MOST_POINTS:,} combinations. Give fewer values."
            return
        lists = ("datasets", "losses", "shots", "seeds", "rhos")
        runs += points * math.prod(len(entry.get(name)) for name in lists)
        if runs > MOST_RUNS:
            yield f"{key}: it could have more than {MOST_RUNS:,} runs. Split it into several."
            return
        for point in entry.at_each_value():
            yield from _entry_problems(point, backbones)
            yield from _size_problems(point)
        yield from idle_keys.problems(entry)
        for dataset in sorted({*entry.get("datasets")} - {*keys["datasets"]}):
            yield f"{key}.variants: '{dataset}' is not among the study's `datasets`."


def _rule_names() -> set[str]:
    """Return the names of the workflow's rules, which a study's target cannot share."""
    files = [ROOT / "Snakefile", ROOT / "workflow/Snakefile", *ROOT.glob("workflow/rules/*.smk")]
    return {
        name
        for x in files
        for name in re.findall(r"^(?:rule|use rule \w+ as) (\w+)", x.read_text("utf-8"), re.M)
    }


def _axis_problems(study: StudyConfig) -> Iterator[str]:
    """Say where `search` or `compare` names something that the study does not have."""
    key, keys = study.key, study.keys
    entries = [*study.entries(keys["methods"])]
    names = {
        "method": [name_of(entry.method, entry.variant) for entry in entries],
        "variant": [entry.variant for entry in entries if entry.variant],
        "backbone": [entry.backbone for entry in entries],
        "loss": keys["losses"],
    }
    methods = [(method, study.info(method).starts_from) for method in study.methods_used]
    owners = [*filter(None, chain(*methods)), *names["backbone"], *names["loss"]]
    for name in (name for entry in entries for name in entry.searched):
        if (owner := search.owner_and_option(name)[0]) and owner not in owners:
            advice = suggest(owner, dict.fromkeys(owners))
            yield f"{key}.search.{name}: no row has a method, loss or backbone '{owner}'. {advice}"
    if keys.get("interval") == "seeds" and len(keys["seeds"]) < 2:
        yield f"{key}.interval: a deviation over seeds needs at least two `seeds`."
    for compare in study.comparisons:
        axis, values = compare["by"], dict.fromkeys(names[compare["by"]])
        # A variant's name alone stands for it in every method that has one.
        spellings = [*values, *(x for x in names["method"] if axis == "variant" and "/" in x)]
        if len(values) < 2:
            yield f"{key}.compare.by: the study has fewer than two of these. Add a {axis}."
        elif (baseline := compare["baseline"]) not in spellings:
            advice = suggest(baseline, values)
            yield f"{key}.compare.baseline: the study has no {axis} '{baseline}'. {advice}"


def _study_problems(study: StudyConfig, datasets: Settings) -> Iterator[str]:
    key, keys, sweeps = study.key, study.keys, study.keys.get("sweeps", {})
    named = [("datasets", name) for name in keys["datasets"]]
    named += [("sweeps.dataset", sweeps["dataset"])] if "dataset" in sweeps else []
    for test in keys.get("tests", []):
        named += [("tests.dataset", test["dataset"])] if "dataset" in test else []
        if "method" in test and not study.info(test["method"]).backbone_only:
            yield f"{key}.tests.method: {test['method']} needs training. List it under `methods`."
    for where, name in named:
        if name not in datasets:
            yield f"{key}.{where}: '{name}' is not under `datasets`. {suggest(name, datasets)}"
    name = study.sweeps["method"]
    if study.info(name).pretrains and sweeps.get("train_episodes"):
        yield f"{key}.sweeps.train_episodes: {name} trains in epochs. Sweep another method."
    if sweeps.get("ways"):
        if not study.info(name).within_theory:
            yield f"{key}.sweeps.ways: the bounds do not cover {name}. Sweep another method."
        elif name not in keys["bounds"].get("methods", [name]):
            yield f"{key}.sweeps.ways: add {name} to `bounds.methods`, or set `ways: []`."


def _entry_problems(entry: Entry, backbones: list[str]) -> Iterator[str]:
    key, keys, info, backbone = entry.study.key, entry.keys(), entry.info, entry.backbone
    yield from options.problems(key, entry)
    if backbone not in backbones and not backbone.startswith(PRETRAINED):
        advice = f"{suggest(backbone, backbones)} A pretrained one is written {TIMM}NAME "
        advice += f"or {HF}NAME."
        yield f"{key}.backbones: '{backbone}' is not known. {advice}"
    size = min(entry.keys(dataset)["image_size"] for dataset in keys["datasets"])
    if backbone == CONV4 and size < info.smallest_image:
        yield (
            f"{key}.image_size: {info.title} needs at least {info.smallest_image} pixels, "
            f"not {size}."
        )
    if info.fixed_way and keys.get("train_way", keys["way"]) != keys["way"]:
        yield f"{key}.train_way: {info.title} has an output per class, so it must train at `way`."
    if info.fixed_way and not _has_shape(keys):
        yield f"{key}.protocol: {info.title} has an output per class, so it needs `episodes`."
    yield from recipes.problems(key, entry)
    idle = info.backbone_only and not info.head_only and keys["freeze_backbone"]
    if idle and keys[info.budget_key]:
        yield f"{key}: {info.title} has nothing to train if frozen. Set `{info.budget_key}: 0`."


def _has_shape(keys: Settings) -> bool:
    """Return whether a protocol's episodes have the `way`, shot and `query` of the keys."""
    return PROTOCOLS[keys["protocol"]].fixed_shape


def _size_problems(entry: Entry) -> Iterator[str]:
    """Say where an entry's episodes, its further tests or its sweep of ways are too large."""
    key, keys = entry.study.key, entry.keys()
    test = {"way": keys["way"], "shot": max(keys["shots"]), "query": keys["query"]}
    largest = {x: max(test[x], *(keys.get(f"{part}_{x}", 1) for part in PARTS)) for x in test}
    shapes = [(key, largest)] if _has_shape(keys) or not entry.info.head_only else []
    shapes += [(f"{key}.tests", test | x) for x in keys.get("tests", []) if _has_shape(keys | x)]
    sweeps = entry.study.sweeps
    for way in sweeps.get("ways", []) if entry.method == sweeps["method"] else []:
        shapes.append((f"{key}.sweeps.ways", largest | {"way": way, "shot": min(keys["shots"])}))
    for where, shape in shapes:
        if (images := shape["way"] * (shape["shot"] + shape["query"])) > MOST_IMAGES:
            yield (
                f"{where}: an episode would have {images:,} images, and the limit is "
                f"{MOST_IMAGES:,}. Lower `way`, `shots` or `query`."
            )
        most = MOST_SCORES // (images * shape["way"])
        for part in ("test",) if where == f"{key}.tests" else ("validation", "test"):
            if keys[f"{part}_episodes"] > most > 0:
                yield (
                    f"{key}.{part}_episodes: with {shape['way']:,} classes and {images:,} images "
                    f"in an episode, the limit is {most:,}."
                )

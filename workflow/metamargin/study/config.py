"""Reading config files, laying them over the defaults, and refusing what cannot work."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from metamargin.errors import UserError, suggest
from metamargin.project import ROOT
from metamargin.study import schema
from metamargin.study.catalogue import BACKBONES, LOSSES, METHODS, TIMM, parts_of
from metamargin.study.entries import entries

Settings = dict[str, Any]

#: Where a study's `sweeps` are silent, they are those of the paper's Figure 1.
SWEEP: Settings = {"method": "proto_net", "rho": 1.0}
#: Folders under results/, and rules, whose names a study cannot share.
RESERVED_NAMES = {
    *("runs", "measured", "all", "default"),
    *("download_images", "prepare_images", "split_classes", "draw_episodes", "fetch_backbone"),
    *("train_run", "evaluate_model", "measure_model", "record_study", "collect_results"),
    *("write_sheet", "write_table", "write_document", "draw_figure", "write_page"),
    "draw_alignment",
}


class _Loader(yaml.SafeLoader):
    """Refuses a repeated key, which PyYAML would silently let replace the first."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode)):
            if key.value in seen and key.value != "<<":
                problem = f"the key '{key.value}' appears twice; keep one"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(key.value)
        return super().construct_mapping(node, deep)


def read_file(path: Path) -> Settings:
    try:
        with path.open("rb") as file:
            content = yaml.load(file, _Loader)
    except OSError as error:
        raise UserError(f"Cannot read the config file {path}: {error.strerror}.") from error
    except yaml.YAMLError as error:
        raise UserError(f"{path} is not valid YAML: {error}") from error
    if not isinstance(content, dict | None):
        raise UserError(f"{path} must hold `key: value` lines, such as `study: demo`.")
    return content or {}


def merge(base: Mapping[str, Any], *layers: Mapping[str, Any]) -> Settings:
    """Lay mappings over one another. Blocks merge key by key; lists replace."""
    merged = dict(base)
    for layer in layers:
        for key, value in layer.items():
            below = merged.get(key)
            nested = isinstance(value, dict) and isinstance(below, dict)
            merged[key] = merge(merged[key], value) if nested else value
    return merged


def load(overrides: Mapping[str, Any], files: Sequence[Path] = ()) -> Settings:
    """The checked config: config.yaml, then the user's `files`, then `overrides`.

    Each study comes back whole, with the defaults filled in.
    """
    layers = [read_file(path) for path in (ROOT / "config.yaml", *files)] + [dict(overrides)]
    base, *layers = [schema.normalise(layer) for layer in layers]
    own = merge({}, *layers)
    config = merge(base, own)
    found = list(schema.problems(config))
    if not found:
        if own.get("studies") and "study" not in own:  # or days of the paper would start
            config["study"] = next(iter(own["studies"]))
        config["studies"] = {
            name: merge(config["defaults"], study) for name, study in config["studies"].items()
        }
        for name, study in config["studies"].items():
            # A pretrained backbone keeps its own size, unless the user has asked for one.
            asked = merge(own.get("defaults", {}), own.get("studies", {}).get(name, {}))
            study["native_size"] = "image_size" not in asked
        found = list(dict.fromkeys(_impossible(config)))
    if found:
        where = ", ".join(map(str, files)) or "config.yaml"
        raise UserError("\n  ".join([f"Please correct the config ({where}):", *found]))
    return config


def _impossible(config: Settings) -> Iterator[str]:
    """The faults that the schema cannot see, because they involve several keys."""
    if config["study"] not in config["studies"]:
        advice = suggest(config["study"], config["studies"])
        yield f"study: '{config['study']}' is not under `studies`. {advice}"
    for name, dataset in config["datasets"].items():
        yield from _dataset_problems(f"datasets.{name}", dataset, config["datasets"])
    plugins = config.get("plugins", {})
    for key, built_in in (("methods", METHODS), ("losses", LOSSES), ("backbones", BACKBONES)):
        for name in plugins.get(key, {}):
            if name in built_in or "/" in name or not name.strip():
                yield f"plugins.{key}.{name}: choose a name that is not built in, with no slash."
    backbones = [*BACKBONES, *plugins.get("backbones", {})]
    for name, study in config["studies"].items():
        if name in RESERVED_NAMES:
            yield f"studies.{name}: the workflow uses this name itself. Choose another."
        elif not name.isprintable() or name[:1] in ".- " or set(name) & set("/\\{}"):
            yield (
                f"studies.{name}: a study's name is a folder's and a target's, so it cannot "
                "start with a dot, dash or space, or hold a slash or a brace."
            )
        yield from _study_problems(f"studies.{name}", study, config["datasets"])
        swept = study.get("sweeps", {}).get("method")
        for method, settings in entries(study, filter(None, [*study["methods"], swept])).items():
            yield from _entry_problems(f"studies.{name}", method, settings, backbones)
            for dataset in sorted({*settings["datasets"]} - {*study["datasets"]}):
                yield f"studies.{name}.variants: '{dataset}' is not among the study's `datasets`."


def _dataset_problems(key: str, dataset: Settings, datasets: Settings) -> Iterator[str]:
    sides = [side for side in ("train_on", "test_on") if side in dataset]
    if sides:
        plain = [name for name, other in datasets.items() if "train_on" not in other]
        if len(sides) == 1 or dataset["train_on"] == dataset["test_on"]:
            yield f"{key}: `train_on` and `test_on` must name two different datasets."
        for side in sides:
            if dataset[side] not in plain:
                advice = suggest(dataset[side], plain)
                yield f"{key}.{side}: '{dataset[side]}' is no dataset with its own images. {advice}"
        for extra in sorted(dataset.keys() - {"title", *sides}):
            yield f"{key}.{extra}: set this on the datasets that `train_on` and `test_on` name."
    elif dataset.get("layout") == "glyphs":
        for extra in sorted(dataset.keys() & {"source", "download"}):
            yield f"{key}.{extra}: glyphs are drawn, not read. Give your images another name."
    elif "source" not in dataset and "download" not in dataset:
        yield f"{key}: needs a `source`, the folder, archive or CSV file that holds its images."
    elif "source" not in dataset and "revision" not in dataset["download"]:
        for file in dataset["download"]["files"]:
            if "sha256" not in file:
                yield f"{key}.download: pin {file['name']} with a `sha256`, or give a `revision`."


def _study_problems(key: str, study: Settings, datasets: Settings) -> Iterator[str]:
    sweeps = study.get("sweeps", {})
    named = [("datasets", name) for name in study["datasets"]]
    named += [("sweeps.dataset", sweeps["dataset"])] if "dataset" in sweeps else []
    for where, name in named:
        if name not in datasets:
            yield f"{key}.{where}: '{name}' is not under `datasets`. {suggest(name, datasets)}"
    swept = [sweeps["method"]] if "method" in sweeps else []
    if swept and METHODS[swept[0]].pretrains and sweeps.get("train_episodes"):
        yield f"{key}.sweeps.train_episodes: {swept[0]} trains in epochs. Sweep another method."
    if sweeps.get("ways"):
        name = sweeps.get("method", SWEEP["method"])
        if not METHODS[name].within_theory:
            yield f"{key}.sweeps.ways: the bounds do not cover {name}. Sweep another method."
        elif name not in study["bounds"].get("methods", METHODS):
            yield f"{key}.sweeps.ways: add {name} to `bounds.methods`, or set `ways: []`."


def _entry_problems(key: str, name: str, entry: Settings, backbones: list[str]) -> Iterator[str]:
    info, backbone = METHODS[name], entry["backbone"]
    if backbone not in backbones and not backbone.startswith(TIMM):
        advice = f"{suggest(backbone, backbones)} A pretrained one is written {TIMM}NAME."
        yield f"{key}.backbones: '{backbone}' is not known. {advice}"
    if backbone == BACKBONES[0] and entry["image_size"] < info.smallest_image:
        yield (
            f"{key}.image_size: {info.title} needs at least {info.smallest_image} pixels, "
            f"not {entry['image_size']}."
        )
    if info.fixed_way and entry.get("train_way", entry["way"]) != entry["way"]:
        yield f"{key}.train_way: {info.title} has an output per class, so it must train at `way`."
    if parts_of(name)[0] == "proto_net" and entry["freeze_backbone"] and entry["train_episodes"]:
        yield f"{key}: {info.title} has nothing to train if frozen. Set `train_episodes: 0`."

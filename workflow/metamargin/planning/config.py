"""Reading config files, laying them over the defaults, and refusing what cannot work."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from metamargin.catalogue import METHODS
from metamargin.datasets import LAYOUTS
from metamargin.errors import UserError
from metamargin.planning import Settings, conflicts, dataset_config, schema
from metamargin.planning.entries import BOUNDS_UNASKED, plugins_used
from metamargin.runtime.project import ROOT
from metamargin.storage.files import decode_text

#: A user's study is laid over a built-in one of these names, and replaces one of any other. So a
#: new built-in study never changes a study that a user already has.
MERGED_STUDIES = ("paper", "saml", "demo")
#: Of a config, of any list but a split's classes, and of a whole number.
MOST_VALUES, MOST_LEVELS, MOST_ITEMS, MOST_DIGITS = 200_000, 20, 1000, 30
TOO_DEEP = f"is nested more than {MOST_LEVELS} levels deep, or holds itself. Flatten it."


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
    """Return what a config file holds, unchecked."""
    try:
        content = yaml.load(decode_text(path.read_bytes()), _Loader)
    except OSError as error:
        raise UserError(f"Cannot read the config file {path}: {error.strerror}.") from error
    except RecursionError:
        raise UserError(f"{path} {TOO_DEEP}") from None
    except (yaml.YAMLError, ValueError) as error:  # the second for a date or number that is none
        raise UserError(f"{path} is not valid YAML: {error}") from error
    if not isinstance(content, dict):
        raise UserError(f"{path} must hold `key: value` lines, such as `study: demo`.")
    check_size(content, str(path))
    return content


def check_size(content: object, name: str) -> None:
    """Refuse a config that is too large or deep to check, as a few aliases can make one."""
    left, seen = [(content, 0, "")], 0
    while left:
        value, depth, key = left.pop()
        if (seen := seen + 1) > MOST_VALUES:
            raise UserError(
                f"{name} has more than {MOST_VALUES:,} values, with its aliases. Split it."
            )
        if depth > MOST_LEVELS:
            raise UserError(f"{name} {TOO_DEEP}")
        if isinstance(value, dict):
            left += [(each, depth + 1, f"{key}.{own}") for own, each in value.items()]
        elif isinstance(value, list | tuple):
            if len(value) > MOST_ITEMS and ".split." not in key:
                raise UserError(
                    f"{name}: {key[1:]} has more than {MOST_ITEMS:,} items. Give fewer."
                )
            left += [(each, depth + 1, key) for each in value]
        elif isinstance(value, int) and abs(value) >= 10**MOST_DIGITS:
            raise UserError(f"{name}: {key[1:]} has more than {MOST_DIGITS} digits. Lower it.")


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
    """Return the checked config: config.yaml, then the user's `files`, then `overrides`.

    Each study comes back whole, with the defaults filled in.
    """
    layers = [read_file(path) for path in (ROOT / "config.yaml", *files)] + [dict(overrides)]
    check_size(layers[-1], "The config")
    allowed = schema.extended(merge({}, *layers))
    base, *layers = [schema.normalise(layer, allowed) for layer in layers]
    own = merge({}, *layers)
    given = own.get("datasets")
    built_in = {"datasets": dataset_config.defaults(given if isinstance(given, dict) else {})}
    base = merge(schema.normalise(built_in, allowed), base)
    if isinstance(own.get("studies"), dict):
        base["studies"] |= {name: {} for name in own["studies"] if name not in MERGED_STUDIES}
    config = merge(base, own)
    refuse(schema.problems(config), files)
    if own.get("studies") and "study" not in own:  # or days of the paper would start
        config["study"] = next(iter(own["studies"]))
    plugins = config.get("plugins", {}).get("methods", {})
    # A study's record spells out the defaults that its runs' hashes hold.
    hashed = {name: info.identifying({}) for name, info in METHODS.items() if name not in plugins}
    options = {name: each for name, each in hashed.items() if each}
    config["defaults"] = merge({"options": options}, config["defaults"])
    for name, study in config["studies"].items():
        # A pretrained backbone keeps its own size, unless the user has asked for one.
        asked = merge(own.get("defaults", {}), own.get("studies", {}).get(name, {}))
        native = {"native_size": "image_size" not in asked}
        whole = config["studies"][name] = merge(config["defaults"], study, native)
        if "bounds" not in asked | study:
            whole[BOUNDS_UNASKED] = True
        whole |= _recipes(whole, config["datasets"], {*asked, *study})
    refuse(conflicts.in_config(config, own.get("datasets", {}).keys() - base["datasets"]), files)
    # The user's `defaults` need not suit a built-in study that they never run.
    for name in dict.fromkeys([config["study"], *own.get("studies", {})]):
        # One with a plug-in is checked when it is planned, and the file has been read.
        if not any(plugins_used(config, config["studies"][name]).values()):
            refuse(conflicts.in_study(config, name), files)
    return config


def _recipes(study: Settings, datasets: Settings, chosen: Collection[str]) -> Settings:
    """Return the usual settings of a study's datasets, other than those that it has `chosen`.

    Where the datasets differ, they go by dataset under `dataset_recipes`. Across domains they are
    those of the training images.
    """
    found = {}
    for name in filter(None, [*study["datasets"], study.get("sweeps", {}).get("dataset")]):
        images = datasets.get(datasets.get(name, {}).get("train_on", name), {})
        recipe = LAYOUTS[images.get("layout", "folders")].recipe
        found[name] = {key: value for key, value in recipe.items() if key not in chosen}
    first, *others = found.values()
    return first if all(each == first for each in others) else {"dataset_recipes": found}


def refuse(problems: Iterable[str], files: Sequence[Path]) -> None:
    """Raise one error that lists the problems, if there are any."""
    if found := list(dict.fromkeys(problems)):
        where = ", ".join(map(str, files)) or "config.yaml"
        raise UserError("\n  ".join([f"Please correct the config ({where}):", *found]))

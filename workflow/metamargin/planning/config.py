"""Reading config files, laying them over the defaults, and refusing what cannot work."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import charset_normalizer
import yaml

from metamargin.datasets import LAYOUTS
from metamargin.errors import InvalidConfig, UserError
from metamargin.planning import Settings, conflicts, dataset_config, merge, schema
from metamargin.planning.entries import StudyConfig
from metamargin.protocols import PROTOCOLS
from metamargin.runtime.project import ROOT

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


def text_of(path: Path) -> str:
    """Return a config file's text, by a library that Snakemake brings."""
    # Given one byte to judge, it takes the first encoding that fits, and not the likeliest text.
    encodings = ["utf_8", "utf_16", "cp1252"]
    found = charset_normalizer.from_bytes(path.read_bytes(), 1, 1, 100, encodings, None, False)
    if (best := found.best()) is None:
        raise UserError(f"{path} is no text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.")
    return str(best)


def read_file(path: Path) -> Settings:
    """Return what a config file holds, unchecked."""
    try:
        content = yaml.load(text_of(path), _Loader)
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
            left += [(item, depth + 1, f"{key}.{own}") for own, item in value.items()]
        elif isinstance(value, list | tuple):
            if len(value) > MOST_ITEMS and ".split." not in key:
                raise UserError(
                    f"{name}: {key[1:]} has more than {MOST_ITEMS:,} items. Give fewer."
                )
            left += [(item, depth + 1, key) for item in value]
        elif isinstance(value, int) and abs(value) >= 10**MOST_DIGITS:
            raise UserError(f"{name}: {key[1:]} has more than {MOST_DIGITS} digits. Lower it.")


def load(overrides: Mapping[str, Any], files: Sequence[Path] = ()) -> Settings:
    """Return the checked config: config.yaml, then the user's `files`, then `overrides`.

    Each of its `studies` is a `StudyConfig`.
    """
    layers = [read_file(path) for path in (ROOT / "config.yaml", *files)] + [dict(overrides)]
    check_size(layers[-1], "The config")
    allowed = schema.extended(merge({}, *layers))
    base, *layers = [schema.normalise(layer, allowed) for layer in layers]
    own = merge({}, *layers)
    built_in = {"datasets": dataset_config.defaults()}
    base = merge(schema.normalise(built_in, allowed), base)
    config = merge(base, own)
    refuse(schema.problems(config), files)
    if own.get("studies") and "study" not in own:  # or days of the paper would start
        config["study"] = next(iter(own["studies"]))
    config["studies"] = {name: _study(name, config, own) for name in config["studies"]}
    refuse(conflicts.in_config(config, own.get("datasets", {}).keys() - base["datasets"]), files)
    # The user's `defaults` need not suit a built-in study that they never run.
    for name in dict.fromkeys([config["study"], *own.get("studies", {})]):
        # One with a plug-in is checked when it is planned, and the file has been read.
        if not any(plugins_used(config, config["studies"][name]).values()):
            refuse(conflicts.in_study(config, config["studies"][name]), files)
    return config


def plugins_used(config: Settings, study: StudyConfig) -> dict[str, list[str]]:
    """Return the names of the plug-ins that a study uses, by their key under `plugins`."""
    entries = [x for entry in study.entries(study.methods_used) for x in entry.at_each_value()]
    used = {
        "methods": study.methods_used
        + [test.get("method") for test in study.keys.get("tests", [])],
        "losses": study.keys["losses"],
        "backbones": [entry.backbone for entry in entries],
        "transforms": [entry.get("augment") for entry in entries],
    }
    known = config.get("plugins", {})
    return {key: [name for name in known.get(key, {}) if name in used[key]] for key in used}


def _study(name: str, config: Settings, own: Settings) -> StudyConfig:
    """Return a study with the defaults filled in. `own` is the user's part of the `config`."""
    keys, datasets = merge(config["defaults"], config["studies"][name]), config["datasets"]
    by_user = {*own.get("defaults", {}), *own.get("studies", {}).get(name, {})}
    given = by_user | {*config["studies"][name]}
    suited = PROTOCOLS[keys["protocol"]].usual
    keys |= {key: suited[key] for key in suited if key not in given}
    if keys["augment"] == "auto":
        given.discard("augment")
    usual = {}
    for dataset in filter(None, [*keys["datasets"], keys.get("sweeps", {}).get("dataset")]):
        # Across domains, the usual settings are those of the training images.
        images = datasets.get(datasets.get(dataset, {}).get("train_on", dataset), {})
        recipe = LAYOUTS[images.get("layout", "folders")].recipe
        usual[dataset] = {key: value for key, value in recipe.items() if key not in given}
    return StudyConfig(name, keys, usual, "image_size" not in by_user, "bounds" in given)


def refuse(problems: Iterable[str], files: Sequence[Path]) -> None:
    """Raise one error that lists the problems, if there are any."""
    if found := list(dict.fromkeys(problems)):
        raise InvalidConfig(found, files)

"""Holding a config to the schema, with messages that name the key and the fix."""

import math
import re
from collections.abc import Iterable, Iterator
from datetime import date
from functools import cache
from typing import Any

import yaml
from jsonschema import Draft202012Validator, ValidationError

from metamargin.catalogue import BACKBONES, LOSSES, METHODS
from metamargin.errors import suggest
from metamargin.planning import dataset_config
from metamargin.protocols import PROTOCOLS
from metamargin.runtime.project import ROOT

# YAML 1.1 wants a dot and a signed exponent, so PyYAML reads 1e-3 and 4.0e4 as text.
SCIENTIFIC = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+")
TYPE_NAMES = {
    "array": "a list",
    "boolean": "true or false",
    "integer": "a whole number",
    "null": "empty",
    "number": "a number",
    "object": "a block of `key: value` lines",
    "string": "text",
}
#: They make rows and columns of the tables, or the validation episodes that candidates must share.
UNSEARCHED = {"shots", "rhos", "backbones", "search", "validation_episodes"}
UNSEARCHED |= {"validation_way", "validation_shot", "validation_query"}


@cache
def schema(
    methods: tuple[str, ...] = (),
    losses: tuple[str, ...] = (),
    backbones: tuple[str, ...] = (),
    transforms: tuple[str, ...] = (),
) -> dict[str, Any]:
    """Return the schema, with the names of the user's own plug-ins allowed."""
    whole = yaml.safe_load((ROOT / "workflow" / "schemas" / "config.schema.yaml").read_bytes())
    definitions = whole["$defs"]
    definitions["dataset"] = dataset_config.schema()
    options = {name: _options(info.options) for name, info in METHODS.items()}
    options |= {name: {"type": "object"} for name in methods}  # checked once their files are read
    definitions["method"]["enum"] = list(options)
    definitions["loss"]["enum"] = list(dict.fromkeys([*LOSSES, *losses]))
    study, settings = definitions["study"]["properties"], definitions["method_settings"]
    comparison = definitions["comparison"]
    study["compare"] = comparison | {
        "type": ["object", "array"],
        "items": comparison,
        "minItems": 1,
    }
    study["protocol"]["enum"] = list(PROTOCOLS)
    settings["properties"]["augment"]["enum"] += transforms  # the study shares this node
    searched = {key: node for key, node in settings["properties"].items() if key not in UNSEARCHED}
    searched |= {"rho": study["rhos"]["items"], "pretrain_batch_size": study["pretrain_batch_size"]}
    definitions["search"]["properties"] = {
        key: {"type": "array", "minItems": 1, "uniqueItems": True, "items": node}
        for key, node in searched.items()
    }
    # `planning/options.py` holds a loss's or a backbone's options to its parameters.
    built_in = [name for name, info in (LOSSES | BACKBONES).items() if info.parameters.names]
    parts = {name: {"type": "object"} for name in (*built_in, *losses, *backbones)}
    study["options"]["properties"], study["variants"]["properties"] = options | parts, {}
    for name in options:
        own = {"datasets": study["datasets"], "options": options[name]}
        own |= {"like": definitions["text"], "title": definitions["text"]}
        if "properties" in options[name]:
            own["options"] = _options(parts | options[name]["properties"])
        variant = settings | {"properties": settings["properties"] | own}
        study["variants"]["properties"][name] = {"type": "object", "additionalProperties": variant}
    return whole


def resolve(node: Any, whole: dict[str, Any]) -> dict[str, Any]:
    """Return a node of the schema, with its reference followed."""
    if not isinstance(node, dict):
        return {}
    return whole["$defs"][node["$ref"].rpartition("/")[2]] if "$ref" in node else node


def normalise(value: Any, whole: dict[str, Any], node: Any = None) -> Any:
    """Give each value the type that its writer meant, where YAML guessed another."""
    node = whole if node is None else resolve(node, whole)
    wanted = node.get("type")
    if value is None and wanted == "object":
        return {}
    if isinstance(value, dict):
        known, other = node.get("properties", {}), node.get("additionalProperties", {})
        return {
            str(key): normalise(item, whole, known.get(key, other)) for key, item in value.items()
        }
    if isinstance(value, list | tuple):
        return [normalise(item, whole, node.get("items", {})) for item in value]
    if not node and isinstance(value, str) and SCIENTIFIC.fullmatch(value):  # a plug-in's option
        return float(value)
    if isinstance(value, date) or (wanted == "string" and type(value) is int):  # a name like 2024
        return str(value)
    if wanted in ("number", "integer", ["number", "array"]):
        if isinstance(value, str) and SCIENTIFIC.fullmatch(value):
            value = float(value)
        if isinstance(value, float) and not math.isfinite(value):
            return str(value)  # so that the schema refuses it
        if type(value) is float and abs(value) > 2**53 and wanted == "integer":
            return value  # too large, which the schema says without thirty digits
        if type(value) in (int, float):
            return int(value) if wanted == "integer" and value == int(value) else float(value)
    return value


def extended(config: dict[str, Any]) -> dict[str, Any]:
    """Return the schema for a config, with the names of its plug-ins."""
    plugins = config.get("plugins")
    names = (
        plugins.get(key) if isinstance(plugins, dict) else None
        for key in ("methods", "losses", "backbones", "transforms")
    )
    return schema(*(tuple(map(str, block)) if isinstance(block, dict) else () for block in names))


def problems(config: dict[str, Any]) -> Iterator[str]:
    """Say where a config breaks the schema."""
    for error in Draft202012Validator(extended(config)).iter_errors(config):
        yield from _explain(error)


def option_problems(key: str, options: dict[str, Any], allowed: dict[str, Any]) -> Iterator[str]:
    """Say where the `options` under a `key` break what their method has declared."""
    validator = Draft202012Validator({"properties": {key: _options(allowed)}})
    for error in validator.iter_errors({key: options}):
        yield from _explain(error)


def _options(allowed: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "additionalProperties": False, "properties": allowed}


def _key(path: Iterable[str | int]) -> str:
    return ".".join(part for part in path if isinstance(part, str))


def _explain(error: ValidationError) -> Iterator[str]:
    key, node = _key(error.absolute_path), resolve(error.schema, schema())
    value: Any = error.instance
    limit: Any = error.validator_value
    match error.validator:
        case "additionalProperties":
            patterns = "|".join(node.get("patternProperties", ["$^"]))
            unknown = value.keys() - node["properties"].keys()
            for name in sorted(name for name in unknown if not re.search(patterns, name)):
                yield f"{_key([*error.absolute_path, name])}: unknown key. {_advice(name, error)}"
        case "enum":
            words = [str(item).lower() if isinstance(item, bool) else item for item in limit]
            quoted = value in words  # so it is text, where true or false is meant
            advice = "Write it without quotes." if quoted else suggest(value, words)
            yield f"{key}: {value!r} is not known. {advice}"
        case "type":
            kinds = [limit] if isinstance(limit, str) else limit
            found = "empty" if value is None else repr(value)
            listable = kinds == ["array"] and isinstance(value, str | int | float)
            fix = f" Write [{value}]." if listable else ""
            wanted = " or ".join(TYPE_NAMES[kind] for kind in kinds)
            yield f"{key}: must be {wanted}, not {found}.{fix}"
        case "minimum":
            yield f"{key}: must be at least {limit}, not {value}."
        case "maximum":
            yield f"{key}: must be at most {limit:,}, not {value}."
        case "exclusiveMinimum":
            yield f"{key}: must be greater than {limit}, not {value:g}."
        case "required":
            missing = ", ".join(f"`{item}`" for item in limit if item not in value)
            yield f"{key}: needs {missing}."
        case "minItems" | "minLength" | "minProperties":
            yield f"{key}: must not be empty."
        case "uniqueItems":
            yield f"{key}: {value} holds a value twice. Remove one."
        case "pattern":
            yield f"{key}: must be {node.get('description', f'like {limit}')}, not {value!r}."
        case _:
            yield f"{key}: {error.message}."


def _advice(name: str, error: ValidationError) -> str:
    if not error.absolute_path and name in schema()["$defs"]["study"]["properties"]:
        return "It belongs under a study in `studies`, or under `defaults`."
    if [*error.absolute_path][-1:] == ["search"] and name not in UNSEARCHED - {"rhos"}:
        option = "An option is written options.NAME.KEY, with its method, loss or backbone as NAME."
        return f"{suggest(name, schema()['$defs']['search']['properties'], 50)} {option}"
    if [*error.absolute_path][-1:] == ["search"]:
        return "It cannot be searched, since candidates must share a cell and their episodes."
    return suggest(name, resolve(error.schema, schema())["properties"], 60)

"""From the keys of a config to a recipe, which has only what affects training."""

from collections.abc import Iterator
from dataclasses import fields
from typing import Any

from metamargin.catalogue import PRETRAINED, MethodInfo
from metamargin.planning import Settings
from metamargin.planning.entries import Entry
from metamargin.run import Recipe

#: What most pretrained backbones take, for estimates of time and memory.
USUAL_NATIVE_SIZE = 224
#: The defaults of `momentum`, of AdamW's `weight_decay`, and of `decay_factor`.
MOMENTUM, ADAMW_DECAY, DECAY_FACTOR = 0.9, 0.01, 0.1
#: What gives an episode its shape.
SHAPE = ("way", "shot", "query")


def resolve(entry: Entry, dataset: str, shot: int) -> Recipe:
    """Return an entry's recipe on a dataset, given the test's shot.

    A field takes the key of its name, unless it depends on other keys too and is set here.
    """
    keys, info = entry.keys(dataset), entry.info
    found: dict[str, Any] = {
        field.name: keys[field.name] for field in fields(Recipe) if field.name in keys
    }
    found |= _optimisation(keys, info) | _schedule(keys, keys[info.budget_key])
    found |= _images(entry, dataset)
    found |= dict.fromkeys(name for key in SHAPE for name in (key, f"train_{key}"))
    if not info.pretrains:
        return Recipe(**found | _episode_shapes(keys, shot))
    found |= {"batch_size": keys["pretrain_batch_size"], "validate_every": None}
    if found["checkpoint"] == "best":
        # One shot for all, so that a method that always validates still trains only once.
        return Recipe(**found | validation_shape(keys, 1 if info.validates else shot))
    found["validation_episodes"] = None
    return Recipe(**found)


def validation_shape(keys: Settings, shot: int) -> dict[str, Any]:
    """Return the way, shot and query of the episodes that choose a model, given the test's shot."""
    test = keys | {"shot": shot}
    return {key: keys.get(f"validation_{key}", test[key]) for key in SHAPE}


def problems(key: str, entry: Entry) -> Iterator[str]:
    """Say where an entry's recipe contradicts itself."""
    keys, info = entry.keys(), entry.info
    budget = keys[info.budget_key]
    if 0 < budget <= keys.get("warmup", 0):
        yield (
            f"{key}.warmup: it counts as `{info.budget_key}` does, which for {info.title} is only "
            f"{budget}. Lower it, if need be under `overrides`."
        )
    if "decay_at" in keys and "schedule" not in keys:
        yield f"{key}.decay_at: add `schedule: step`."
    if keys.get("momentum", MOMENTUM) != MOMENTUM and "optimizer" not in keys:
        yield f"{key}.momentum: add `optimizer: sgd`."
    if info.fixed_way and keys.get("validation_way", keys["way"]) != keys["way"]:
        yield f"{key}.validation_way: {info.title} has an output per class. Set it to `way`."
    if keys.get("init_loss") not in (None, *keys["losses"]):
        yield f"{key}.init_loss: add {keys['init_loss']} to the study's `losses`."


def _optimisation(keys: Settings, info: MethodInfo) -> dict[str, Any]:
    optimizer, usual = keys.get("optimizer", "adam"), "last" if info.pretrains else "best"
    checkpoint = keys.get("checkpoint", "best" if info.validates else usual)
    decay = keys.get("weight_decay", ADAMW_DECAY if optimizer == "adamw" else 0)
    return {
        "optimizer": None if optimizer == "adam" else optimizer,
        "momentum": keys.get("momentum", MOMENTUM) if optimizer == "sgd" else None,
        "weight_decay": decay or None,
        "warmup": keys.get("warmup") or None,
        "checkpoint": None if checkpoint == usual else checkpoint,
        "frozen": keys["freeze_backbone"] or None,
    }


def _schedule(keys: Settings, budget: int) -> dict[str, Any]:
    """Spell out whatever depends on the budget, so that it is part of the run's name."""
    schedule, halve_every = keys.get("schedule"), keys.get("halve_every")
    unused = dict.fromkeys(("schedule", "decay_at", "decay_factor", "halve_every"))
    if schedule == "cosine" and budget:
        return unused | {"schedule": schedule, "horizon": budget}
    if schedule == "step" and ("decay_at" in keys or (budget and not halve_every)):
        points = keys.get("decay_at", [(budget + 1) // 2, (3 * budget + 3) // 4])
        factor = keys.get("decay_factor", DECAY_FACTOR)
        return unused | {"schedule": schedule, "decay_at": sorted(points), "decay_factor": factor}
    return unused | {"halve_every": halve_every}


def _images(entry: Entry, dataset: str) -> dict[str, Any]:
    """Return the input's size, and the crops of training and evaluation."""
    keys, pretrained = entry.keys(dataset), entry.backbone.startswith(PRETRAINED)
    native = pretrained and entry.study.native_size and "image_size" not in entry.changes
    size, augment = USUAL_NATIVE_SIZE if native else keys["image_size"], keys["augment"]
    study = entry.study
    resized = size < study.download_side.get(dataset, 0) or dataset in study.old_names
    if augment == "resized_crop" or (augment == "auto" and resized):
        augment = True
    own_resizing = entry.backbone.startswith(study.own_resizing)
    test_crop = keys.get("test_crop", "backbone" if own_resizing else True)
    usual = test_crop is True or (test_crop == "backbone" and not pretrained)
    return {
        "image_size": size,
        "native_size": native or None,
        "augment": augment,
        "test_crop": None if usual else test_crop,
    }


def _episode_shapes(keys: Settings, shot: int) -> dict[str, Any]:
    """Return validation's shape, and training's where it differs. A run knows no test's shape."""
    test = keys | {"shot": shot}
    training: dict[str, Any] = {key: keys.get(f"train_{key}", test[key]) for key in SHAPE}
    if keys.get("checkpoint") == "last":  # then validation only draws the run's curve
        keys, shot = keys | {"query": training["query"]}, training["shot"]
    validation = validation_shape(keys, shot)
    own = {f"train_{key}": value for key, value in training.items() if value != validation[key]}
    return validation | own

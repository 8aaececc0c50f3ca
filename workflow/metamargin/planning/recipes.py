"""From the settings of a table's row to the runs that are trained for it."""

from collections.abc import Iterator
from typing import Any

from metamargin.catalogue import CONV4, HF, PRETRAINED, MethodInfo, loss_info
from metamargin.planning import Settings
from metamargin.planning.entries import info_of
from metamargin.planning.options import of_run
from metamargin.run import Run

#: What most pretrained backbones take, for estimates of time and memory.
USUAL_NATIVE_SIZE = 224
#: The defaults of `momentum`, of AdamW's `weight_decay`, and of `decay_factor`.
MOMENTUM, ADAMW_DECAY, DECAY_FACTOR = 0.9, 0.01, 0.1
#: What gives an episode its shape.
SHAPE = ("way", "shot", "query")


def runs_of(
    settings: Settings, data: str, method: str, loss: str, shot: int, seed: int
) -> list[Run]:
    """Return a run for each ρ that the cell may choose, with only the settings that affect it."""
    backbone, texts = settings["backbone"], settings.get("plugins", {})
    names = {"method": method, "loss": loss, "backbone": backbone, "transform": settings["augment"]}
    plugins = {
        kind: texts[kind][name] for kind, name in names.items() if name in texts.get(kind, {})
    }
    info, options = info_of(settings, method), settings["options"]
    fields: dict[str, Any] = {
        **{key: settings[key] for key in ("image_size", "augment", "learning_rate", "precision")},
        "options": {key: options[key] for key in options if key not in info.evaluation_options},
        "backbone": None if backbone == CONV4 and "backbone" not in plugins else backbone,
        "frozen": settings["freeze_backbone"] or None,
        **optimisation(settings, info),
        "test_crop": _test_crop(settings),
        "plugins": plugins or None,
        **of_run(settings, loss),
    }
    if backbone.startswith(PRETRAINED) and settings["native_size"]:
        fields |= {"native_size": True, "image_size": USUAL_NATIVE_SIZE}
    if info.pretrains:
        fields["batch_size"] = settings["pretrain_batch_size"]
        if fields["checkpoint"]:
            # One shot for all, so that a method that always validates still trains only once.
            fields |= validation_shape(settings, 1 if info.validates else shot)
            fields["validation_episodes"] = settings["validation_episodes"]
    else:
        fields |= {key: settings[key] for key in ("validate_every", "validation_episodes")}
        fields |= _episode_shapes(settings, shot)
    has_rho = loss_info(loss, plugins.get("loss")).has_rho
    rhos: list[Any] = settings["rhos"] if has_rho else [None]
    if has_rho and not (info.adapts or settings.get("init_from") or settings[info.budget_key]):
        rhos = [min(rhos)]  # untrained, they would all be the same network
    return [Run(data, method, loss, rho, seed, **fields) for rho in rhos]


def optimisation(settings: Settings, info: MethodInfo) -> dict[str, Any]:
    """Return a run's optimiser, schedule and checkpoint rule. What is at its default is None."""
    optimizer, usual = settings.get("optimizer", "adam"), "last" if info.pretrains else "best"
    checkpoint = settings.get("checkpoint", "best" if info.validates else usual)
    decay = settings.get("weight_decay", ADAMW_DECAY if optimizer == "adamw" else 0)
    return {
        "optimizer": None if optimizer == "adam" else optimizer,
        "momentum": settings.get("momentum", MOMENTUM) if optimizer == "sgd" else None,
        "weight_decay": decay or None,
        **_schedule(settings, settings[info.budget_key]),
        "warmup": settings.get("warmup") or None,
        "checkpoint": None if checkpoint == usual else checkpoint,
    }


def validation_shape(settings: Settings, shot: int) -> dict[str, Any]:
    """Return the way, shot and query of the episodes that choose a model, given the test's shot."""
    test = settings | {"shot": shot}
    return {key: settings.get(f"validation_{key}", test[key]) for key in SHAPE}


def departures(settings: Settings, info: MethodInfo) -> Iterator[str]:
    """Say which of a row's optional settings of training are in effect."""
    for key, value in optimisation(settings, info).items():
        if value and key in ("optimizer", "weight_decay", "schedule", "warmup", "checkpoint"):
            yield f"{key} is {value}"
    test = {"way": [settings["way"]], "shot": settings["shots"], "query": [settings["query"]]}
    own = [("validation", key) for key in SHAPE]
    own += [] if info.pretrains else [("train", "shot"), ("train", "query")]
    for part, key in own:
        if (value := settings.get(f"{part}_{key}")) and [value] != test[key]:
            yield f"{part}_{key} is {value}"


def problems(key: str, row: Settings, info: MethodInfo) -> Iterator[str]:
    """Say where a row's recipe contradicts itself."""
    budget = row[info.budget_key]
    if 0 < budget <= row.get("warmup", 0):
        yield (
            f"{key}.warmup: it counts as `{info.budget_key}` does, which for {info.title} is only "
            f"{budget}. Lower it, if need be under `overrides`."
        )
    if "decay_at" in row and "schedule" not in row:
        yield f"{key}.decay_at: add `schedule: step`."
    if row.get("momentum", MOMENTUM) != MOMENTUM and "optimizer" not in row:
        yield f"{key}.momentum: add `optimizer: sgd`."
    if info.fixed_way and row.get("validation_way", row["way"]) != row["way"]:
        yield f"{key}.validation_way: {info.title} has an output per class. Set it to `way`."
    if row.get("init_loss") not in (None, *row["losses"]):
        yield f"{key}.init_loss: add {row['init_loss']} to the study's `losses`."


def _schedule(settings: Settings, budget: int) -> dict[str, Any]:
    """Whatever depends on the budget is spelled out, so that it is part of the run's name."""
    schedule, halve_every = settings.get("schedule"), settings.get("halve_every")
    if schedule == "cosine" and budget:
        return {"schedule": schedule, "horizon": budget}
    if schedule == "step" and ("decay_at" in settings or (budget and not halve_every)):
        points = settings.get("decay_at", [(budget + 1) // 2, (3 * budget + 3) // 4])
        factor = settings.get("decay_factor", DECAY_FACTOR)
        return {"schedule": schedule, "decay_at": sorted(points), "decay_factor": factor}
    return {"halve_every": halve_every}


def _episode_shapes(settings: Settings, shot: int) -> dict[str, Any]:
    """Return validation's shape, and training's where it differs. A run knows no test's shape."""
    test = settings | {"shot": shot}
    training: dict[str, Any] = {key: settings.get(f"train_{key}", test[key]) for key in SHAPE}
    if settings.get("checkpoint") == "last":  # then validation only draws the run's curve
        settings, shot = settings | {"query": training["query"]}, training["shot"]
    validation = validation_shape(settings, shot)
    own = {f"train_{key}": value for key, value in training.items() if value != validation[key]}
    return validation | own


def _test_crop(settings: Settings) -> bool | str | None:
    """timm's backbones were released with the usual crop, and keep it unless the user asks."""
    backbone = settings["backbone"]
    crop = settings.get("test_crop", "backbone" if backbone.startswith(HF) else True)
    usual = crop is True or (crop == "backbone" and not backbone.startswith(PRETRAINED))
    return None if usual else crop

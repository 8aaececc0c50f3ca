"""From the settings of a table's row to the runs that are trained for it."""

from typing import Any

from metamargin.catalogue import CONV4, LOSSES, METHODS, TIMM
from metamargin.planning import Settings
from metamargin.planning.plugins import takes_rho
from metamargin.run import Run

#: What most pretrained backbones take, for estimates of time and memory.
USUAL_NATIVE_SIZE = 224


def runs_of(
    settings: Settings, data: str, method: str, loss: str, shot: int, seed: int
) -> list[Run]:
    """One for each ρ that the cell may choose. A run holds only the settings that affect it."""
    info, backbone = METHODS[method], settings["backbone"]
    texts = settings.get("plugins", {})
    names = {"method": method, "loss": loss, "backbone": backbone}
    plugins = {
        kind: texts[kind][name] for kind, name in names.items() if name in texts.get(kind, {})
    }
    options = settings["options"]
    fields: dict[str, Any] = {
        **{key: settings[key] for key in ("image_size", "augment", "learning_rate", "precision")},
        "options": {key: options[key] for key in options if key not in info.evaluation_options},
        "backbone": None if backbone == CONV4 else backbone,
        "frozen": settings["freeze_backbone"] or None,
        "halve_every": settings.get("halve_every"),
        "test_crop": None if settings.get("test_crop", True) else False,
        "plugins": plugins or None,
    }
    if backbone.startswith(TIMM) and settings["native_size"]:
        fields |= {"native_size": True, "image_size": USUAL_NATIVE_SIZE}
    if info.pretrains:
        fields["batch_size"] = settings["pretrain_batch_size"]
    else:
        episodic = ("way", "query", "validate_every", "validation_episodes")
        fields |= {key: settings[key] for key in episodic} | {"shot": shot}
        if settings.get("train_way") != settings["way"]:
            fields["train_way"] = settings.get("train_way")
    has_rho = takes_rho(plugins["loss"]) if "loss" in plugins else LOSSES[loss].has_rho
    rhos: list[Any] = settings["rhos"] if has_rho else [None]
    if has_rho and not info.adapts and settings["train_episodes"] == 0:
        rhos = [min(rhos)]  # untrained, they would all be the same network
    return [Run(data, method, loss, rho, seed, **fields) for rho in rhos]

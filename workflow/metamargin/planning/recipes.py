"""From the settings of a table's row to the runs that are trained for it."""

from typing import Any

from metamargin.catalogue import CONV4, TIMM, loss_info
from metamargin.planning import Settings
from metamargin.planning.entries import info_of
from metamargin.planning.options import of_run
from metamargin.run import Run

#: What most pretrained backbones take, for estimates of time and memory.
USUAL_NATIVE_SIZE = 224


def runs_of(
    settings: Settings, data: str, method: str, loss: str, shot: int, seed: int
) -> list[Run]:
    """Return a run for each ρ that the cell may choose, with only the settings that affect it."""
    backbone, texts = settings["backbone"], settings.get("plugins", {})
    names = {"method": method, "loss": loss, "backbone": backbone}
    plugins = {
        kind: texts[kind][name] for kind, name in names.items() if name in texts.get(kind, {})
    }
    info, options = info_of(settings, method), settings["options"]
    fields: dict[str, Any] = {
        **{key: settings[key] for key in ("image_size", "augment", "learning_rate", "precision")},
        "options": {key: options[key] for key in options if key not in info.evaluation_options},
        "backbone": None if backbone == CONV4 and "backbone" not in plugins else backbone,
        "frozen": settings["freeze_backbone"] or None,
        "halve_every": settings.get("halve_every"),
        "test_crop": None if settings.get("test_crop", True) else False,
        "plugins": plugins or None,
        **of_run(settings, loss),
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
    has_rho = loss_info(loss, plugins.get("loss")).has_rho
    rhos: list[Any] = settings["rhos"] if has_rho else [None]
    if has_rho and not info.adapts and settings[info.budget_key] == 0:
        rhos = [min(rhos)]  # untrained, they would all be the same network
    return [Run(data, method, loss, rho, seed, **fields) for rho in rhos]

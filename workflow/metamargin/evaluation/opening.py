"""Opening a study's model for scoring, with the folder in which its features are kept.

A pretrained backbone that no run has changed has one folder for all methods and studies. Once that
holds the features, a head needs no backbone, which takes longer to open than the head to score.
"""

import inspect
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import torch

from metamargin.backbones import pretrained
from metamargin.data.transforms import Transform
from metamargin.evaluation.features import Features, kept_shape
from metamargin.fingerprint import embedding_fingerprint, scoring_fingerprint
from metamargin.methods.base import Method
from metamargin.models import guards, heads, saved
from metamargin.run import SHARED_FEATURES, Run, kept_features
from metamargin.storage.integrity import weights_digest
from metamargin.storage.naming import digest, slug


class Scored(NamedTuple):
    """A model as it is scored."""

    #: With the method that scores, on the device.
    features: Features
    run: Run
    #: The record of its training.
    training: dict[str, Any]


def open_for_scoring(
    model: Path,
    head: dict[str, str] | None,
    options: dict[str, Any],
    test_crop: str | None,
    device: torch.device,
) -> Scored:
    """Open a model with its own method, or with a `head`. `test_crop` replaces the model's own."""

    @cache
    def trained() -> Method:
        method, _ = saved.load(model, **({} if head else options))
        guards.set_strict(method, True)
        return method.to(device)

    training = saved.record_of(model) or saved.load(model)[1]  # which says what is wrong with it
    if "backbone" in training:
        pretrained.restore(training.pop("backbone"))  # too long for every evaluation to repeat
    run = Run(**training["run"])
    run = replace(run, test_crop=test_crop or run.test_crop)
    kind = heads.class_of(run, **head) if head else None
    folder = _shared_folder(model, run, training, kind)
    if not kind:
        method = trained()
    elif folder and run.loss == "cross_entropy" and (shape := kept_shape(folder)):
        method = heads.on_features(kind, options, trained, run, training["precision"], shape)
    else:
        method = heads.on_backbone(kind, options, trained(), run)
    if kind and not folder:
        how = {"crop": run.test_crop, "head": None if _is_plain(kind) else head}
        key = digest(weights=weights_digest(model), code=scoring_fingerprint(run, None), **how)
        folder = kept_features(model) / key
    return Scored(Features(method.to(device), Transform.of(run), device, folder), run, training)


def _shared_folder(
    model: Path, run: Run, training: dict[str, Any], head: type[Method] | None
) -> Path | None:
    """Return the folder of a pretrained backbone's own features, if those are what is scored."""
    if not run.pretrained or training["steps"] or run.init_from or run.plugins:
        return None
    if not all(map(_is_plain, filter(None, [heads.class_of(run, run.method), head]))):
        return None
    key = digest(
        weights=weights_digest(model, prefix="backbone."),
        images=[run.image_size, run.test_crop, training["precision"]],
        code=embedding_fingerprint(run),
    )
    return SHARED_FEATURES / f"{slug(run.pretrained.name)}-{key}"


def _is_plain(kind: type[Method]) -> bool:
    """Return whether a method takes the backbone's vectors as they are."""
    return not kind.smallest_map and inspect.unwrap(kind.embed) is Method.embed

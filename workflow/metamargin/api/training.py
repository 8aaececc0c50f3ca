"""Training one run in this process."""

from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch

from metamargin.api import making
from metamargin.api.making import STUDY, ConfigFiles
from metamargin.catalogue import CONV4
from metamargin.datasets import BENCHMARKS
from metamargin.errors import UserError
from metamargin.inference.classifier import Classifier
from metamargin.inference.images import FileName
from metamargin.inference.network import device_of
from metamargin.inference.opening import MethodSpec
from metamargin.jobs import dispatch
from metamargin.models import classes
from metamargin.models.seeding import seeded
from metamargin.planning.jobs import Training
from metamargin.planning.planner import Planner
from metamargin.planning.plans import Plan

#: The argument that takes the place of each of a study's lists.
SINGULARS = {
    "datasets": "data",
    "methods": "method",
    "losses": "loss",
    "backbones": "backbone",
    "shots": "shot",
    "rhos": "rho",
    "seeds": "seed",
}


def train(
    data: FileName,
    method: MethodSpec,
    *,
    loss: str = "cross_entropy",
    backbone: str = CONV4,
    shot: int = 5,
    rho: float = 1,
    seed: int = 0,
    options: Mapping[str, Any] | None = None,
    configfile: ConfigFiles = None,
    **settings: Any,
) -> Classifier:
    """Train one run, and return its model. `settings` are any other keys of a study.

    Its files go under the current folder, where the workflow keeps them too. So a run that either
    has trained is not trained again, and one that was stopped resumes.
    """
    if key := min(settings.keys() & SINGULARS, default=None):
        raise UserError(f"{key}: this trains one run, so give one value as `{SINGULARS[key]}`.")
    files, overrides = making.config_files(configfile), dict[str, Any]()
    if making.is_dataset(data, files):
        dataset = str(data)
    else:
        dataset = _free_name(Path(data))
        overrides["datasets"] = {dataset: {"source": str(data)}}
    name = method if isinstance(method, str) else classes.name_of(method)
    values = (dataset, name, loss, backbone, shot, rho, seed)
    study = {key: [value] for key, value in zip(SINGULARS, values, strict=True)} | settings
    own = dict(options or {})
    parts = {key: own.pop(key) for key in (loss, backbone) if isinstance(own.get(key), Mapping)}
    study["options"] = parts | {name: own} if own else parts
    with TemporaryDirectory() as scratch, making.as_arguments():
        if not isinstance(method, str):
            classes.check_takes(method, own)
            stand_in = Path(scratch, f"{name}.py")
            stand_in.write_text(classes.stand_in(method), encoding="utf-8")
            overrides["plugins"] = {"methods": {name: str(stand_in)}}
        overrides |= {"study": STUDY, "studies": {STUDY: _plain(study)}}
        plan = Planner(overrides, files).plan(STUDY)
    evaluation, *others = (job for cell in plan.study.cells for job in cell.candidates)
    if others:
        raise UserError(f"These settings give {len(others) + 1} runs. Put them in a study instead.")
    device = device_of(evaluation.training.device)
    _train(evaluation.training.only(evaluation.budget), plan, device)
    return Classifier(
        evaluation.model,
        device=str(device),
        trust_code=True,
        method=method if evaluation.head else None,
        options=evaluation.options,
    )


def _free_name(source: Path) -> str:
    """Name images after their folder or file, unless a built-in dataset has that name."""
    name = source.expanduser().resolve().name.partition(".")[0] or "images"
    return f"my_{name}" if name in BENCHMARKS else name


def _plain(value: Any) -> Any:
    """Return settings as a config file would hold them, with no paths or NumPy numbers."""
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [*map(_plain, value)]
    if isinstance(value, np.generic):
        return value.item()
    return str(value) if isinstance(value, Path) else value


def _train(job: Training, plan: Plan, device: torch.device) -> None:
    if job.source:
        _train(job.source, plan, device)
    for path in job.inputs:
        if not (job.source and path == job.source.path):
            making.make(path, plan)
    with seeded(device):  # which also puts the caller's random states back
        dispatch.train(job, plan, device=device)

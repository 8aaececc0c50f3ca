"""What is qualified: a method's updates at one shape and precision, and the choices to try."""

import os
from dataclasses import dataclass, replace
from typing import Self

import torch

from metamargin.kernels import routes
from metamargin.models import classes
from metamargin.run import Run
from metamargin.training.choices import Choice
from metamargin.training.samplers import BatchSampler

#: Stand-ins for the settings that change no kernel, so that a study's runs share their verdicts.
#: The warm-up gives each update of a trial its own rate, which a graph must follow.
STAND_INS = {"data": "noise", "seed": 0, "learning_rate": 1e-3, "warmup": 10}
UNUSED = (
    *("halve_every", "schedule", "decay_at", "decay_factor", "horizon", "checkpoint"),
    *("validation_episodes", "init_from", "origin", "name_overrides"),
)


@dataclass(frozen=True)
class Case:
    """All that decides which kernels an update launches."""

    run: Run
    #: The classes told apart at each step.
    outputs: int
    #: Of the stored images.
    side: int

    @classmethod
    def of(cls, sampler: BatchSampler, precision: str) -> Self:
        """Return the case of a sampler's run, in the precision that it computes in."""
        run, subset = sampler.run, sampler.subset
        # A user's transform runs on the CPU, and is no part of an update.
        plugins = {kind: text for kind, text in (run.plugins or {}).items() if kind != "transform"}
        changes: dict = STAND_INS | dict.fromkeys(UNUSED)
        run = replace(
            run,
            **changes,
            precision=precision,
            augment=sampler.transform.augment,
            plugins=plugins or None,
            rho=run.rho and 1.0,
            validate_every=run.validate_every and 1,
            batch_size=run.batch_size and min(run.batch_size, len(subset.rows)),
        )
        return cls(run, sampler.outputs, subset.store.images.shape[1])

    @property
    def title(self) -> str:
        """What `doctor` calls it."""
        run = self.run
        if run.batch_size:
            shape = f"batches of {run.batch_size}"
        else:
            shape = "{}-way {}-shot".format(*run.training_shape)
        words = run.info.title, run.backbone, run.loss, shape, f"{run.image_size} pixels"
        return ", ".join(filter(None, [*words, run.precision]))


def favours_triton() -> bool:
    """Say whether Triton is tried on any device, and counts as faster. This is for tests."""
    return os.environ.get("METAMARGIN_FAVOUR_TRITON") == "1"


def choices_for(run: Run, device: torch.device) -> list[Choice]:
    """Return the choices to try, each after those that it includes.

    Triton is tried in a graph even if it is slower without one, since its launches are costly.
    """
    if classes.stood_for(run.plugins):  # no other process has that class
        return []
    on_gpu = device.type == "cuda"
    triton = (on_gpu or favours_triton()) and routes.has_triton() and not routes.forced()
    # A graph would freeze whatever a plug-in does in Python, and a few updates need not show that.
    possible = Choice(triton, graph=on_gpu and not run.plugins)
    choices = Choice(graph=True), Choice(triton=True), Choice(triton=True, graph=True)
    return [choice for choice in choices if possible.includes(choice)]

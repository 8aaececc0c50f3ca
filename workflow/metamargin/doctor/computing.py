"""The checks that need torch: the compiler, the GPUs, their methods and their fast choices."""

from collections.abc import Iterator
from typing import Any

import torch

from metamargin.catalogue import TRAINED
from metamargin.doctor import Finding
from metamargin.kernels import compiler, routes
from metamargin.models import building
from metamargin.run import Run
from metamargin.runtime import cuda, devices, machine
from metamargin.training.qualification import trials, verdicts
from metamargin.training.qualification.cases import favours_triton
from metamargin.training.samplers import sampler_of
from metamargin.training.stopwatch import noise
from metamargin.training.update import Update
from metamargin.wording import size

STEPS = 3
#: The relative errors allowed in the first step's gradients and in the losses. The losses drift
#: apart, since Adam's first steps are full-sized even where a gradient is only rounding error.
GRADIENT_TOLERANCE, LOSS_TOLERANCE = 0.02, 0.1


def c_compiler() -> Finding:
    """Check that the CPU's kernels build."""
    if routes.route_on(torch.device("cpu")) is not routes.C:
        cause = "The CPU's kernels are not built, so training without a GPU is slower."
        cure = "Install gcc or clang, or name one in CC, and leave METAMARGIN_KERNELS unset."
        return Finding("Compiler", "warning", f"{cause} {cure}")
    if not compiler.is_threaded():
        cause = "It has no OpenMP that torch can share, so the kernels use one core in each job."
        return Finding(
            "Compiler", "warning", f"{cause} Run more jobs at once, or on Linux use gcc."
        )
    return Finding("Compiler", "ok", "The CPU's kernels build, with OpenMP.")


def gpus(setting: str) -> Iterator[Finding]:
    """Check each GPU that a study's `device` would use, and then the methods on the first."""
    if not (machine.expects_gpu(setting) or (setting != "cpu" and torch.cuda.is_available())):
        yield Finding("GPU", "ok", "None is used here, so the study computes on the CPU.")
        yield from fast_choices(torch.device("cpu")) if favours_triton() else ()
        return
    if problem := cuda.problem():
        yield Finding("GPU", "problem", problem)
        return
    usable = []
    for index in range(torch.cuda.device_count()):
        card = torch.cuda.get_device_properties(index)
        text = (
            f"{card.name}, {size(card.total_memory)}, compute capability {card.major}.{card.minor}"
        )
        if cuda.has_kernels_for((card.major, card.minor)):
            usable.append(torch.device("cuda", index))
            yield Finding(f"GPU {index}", "ok", f"{text}, driver {cuda.driver()}.")
        else:
            yield Finding(f"GPU {index}", "warning", f"{text}. This torch passes it over.")
    yield from (agreement(method, usable[0]) for method in TRAINED)
    models = {torch.cuda.get_device_name(device): device for device in usable}
    for device in models.values():
        yield from fast_choices(device)


def fast_choices(device: torch.device) -> Iterator[Finding]:
    """Show what a card's trials of the Triton route and of CUDA graphs have found."""
    kept, card = [*verdicts.kept(device)], devices.describe(device)["device"]
    if not kept:
        when = "before the first job of each method and shape"
        yield Finding("Speed", "ok", f"The {card} will try its fast choices {when}.")
    for path, verdict in kept:
        for sentence, is_fault in trials.explain(verdict.outcomes):
            text = f"{verdict.title}, on the {card}. {sentence}"
            if is_fault:
                yield Finding("Speed", "warning", f"{text} To try again, delete {path}")
            else:
                yield Finding("Speed", "ok", text)


def agreement(method: str, device: torch.device) -> Finding:
    """Take a few steps of a method on a device, and hold them to the CPU's."""
    title, expected = TRAINED[method].title, _steps(method, torch.device("cpu"))
    cure = "Please report this output, and set `device: cpu` or try another version of torch."
    try:
        found = _steps(method, device)
    except RuntimeError as error:
        return Finding("Method", "problem", f"{title}: {str(error).splitlines()[0]} {cure}")
    gradients, losses = (
        float((a - b).norm() / b.norm()) for a, b in zip(found, expected, strict=True)
    )
    text = f"{title} differs from the CPU by {gradients:.0e} in gradients and {losses:.0e} in loss."
    if gradients <= GRADIENT_TOLERANCE and losses <= LOSS_TOLERANCE:
        return Finding("Method", "ok", text)
    return Finding("Method", "problem", f"{text} {cure}")


def _steps(method: str, device: torch.device) -> tuple[torch.Tensor, torch.Tensor]:
    """Return the first step's gradients, and every step's loss."""
    episodic = {"way": 3, "shot": 2, "query": 2, "validate_every": 1}
    schedule: dict[str, Any] = {"batch_size": 12} if TRAINED[method].pretrains else episodic
    side = max(32, TRAINED[method].smallest_image)
    recipe: dict[str, Any] = {"image_size": side, "augment": True}
    recipe |= {"learning_rate": 1e-4, "precision": "strict"}
    run = Run("noise", method, "cross_entropy", None, 0, **recipe, **schedule)
    sampler = sampler_of(run, noise(3, 4, side).subsets["train"], device)
    update = Update(building.build(run, sampler.outputs, run.precision).to(device), sampler)
    losses = [update.take(0)[0]]
    grads = [
        weight.grad.flatten() for weight in update.method.parameters() if weight.grad is not None
    ]
    gradients = torch.cat(grads).cpu()
    losses += [update.take(step)[0] for step in range(1, STEPS)]
    return gradients, torch.stack(losses).cpu()

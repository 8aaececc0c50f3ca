"""Trying a user's method for the slips that raise no error. Each returns the fault and its cure."""

import random
from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor, nn

from metamargin.methods.base import Method
from metamargin.models.seeding import seeded

#: A change counts once it is this share of the outputs' size. Rounding stays far below it.
TOLERANCE = 1e-3
#: And once it is this many times the change between two equal calls.
NOISE_FACTOR = 10
#: How many images `embed` is tried on.
IMAGES = 4


def of_embed(embed: Callable[..., Tensor], images: Tensor) -> str | None:
    """Find features that depend on the rest of the batch, which evaluation fills class by class."""
    if not _mixes_rows(embed, images[:IMAGES], torch.ones_like(images[0])):
        return None
    return (
        "an image's features depend on the other images of its batch, even in evaluation mode, "
        "which would give its class away. Let batch normalisation keep running statistics, and "
        "pool over images only in a method's `score`."
    )


def of_score(
    score: Callable[..., Tensor], support: Tensor, labels: Tensor, queries: Tensor
) -> str | None:
    """Find scores that depend on the other queries."""

    def centred(rows: Tensor) -> Tensor:
        """A shift of all of a query's scores changes no label or probability."""
        scores = score(support[:1].clone(), labels, rows[None])[0].double()
        return scores - scores.mean(1, keepdim=True)

    if not _mixes_rows(centred, queries[0], support[0, 0]):
        return None
    return (
        "a query's scores depend on the other queries. If they should, declare "
        "`transductive = True` in the class, and the tables will mark it. If not, take no mean "
        "or other statistic over the queries."
    )


def loose_layers(method: Method) -> str | None:
    """Find trainable weights that torch does not know of."""
    known = {id(part) for part in (*method.modules(), *method.parameters())}
    for module in method.modules():
        for name, value in vars(module).items():
            if any(weight.requires_grad for weight in _weights_in(value, known)):
                return (
                    f"`{name}` keeps weights in a plain {type(value).__name__}, where they are "
                    "neither trained nor saved. Use torch.nn.ModuleList, ModuleDict or "
                    "ParameterList."
                )
    return None


def _weights_in(value: object, seen: set[int]) -> Iterator[nn.Parameter]:
    if id(value) in seen:
        return
    seen.add(id(value))
    if isinstance(value, nn.Parameter):
        yield value
    elif isinstance(value, nn.Module):
        yield from _weights_in(vars(value), seen)
    elif isinstance(value, dict | list | tuple | set):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _weights_in(item, seen)


def _mixes_rows(call: Callable[[Tensor], Tensor], rows: Tensor, shift: Tensor) -> bool:
    """Return whether adding `shift` to the odd rows changes the outputs of the even ones."""
    changed = rows.clone()
    changed[1::2] += shift
    (first, draws), (second, other_draws), (again, _) = (
        _seeded_call(call, inputs.clone()) for inputs in (rows, changed, rows)
    )
    if draws != other_draws:  # as in rejection sampling: the even rows met other random numbers
        return False
    change, noise = ((first - other)[::2].abs().max() for other in (second, again))
    return bool(change > TOLERANCE * first.abs().max() + NOISE_FACTOR * noise)


def _seeded_call(call: Callable[[Tensor], Tensor], inputs: Tensor) -> tuple[Tensor, list[float]]:
    """Return a call's output, and each generator's next number, which shows how many it drew."""
    with seeded(inputs.device):
        output = call(inputs)
        draws = [torch.rand((), device=device).item() for device in ("cpu", inputs.device)]
        return output, [*draws, np.random.random(), random.random()]

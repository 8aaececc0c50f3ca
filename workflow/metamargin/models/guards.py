"""What stands between a user's method and the episodes, whose queries are sorted by class.

The method gets its queries shuffled, and its scores are put back in order. Its first calls in
evaluation mode are also `trials`.
"""

import logging
from collections.abc import Callable
from contextvars import ContextVar
from functools import partial, wraps
from typing import Any

import torch
from torch import Tensor

from metamargin.catalogue import MethodInfo
from metamargin.errors import UserError
from metamargin.methods.base import Method
from metamargin.models import trials
from metamargin.models.seeding import seeded

log = logging.getLogger(__name__)

#: Whether a guarded call is running. What it calls in turn has shuffled inputs already.
_INSIDE = ContextVar("inside", default=False)
#: An odd number whose bits look random: 2⁶³ over the golden ratio.
MIXER = 0x4F1BBCDCBFA53E0B


class FailedTrial(UserError):
    """A user's code ran, but its accuracy would not be what it seems."""


def guarded(plain: type[Method], title: str, info: MethodInfo | None) -> type[Method]:
    """Return a subclass whose calls are guarded. Messages call it `title`.

    `info` is what a user's method declares. It is None for a built-in method on a user's backbone
    or loss, which needs only the trial of `embed`.
    """
    members: dict[str, Any] = {"__module__": plain.__module__, "_title": title}
    members["embed"] = _outermost(plain.embed, _embed, arguments=1)
    if info:
        members["score"] = _outermost(plain.score, _score, arguments=3)
    # The tables go by the declaration, which misses what `__init__` or another package sets.
    members["_may_pool"] = not info or info.transductive
    if not _is_built_in(plain.forward):
        members["forward"] = _outermost(plain.forward, _forward, arguments=2)
    return type(plain.__name__, (plain,), members)


def set_strict(method: Method, strict: bool) -> None:
    """Say whether a failed trial is refused, as it is at first, or only warned of."""
    vars(method)["_strict"] = strict


@torch.no_grad()
def rehearse(build: Callable[[], Method], image_size: int, way: int, shot: int, query: int) -> None:
    """Put a method through the trials on random inputs, so that no training is spent on it first.

    Any other error is left for the real inputs to raise, or not.
    """
    with seeded(torch.device("cpu")):
        method = build().eval()
        try:
            shape = method.embed(torch.randn(2, 3, image_size, image_size)).shape[1:]
            if not method._may_pool:
                support, queries = (torch.rand(1, way * count, *shape) for count in (shot, query))
                method.score(support, torch.eye(way).repeat_interleave(shot, 0), queries)
        except FailedTrial:
            raise
        except Exception as error:
            log.debug("The rehearsal ended early: %s", error)


def in_given_order(method: Method, queries: Tensor) -> Tensor:
    """Undo the shuffling of the features that a user's `forward` has just had embedded."""
    places = vars(method).pop("_places", None)
    return queries if places is None else queries[places]


def _outermost(plain: Callable[..., Tensor], guard: Callable[..., Tensor], arguments: int) -> Any:
    """Guard the calls that metamargin makes. A method may call itself in other ways."""

    @wraps(plain)
    def call(method: Method, *given: Any, **keywords: Any) -> Tensor:
        if _INSIDE.get() or keywords or len(given) != arguments:
            return plain(method, *given, **keywords)
        token = _INSIDE.set(True)
        try:
            return guard(method, partial(plain, method), *given)
        finally:
            _INSIDE.reset(token)

    return call


def _embed(method: Method, embed: Callable[..., Tensor], images: Tensor) -> Tensor:
    if _is_built_in(type(method).embed):
        features = embed(images)
    else:
        order = _orders(images[None])[0]
        features = embed(images[order])[order.argsort()]
    # Of a method that adapts its backbone, evaluation embeds the episodes themselves.
    if len(images) > 1 and not (method.adapts_backbone and method._may_pool):
        _try_once(method, trials.of_embed, embed, images)
    return features


def _score(
    method: Method, score: Callable[..., Tensor], support: Tensor, labels: Tensor, queries: Tensor
) -> Tensor:
    orders = _orders(queries)
    episodes = torch.arange(len(queries), device=queries.device)[:, None]
    shuffled = queries[episodes, orders]
    scores = score(support, labels, shuffled)[episodes, orders.argsort()]
    if queries.shape[1] > 1 and not method._may_pool:
        _try_once(method, trials.of_score, score, support, labels, shuffled)
    return scores


def _forward(
    method: Method, forward: Callable[..., Tensor], images: Tensor, labels: Tensor
) -> Tensor:
    support, queries = images.tensor_split([len(labels)])
    order = _orders(queries[None])[0]
    places = vars(method)["_places"] = order.argsort()
    return forward(torch.cat([support, queries[order]]), labels)[places]


def _orders(rows: Tensor) -> Tensor:
    """Return a permutation for each episode of (episodes, n, ...), as (episodes, n).

    It is a hash of torch's seed and of the episode's values. So it draws no random number that the
    method or a resumed run expects, never waits for a GPU, and varies even inside a CUDA graph.
    """
    seed = torch.cuda.initial_seed() if rows.is_cuda else torch.initial_seed()
    content = rows.detach().flatten(1).sum(1, keepdim=True, dtype=torch.float32).view(torch.int32)
    positions = torch.arange(rows.shape[:2].numel(), device=rows.device).view(rows.shape[:2])
    keys = (content.long() + seed % 2**62) * MIXER + positions
    for _ in range(3):
        keys = (keys ^ (keys >> 31)) * MIXER
    return keys.argsort()


def _try_once(method: Method, trial: Callable[..., str | None], *arguments: Any) -> None:
    """Run a trial, but not in training mode, where batch normalisation rightly mixes images."""
    tried = vars(method).setdefault("_tried", set())
    if method.training or trial in tried:
        return
    with torch.no_grad():
        fault = trials.loose_layers(method) or trial(*arguments)
    if fault and fault not in tried:
        if vars(method).get("_strict", True):
            raise FailedTrial(f"In {method._title}, {fault}")
        log.warning("In %s, %s", method._title, fault)
    tried |= {trial, fault}


def _is_built_in(function: Callable[..., Any]) -> bool:
    return function.__module__.startswith("metamargin.")

"""A loss that needs more than the scores: the features, or weights of its own."""

from collections.abc import Callable, Collection
from functools import partial
from inspect import signature

from torch import Tensor, cat, nn

from metamargin.errors import UserError
from metamargin.methods.base import Method
from metamargin.models import guards


class Criterion(nn.Module):
    """Gives a loss the `inputs` that it names. A loss that is a module trains with the method."""

    def __init__(self, loss: Callable[..., Tensor], inputs: Collection[str]) -> None:
        super().__init__()
        self.loss, self.inputs = loss, inputs

    def forward(self, scores: Tensor, labels: Tensor, **available: Tensor) -> Tensor:
        return self.loss(scores, labels, **{name: available[name] for name in self.inputs})


def scores_and_loss(
    method: Method, score: Callable[[], Tensor], labels: Tensor, support_labels: Tensor | None
) -> tuple[Tensor, Tensor]:
    """Call `score`, and return its scores and their training loss.

    `support_labels` is one-hot, or None for a batch of ordinary classification.
    """
    # A method that trains on episodes may add a term of its own, on the whole episode's features.
    auxiliary = getattr(method, "auxiliary_loss", None) if support_labels is not None else None
    if method.criterion is None and not auxiliary:
        scores = score()
        return scores, method.loss(scores, labels)
    embed, embedded = method.embed, []

    def recording(images: Tensor) -> Tensor:
        embedded.append(embed(images))
        return embedded[-1]

    vars(method)["embed"] = recording
    try:
        scores = score()
    finally:
        del vars(method)["embed"]
    known = labels[:0] if support_labels is None else support_labels.argmax(1)
    available = {"support_labels": known}
    if auxiliary or {"features", "support"} & {*method.criterion.inputs}:
        if sum(map(len, embedded)) != len(known) + len(labels):
            raise UserError(
                f"The loss takes features, so {type(method).__name__} must pass each image "
                "through `embed` once."
            )
        support, features = cat(embedded).flatten(1).split([len(known), len(labels)])
        features = guards.in_given_order(method, features)
        available |= {"support": support, "features": features}
    criterion = method.criterion or Criterion(method.loss, ())
    loss = criterion(scores, labels, **available)
    if auxiliary:
        if "n_support" in signature(auxiliary).parameters:
            auxiliary = partial(auxiliary, n_support=len(known))
        loss = loss + auxiliary(cat([support, features]), cat([known, labels]), scores.shape[1])
    return scores, loss

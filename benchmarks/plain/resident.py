"""The plain methods at their best: the images are on the device, and no step waits for it."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.fx.experimental.proxy_tensor import make_fx

from benchmarks.gpu.sizes import Size
from benchmarks.plain.methods import METHODS
from benchmarks.protocol import LEARNING_RATE, TRAINING_CLASSES, WAY, Job


def train(name: str, device: str, size: Size, *, compiled: bool = False) -> Job:
    """Return a job whose step is one update. `compiled` also fuses the optimiser's step."""
    pretrains, episodes = METHODS[name].pretrains, METHODS[name].episodes_per_update
    model = METHODS[name](size.image_size, TRAINING_CLASSES if pretrains else WAY).to(device)
    weights = [*model.parameters()]
    optimiser = torch.optim.Adam(weights, lr=LEARNING_RATE, fused=compiled or None)
    classes = torch.arange(WAY, device=device)
    support_labels, labels = (classes.repeat_interleave(n) for n in (size.shots[0], size.query))
    sizes = [len(support_labels), len(labels)]
    if pretrains:
        sizes = [size.batch_size]
        labels = torch.randint(TRAINING_CLASSES, sizes, device=device)
    batch = torch.randn(episodes, sum(sizes), 3, size.image_size, size.image_size, device=device)

    def loss_of(images: Tensor) -> Tensor:
        if pretrains:
            return model.loss(model.classify(images), labels)
        support, queries = images.split(sizes)
        return model.loss(model(support, support_labels, queries), labels)

    def eager(images: Tensor) -> Tensor:
        loss = loss_of(images)
        loss.backward()
        return loss.detach()

    add_gradients = _compile(loss_of, weights, batch[0]) if compiled else eager

    def step() -> Tensor:
        optimiser.zero_grad(set_to_none=not compiled)
        for images in batch:
            loss = add_gradients(images)
        optimiser.step()
        return loss

    return Job(step, episodes)


def _compile(
    loss_of: Callable[[Tensor], Tensor], weights: list[Tensor], example: Tensor
) -> Callable[[Tensor], Tensor]:
    """Trace both passes as one function, since `torch.compile` has no second derivatives."""

    def passes(images: Tensor) -> Sequence[Tensor]:
        loss = loss_of(images)
        return loss.detach(), *torch.autograd.grad(loss, weights)

    # A rehearsal only traces. On a card, this mode adds CUDA graphs.
    how = {"mode": "reduce-overhead"} if example.is_cuda else {"backend": "aot_eager"}
    compiled = torch.compile(make_fx(passes)(example), fullgraph=True, **how)
    for weight in weights:
        weight.grad = torch.zeros_like(weight)

    @torch.no_grad()
    def add_gradients(images: Tensor) -> Tensor:
        torch.compiler.cudagraph_mark_step_begin()
        loss, *gradients = compiled(images)
        torch._foreach_add_([weight.grad for weight in weights], gradients)
        return loss

    return add_gradients

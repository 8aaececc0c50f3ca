"""One update of the weights."""

from functools import partial

import torch
from torch import Tensor

from metamargin import kernels
from metamargin.errors import UserError
from metamargin.methods.base import Method
from metamargin.models import checks
from metamargin.models.criterion import scores_and_loss
from metamargin.run import Run
from metamargin.training import graphs, schedules
from metamargin.training.choices import PLAIN, Choice
from metamargin.training.samplers import Batch, BatchSampler


def accumulate_gradients(method: Method, sampler: BatchSampler, batch: Batch) -> Tensor:
    """Add the batch's gradients to the method's, and return its mean loss and accuracy."""
    losses, hits = [], []
    # A few episodes at a time, since second derivatives take much memory.
    groups = (tensor.split(sampler.episodes_together(method)) for tensor in batch)
    for pixels, crops, labels in zip(*groups, strict=True):
        images = sampler.images(pixels, crops)
        with kernels.convolutions_in(method.precision):
            score = partial(sampler.scores, method, images)
            scores, loss = scores_and_loss(method, score, labels.flatten(), sampler.support_labels)
            loss = loss * len(pixels)
            if not loss.requires_grad:
                raise UserError("This method has nothing to train. Set `train_episodes: 0`.")
            checks.backward(method, loss)
        losses.append(loss.detach())
        hits.append(scores.argmax(1) == labels.flatten())
    mean_loss = torch.stack(losses).sum() / len(batch.pixels)
    return torch.stack([mean_loss, 100 * torch.cat(hits).float().mean()])


def optimiser_of(run: Run, method: Method, *, graphed: bool) -> torch.optim.Optimizer:
    """Return a run's optimiser. For a graph its rate is a tensor, which each replay reads anew."""
    weights, decay = list(method.parameters()), run.weight_decay or 0
    rate: float | Tensor = run.learning_rate
    if graphed:
        rate = torch.tensor(run.learning_rate, device=weights[0].device)
    if run.optimizer == "sgd":
        # Only the fused kernel reads such a rate without waiting for the device.
        momentum, fused = run.momentum or 0, graphed or None
        return torch.optim.SGD(weights, rate, momentum, weight_decay=decay, fused=fused)
    adam = torch.optim.AdamW if run.optimizer == "adamw" else torch.optim.Adam
    return adam(weights, rate, weight_decay=decay, fused=True, capturable=graphed)


class Update:
    """Updates a method's weights, one batch at a time."""

    def __init__(self, method: Method, sampler: BatchSampler, choice: Choice = PLAIN) -> None:
        self.method, self.sampler, self.choice = method, sampler, choice
        self.optimiser = optimiser_of(sampler.run, method, graphed=choice.graph)
        self._forget_graphs()

    def take(self, step: int) -> Tensor:
        """Take the update of a step, and return its mean loss and accuracy."""
        (settings,) = self.optimiser.param_groups
        rate = schedules.learning_rate(self.sampler.run, step, self.sampler.steps_per_unit)
        if self.graph:
            settings["lr"].fill_(rate)
        else:
            settings["lr"] = rate
        self.sampler.seed_torch(step)
        return self(self.sampler.batch(step))

    def __call__(self, batch: Batch) -> Tensor:
        """Take one update. Its mean loss and accuracy stay on the device, so nothing waits."""
        self.method.train()
        with self.choice.route():
            return (self.graph or self._compute)(batch)

    def _compute(self, batch: Batch) -> Tensor:
        self.optimiser.zero_grad()
        measures = accumulate_gradients(self.method, self.sampler, batch)
        self.optimiser.step()
        return measures

    def state(self) -> dict[str, Tensor]:
        """Return the optimiser's tensors, by flat names."""
        state = self.optimiser.state_dict()["state"]
        return {f"{index}.{key}": value for index in state for key, value in state[index].items()}

    def restore(self, tensors: dict[str, Tensor]) -> None:
        """Load the optimiser's tensors, as `state` returned them."""
        state: dict[int, dict[str, Tensor]] = {}
        for name, value in tensors.items():
            index, _, key = name.partition(".")
            state.setdefault(int(index), {})[key] = value
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": state})
        self._forget_graphs()

    def _forget_graphs(self) -> None:
        """A graph holds the addresses of the optimiser's rate and state."""
        self.graph = graphs.Graphed(self._compute) if self.choice.graph else None

"""One update of the weights."""

import torch
from torch import Tensor

from metamargin.data.feed import render
from metamargin.errors import UserError
from metamargin.models.method import Method
from metamargin.training import graphs
from metamargin.training.curricula import Batch, Curriculum


class Update:
    def __init__(self, method: Method, curriculum: Curriculum) -> None:
        self.method, self.curriculum = method, curriculum
        self.graphed = graphs.wanted(curriculum.device)
        self.optimiser = torch.optim.Adam(
            method.parameters(), curriculum.run.learning_rate, fused=True, capturable=self.graphed
        )
        self._forget_graphs()

    def take(self, step: int) -> Tensor:
        (settings,), rate = self.optimiser.param_groups, self.curriculum.learning_rate(step)
        if rate != settings["lr"]:
            settings["lr"] = rate
            self._forget_graphs()
        self.curriculum.seed_torch(step)
        return self(self.curriculum.batch(step))

    def __call__(self, batch: Batch) -> Tensor:
        """The batch's mean loss and accuracy, left on the device so that nothing waits for it."""
        self.method.train()
        return self._step(batch)

    def _compute(self, batch: Batch) -> Tensor:
        self.optimiser.zero_grad()
        measures = []
        # A part at a time, so that only one of MAML's episodes is ever in memory.
        for pixels, views, labels in zip(*batch, strict=True):
            images = render(pixels, views, self.curriculum.run.image_size)
            scores = self.curriculum.scores(self.method, images)
            loss = self.method.loss(scores, labels)
            if not loss.requires_grad:
                raise UserError("This method has nothing to train. Set `train_episodes: 0`.")
            loss.backward()
            accuracy = 100 * (scores.argmax(1) == labels).float().mean()
            measures.append(torch.stack([loss.detach(), accuracy]))
        self.optimiser.step()
        return torch.stack(measures).mean(0)

    def state(self) -> dict[str, Tensor]:
        """The optimiser's tensors, by flat names."""
        state = self.optimiser.state_dict()["state"]
        return {f"{index}.{key}": value for index in state for key, value in state[index].items()}

    def restore(self, tensors: dict[str, Tensor]) -> None:
        state: dict[int, dict[str, Tensor]] = {}
        for name, value in tensors.items():
            index, _, key = name.partition(".")
            state.setdefault(int(index), {})[key] = value
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": state})
        self._forget_graphs()

    def _forget_graphs(self) -> None:
        """A graph holds the optimiser's rate and the addresses of its state."""
        self._step = graphs.Graphed(self._compute) if self.graphed else self._compute

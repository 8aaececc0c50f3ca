"""The fast choices that a GPU has for an update. `qualification/` decides which of them it uses."""

from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

from metamargin.kernels import routes


class Choice(NamedTuple):
    """Whether updates take the Triton route, and whether they are replayed from a CUDA graph."""

    triton: bool = False
    graph: bool = False

    @property
    def title(self) -> str:
        """What messages call it."""
        if self.triton:
            return "the Triton route in a CUDA graph" if self.graph else "the Triton route"
        return "a CUDA graph" if self.graph else "plain PyTorch"

    def includes(self, other: "Choice") -> bool:
        """Say whether it uses all that another does."""
        return self.triton >= other.triton and self.graph >= other.graph

    def route(self) -> AbstractContextManager[None]:
        """Take its route meanwhile. Without Triton, that is the device's usual one."""
        return routes.using(routes.TRITON) if self.triton else nullcontext()


PLAIN = Choice()

"""BOIL: body only update in the inner loop (Oh, Yoo, Kim and Yun, 2021)."""

from collections.abc import Sequence

from metamargin.errors import UserError
from metamargin.methods.base import Setup
from metamargin.methods.maml import Maml


class Boil(Maml):
    """MAML with one large inner step, which moves the backbone and leaves the head as it is."""

    title = "BOIL"
    options = {
        "inner_loss": {"enum": ["same", "cross_entropy"]},
        "inner_rate": {"type": "number", "exclusiveMinimum": 0},
        "first_order": {"type": "boolean"},
    }
    cost = {"time": 2, "memory": 1.3, "feature_kb": 0, "support_together": 100}

    def __init__(
        self,
        setup: Setup,
        inner_loss: str = "same",
        inner_rate: float = 0.5,
        first_order: bool = False,
    ) -> None:
        if setup.frozen:
            raise UserError("BOIL adapts only its backbone. Set `freeze_backbone: false`.")
        super().__init__(setup, inner_loss, first_order)
        self.inner_rate = inner_rate

    def inner_loop(self, names: Sequence[str]) -> tuple[int, float, Sequence[str]]:
        return 1, self.inner_rate, [name for name in names if name.startswith("backbone.")]

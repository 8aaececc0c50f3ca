"""Every class at once, on a fixed test set, as in CoOp (Zhou et al., 2022)."""

import zlib
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

from metamargin.errors import UserError
from metamargin.protocols.base import Protocol
from metamargin.wording import count

if TYPE_CHECKING:
    import numpy as np

    from metamargin.data.episodes import Episodes
    from metamargin.data.splits import ClassSubset, Split

#: A class has as many validation images as examples, up to this number.
MOST_VALIDATION = 4


@dataclass(frozen=True)
class AllWay(Protocol):
    """One task: `shot` training images of each class, and all test or a few validation images."""

    seed: int = 0

    by_image = True
    ignores = ("way", "query", "query_imbalance")
    usual = {"shots": [1, 2, 4, 8, 16], "seeds": [0, 1, 2], "losses": ["cross_entropy"]}
    note = "Each seed draws its own examples, and each image is seen in one view, unaugmented."

    def groups(self, split: "Split", part: str, count: int) -> list["Episodes"]:
        """Draw the seed's task, whatever the `count`. Both parts have the same support."""
        import numpy as np

        from metamargin.data.episodes import Episode, group_by_shape

        classes = split.subsets["test"].classes
        support = [self._examples(split.subsets["train"], name) for name in classes]
        if part == "test":
            queries = [*map(np.asarray, classes.values())]
        else:
            queries = [self._validating(split, name) for name in classes]
        return group_by_shape(part, [Episode.uneven(support, queries)])

    def for_seed(self, seed: int) -> Self:
        return replace(self, seed=seed)

    @property
    def title(self) -> str:
        return "all-way"

    @property
    def key(self) -> str:
        return f"{self.name}-{self.shot}shot-seed{self.seed}"

    def _examples(self, training: "ClassSubset", name: str) -> "np.ndarray":
        _require(training, name, self.shot, "as examples")
        return self._shuffled(training, name)[: self.shot]

    def _validating(self, split: "Split", name: str) -> "np.ndarray":
        """Return a class's validation images. With no such part, they are unused training ones."""
        subset, wanted = split.subsets["validation"], min(self.shot, MOST_VALIDATION)
        if subset.classes:
            _require(subset, name, wanted, "for validation")
        else:
            subset = split.subsets["train"]
            _require(subset, name, self.shot + wanted, f"with {wanted} for validation")
        return self._shuffled(subset, name)[-wanted:]

    def _shuffled(self, subset: "ClassSubset", name: str) -> "np.ndarray":
        """Return a class's rows in an order that depends on no shot and on no other class."""
        import numpy as np

        from metamargin.data.episodes import STORED_STREAM, shuffled_rows

        stream = zlib.crc32(f"{subset.part}/{name}".encode(errors="replace"))
        random = np.random.default_rng([STORED_STREAM, stream, self.seed])
        return shuffled_rows(subset.classes[name], random)


def _require(subset: "ClassSubset", name: str, needed: int, purpose: str) -> None:
    if (size := len(subset.classes.get(name, ()))) < needed:
        raise UserError(
            f"The class '{name}' of {subset.source} has {count(size, f'{subset.part} image')}, "
            f"and needs {needed} {purpose}. Lower the shots, or add images."
        )

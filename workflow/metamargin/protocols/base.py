"""What a protocol declares, and how its tasks are drawn."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

if TYPE_CHECKING:
    from numpy.random import Generator

    from metamargin.data.episodes import Episode, Episodes
    from metamargin.data.splits import ClassSubset, Split


@dataclass(frozen=True)
class Protocol(ABC):
    """A way to draw tasks from a split, named after its module.

    Where the tasks differ in shape, `way`, `shot` and `query` are the most that one may have.
    """

    way: int
    shot: int
    query: int
    #: Dirichlet's α, if the classes' shares of the queries are drawn and not equal.
    imbalance: float | None = None

    #: Whether every task has exactly this way, shot and query. The transfer bounds need that, and
    #: so does a method with an output for each class.
    fixed_shape: ClassVar[bool] = False

    @abstractmethod
    def draw(self, subset: "ClassSubset", random: "Generator") -> "Episode":
        """Draw one task."""

    def groups(self, split: "Split", part: str, count: int) -> list["Episodes"]:
        """Draw `count` tasks, in groups of one shape. A method scores a group as a batch."""
        from metamargin.data.episodes import group_by_shape, random_streams

        subset = split.subsets[part]
        return group_by_shape(part, [self.draw(subset, x) for x in random_streams(part, count)])

    @property
    def name(self) -> str:
        """What a config calls it."""
        return type(self).__module__.rpartition(".")[2]

    @property
    def images(self) -> int:
        """The most images that a task has."""
        return self.way * (self.shot + self.query)

    @property
    def title(self) -> str:
        """What a table calls it, whatever the shot."""
        return f"{self.way}-way" if self.fixed_shape else f"up to {self.way}-way"

    @property
    def key(self) -> str:
        """What tells its stored tasks from another's, in a file's name."""
        imbalance = f"-dirichlet{self.imbalance!r}" if self.imbalance else ""
        return f"{self.name}-{self.way}way-{self.shot}shot-{self.query}query{imbalance}"

"""What a protocol declares, and how its tasks are drawn."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

if TYPE_CHECKING:
    from numpy.random import Generator

    from metamargin.data.episodes import Episode, Episodes
    from metamargin.data.splits import ClassSubset, Split


@dataclass(frozen=True)
class Protocol(ABC):
    """A way to draw tasks from a split, named after its module.

    It is given the study's `way`, `shot` and `query`, which only a `fixed_shape` must keep to.
    """

    way: int
    shot: int
    query: int
    #: Dirichlet's α, if the classes' shares of the queries are drawn and not equal.
    imbalance: float | None = None

    #: Whether every task has exactly this way, shot and query. The transfer bounds need that, and
    #: so does a method with an output for each class.
    fixed_shape: ClassVar[bool] = False
    #: Whether it divides each class's images among the splits, in place of the classes. Each seed
    #: then draws one task, and each test image counts as an episode does.
    by_image: ClassVar[bool] = False
    #: The keys of a further test that it would ignore.
    ignores: ClassVar[tuple[str, ...]] = ()
    #: The study settings that suit it. They hold where the user sets none.
    usual: ClassVar[Mapping[str, Any]] = {}
    #: What a table says of how its tasks are drawn.
    note: ClassVar[str] = ""

    @abstractmethod
    def groups(self, split: "Split", part: str, count: int) -> list["Episodes"]:
        """Draw `count` tasks, in groups of one shape. A method scores a group as a batch."""

    @property
    @abstractmethod
    def title(self) -> str:
        """What a table calls it, whatever the shot."""

    @property
    @abstractmethod
    def key(self) -> str:
        """What tells its stored tasks from another's, in a file's name."""

    def for_seed(self, seed: int) -> Self:
        """Return the protocol of one of a study's seeds. Unless `by_image`, they all share one."""
        return self

    @property
    def name(self) -> str:
        """What a config calls it."""
        return type(self).__module__.rpartition(".")[2]

    @property
    def least_way(self) -> int:
        """The fewest classes that must be left once a model's seen ones are taken out."""
        return self.way if self.fixed_shape else 2

    @property
    def images(self) -> int:
        """The most images that an episode has."""
        return self.way * (self.shot + self.query)

    @property
    def task_title(self) -> str:
        """What a table calls its tasks, as in "5-way 1-shot"."""
        return f"{self.title} {self.shot}-shot"


class Episodic(Protocol):
    """A protocol whose tasks are drawn one by one from the classes of one split."""

    @abstractmethod
    def draw(self, subset: "ClassSubset", random: "Generator") -> "Episode":
        """Draw one task."""

    def groups(self, split: "Split", part: str, count: int) -> list["Episodes"]:
        """Draw each task with random numbers of its own."""
        from metamargin.data.episodes import group_by_shape, random_streams

        subset = split.subsets[part]
        return group_by_shape(part, [self.draw(subset, x) for x in random_streams(part, count)])

"""Episodes, as arrays of store rows.

An even episode is an array (way, shot + query), in which a class's support comes first. An uneven
one is flat: the support class by class, and then the queries.
"""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from metamargin.data.split_fractions import PARTS
from metamargin.data.splits import ClassSubset, Split
from metamargin.data.store import Store
from metamargin.errors import UserError
from metamargin.storage import tensorfiles

#: Keeps the stored episodes' random numbers apart from those of any run.
STORED_STREAM = 0x0E9150DE
#: The fields of `Episodes` that its file holds as arrays.
ARRAYS = ("rows", "labels", "numbers")


@dataclass(frozen=True)
class EpisodeSpec:
    """An episode's classes, and its support and query images for each class."""

    way: int
    shot: int
    query: int

    def check(self, subset: ClassSubset) -> None:
        """Refuse a pool from which such episodes cannot be drawn."""
        if len(subset.classes) < self.way:
            raise UserError(
                f"{subset.source} has {len(subset.classes)} {subset.part} classes, too few for "
                f"`way: {self.way}`. {subset.advice_on_few_classes(self.way)}"
            )
        name, rows = min(subset.classes.items(), key=lambda item: len(item[1]))
        if len(rows) < self.shot + self.query:
            raise UserError(
                f"The {subset.part} class '{name}' of {subset.source} has {subset.size_of(name)}, "
                f"and an episode needs {self.shot + self.query} ({self.shot} shots and "
                f"{self.query} queries). Lower `shots` or `query`, or add images."
            )

    def draw(self, subset: ClassSubset, random: np.random.Generator) -> np.ndarray:
        """Classes, then images, uniformly and without replacement.

        The same random numbers give the same classes and queries at every shot.
        """
        classes = list(subset.classes.values())
        episode = []
        for choice in random.choice(len(classes), self.way, replace=False):
            rows = shuffled_rows(classes[choice], random)
            episode.append(np.roll(rows[: self.query + self.shot], self.shot))
        return np.stack(episode)

    def draw_unbalanced(
        self, subset: ClassSubset, random: np.random.Generator, alpha: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return an episode whose classes share the queries by Dirichlet(α), and their labels.

        The queries fill the places that they would have if balanced (Veilleux et al., 2021).
        """
        classes = list(subset.classes.values())
        chosen = [classes[i] for i in random.choice(len(classes), self.way, replace=False)]
        rows = [shuffled_rows(members, random) for members in chosen]
        room, total = np.array([len(own) - self.shot for own in rows]), self.way * self.query
        shares, counts = random.dirichlet([alpha] * self.way) + 1e-12, np.zeros_like(room)
        while counts.sum() < total:  # what a class has no images for goes to the others
            open_shares = shares * (counts < room)
            more = random.multinomial(total - counts.sum(), open_shares / open_shares.sum())
            counts = np.minimum(room, counts + more)
        queries = np.concatenate([own[:count] for own, count in zip(rows, counts, strict=True)])
        support = np.stack([own[-self.shot :] for own in rows])
        episode = np.hstack([support, queries.reshape(self.way, self.query)])
        return episode, np.arange(self.way).repeat(counts)

    def episode(
        self, subset: ClassSubset, random: np.random.Generator, imbalance: float | None = None
    ) -> "Episode":
        """Draw one episode for a protocol, or refuse a pool that is too small for it."""
        self.check(subset)
        if imbalance:
            return Episode(self, *self.draw_unbalanced(subset, random, imbalance))
        return Episode(self, self.draw(subset, random))

    def flatten(self, episodes: np.ndarray) -> np.ndarray:
        """(episodes, way, shot + query) to (episodes, images): all support, then all queries."""
        halves = np.split(episodes, [self.shot], axis=2)
        return np.concatenate([half.reshape(len(episodes), -1) for half in halves], axis=1)

    @property
    def shots(self) -> Sequence[int]:
        """Each class's number of support images."""
        return [self.shot] * self.way

    @property
    def queries(self) -> int:
        """The queries of all classes together."""
        return self.way * self.query

    @property
    def support_labels(self) -> np.ndarray:
        """The support images' one-hot classes, in the order of `flatten`."""
        return np.eye(self.way, dtype=np.float32).repeat(self.shot, axis=0)

    @property
    def query_labels(self) -> np.ndarray:
        """Each query's class, in the order of `flatten`."""
        return np.arange(self.way).repeat(self.query)


@dataclass(frozen=True)
class UnevenSpec:
    """An episode whose classes differ in their numbers of support images, or of queries."""

    shots: tuple[int, ...]
    queries: int

    @property
    def way(self) -> int:
        """Its number of classes."""
        return len(self.shots)

    @property
    def support_labels(self) -> np.ndarray:
        """The support images' one-hot classes."""
        return np.eye(self.way, dtype=np.float32).repeat(self.shots, axis=0)

    def flatten(self, episodes: np.ndarray) -> np.ndarray:
        """Return episodes as they are, since they are flat already."""
        return episodes


Shape = EpisodeSpec | UnevenSpec


def shuffled_rows(rows: Sequence[int], random: np.random.Generator) -> np.ndarray:
    """Return a class's rows in a random order. A range is not copied, which would be slow."""
    order = random.permutation(len(rows))
    return rows.start + order if isinstance(rows, range) else np.asarray(rows)[order]


class Episode(NamedTuple):
    """One episode, as a protocol draws it."""

    shape: Shape
    rows: np.ndarray
    #: Each query's class, unless the episode is even and its queries are balanced.
    labels: np.ndarray | None = None

    @classmethod
    def uneven(cls, support: Sequence[np.ndarray], queries: Sequence[np.ndarray]) -> Self:
        """Return the episode that has these rows of each class."""
        labels = np.arange(len(queries)).repeat([*map(len, queries)])
        shape = UnevenSpec(tuple(map(len, support)), len(labels))
        return cls(shape, np.concatenate([*support, *queries]), labels)


@dataclass(frozen=True)
class Episodes:
    """Fixed episodes of one split and one shape, on which every run is scored."""

    part: str
    shape: Shape
    #: An episode's `rows` and `labels`, with one more axis in front.
    rows: np.ndarray
    labels: np.ndarray | None = None
    #: Each one's place among those that were drawn, if some of those have another shape.
    numbers: np.ndarray | None = None

    @property
    def query_labels(self) -> np.ndarray:
        """Each episode's classes of its queries, in the order of `EpisodeSpec.flatten`."""
        if self.labels is not None:
            return self.labels
        return np.tile(self.even_shape.query_labels, (len(self.rows), 1))

    @property
    def even_shape(self) -> EpisodeSpec:
        """Its shape, where only even episodes can occur."""
        assert isinstance(self.shape, EpisodeSpec)
        return self.shape

    @property
    def query_rows(self) -> np.ndarray:
        """Each episode's queries, (episodes, n_queries)."""
        return self.shape.flatten(self.rows)[:, sum(self.shape.shots) :]

    def classes_in(self, store: Store) -> np.ndarray:
        """Return the classes' numbers among those of the store, (episodes, way)."""
        first_examples = np.cumsum([0, *self.shape.shots[:-1]])
        starts = [rows.start for rows in store.classes.values()]
        rows = self.shape.flatten(self.rows)[:, first_examples]
        return np.searchsorted(starts, rows, side="right") - 1

    def first_by_class(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the rows of each class's support and queries in the first episode."""
        *support, queries = np.split(self.shape.flatten(self.rows)[0], np.cumsum(self.shape.shots))
        labels = self.query_labels[0]
        return ((rows, queries[labels == label]) for label, rows in enumerate(support))

    @classmethod
    def draw(cls, split: Split, part: str, shape: EpisodeSpec, count: int) -> Self:
        """Draw `count` balanced episodes."""
        shape.check(subset := split.subsets[part])
        drawn = [shape.draw(subset, random) for random in random_streams(part, count)]
        return cls(part, shape, np.stack(drawn))

    @staticmethod
    def load(path: Path) -> "Episodes":
        """Read the first group of a file, which is all of it if its episodes have one shape."""
        return load_groups(path)[0]


def random_streams(part: str, count: int) -> Iterator[np.random.Generator]:
    """Yield each stored episode's random numbers. Asking for more keeps the earlier ones."""
    return (np.random.default_rng([STORED_STREAM, PARTS.index(part), i]) for i in range(count))


def group_by_shape(part: str, episodes: Sequence[Episode]) -> list[Episodes]:
    """Return episodes in groups of one shape, each of which can be scored as a batch."""
    places: dict[Shape, list[int]] = {}
    for number, episode in enumerate(episodes):
        places.setdefault(episode.shape, []).append(number)
    groups = []
    for shape, numbers in places.items():
        _, rows, labels = zip(*(episodes[number] for number in numbers), strict=True)
        unbalanced = None if labels[0] is None else np.stack(labels)
        order = np.array(numbers) if len(places) > 1 else None
        groups.append(Episodes(part, shape, np.stack(rows), unbalanced, order))
    return groups


def in_drawn_order(groups: Sequence[Episodes], values: Sequence[np.ndarray]) -> np.ndarray:
    """Return one value for each episode in the order of their drawing, given each group's."""
    numbers = [group.numbers for group in groups if group.numbers is not None]
    return np.concatenate(values)[np.concatenate(numbers).argsort()] if numbers else values[0]


def save_groups(groups: Sequence[Episodes], path: Path, classes: Sequence[str] = ()) -> None:
    """Write groups of episodes to a safetensors file, with the classes they are drawn from."""
    arrays = {
        f"{index}/{name}": array
        for index, group in enumerate(groups)
        for name in ARRAYS
        if (array := getattr(group, name)) is not None
    }
    shapes = [
        {key: np.asarray(size).tolist() for key, size in asdict(group.shape).items()}
        for group in groups
    ]
    record = {"part": groups[0].part if groups else None, "shapes": shapes, "classes": classes}
    tensorfiles.save(path, "episodes", arrays, record)


def drawn_classes(path: Path) -> list[str]:
    """Return the classes that a file's episodes are drawn from."""
    return tensorfiles.load(path, "episodes")[1]["classes"]


def load_groups(path: Path) -> list[Episodes]:
    """Read the groups that `save_groups` wrote."""
    arrays, record = tensorfiles.load(path, "episodes")
    if "shape" in record:  # version 1 of the format held one group
        return [Episodes(record["part"], EpisodeSpec(**record["shape"]), **arrays)]
    return [
        Episodes(
            record["part"],
            _shape_from(shape),
            **{name: arrays[key] for name in ARRAYS if (key := f"{index}/{name}") in arrays},
        )
        for index, shape in enumerate(record["shapes"])
    ]


def _shape_from(sizes: dict[str, Any]) -> Shape:
    if "shots" in sizes:
        return UnevenSpec(tuple(sizes["shots"]), sizes["queries"])
    return EpisodeSpec(**sizes)

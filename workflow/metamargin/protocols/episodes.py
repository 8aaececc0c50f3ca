"""Episodes of one way, shot and query (Vinyals et al., 2016)."""

from typing import TYPE_CHECKING

from metamargin.protocols.base import Episodic

if TYPE_CHECKING:
    from numpy.random import Generator

    from metamargin.data.episodes import Episode
    from metamargin.data.splits import ClassSubset


class FixedEpisodes(Episodic):
    """The usual protocol: `way` classes, each with `shot` examples and `query` queries."""

    fixed_shape = True

    def draw(self, subset: "ClassSubset", random: "Generator") -> "Episode":
        """Draw classes, then images, uniformly and without replacement."""
        from metamargin.data.episodes import EpisodeSpec

        return EpisodeSpec(self.way, self.shot, self.query).episode(subset, random, self.imbalance)

    @property
    def title(self) -> str:
        return f"{self.way}-way"

    @property
    def key(self) -> str:
        imbalance = f"-dirichlet{self.imbalance!r}" if self.imbalance else ""
        return f"{self.way}way-{self.shot}shot-{self.query}query{imbalance}"

"""The job that measures a run's models for the bounds."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from metamargin.planning.jobs import EpisodeFile, Training
from metamargin.run import model_file
from metamargin.storage.naming import digest

#: The tasks that stand in for all n when Γ_all is estimated.
JOINT_TASKS = 3
ASCENT_STEPS = 6


@dataclass(frozen=True)
class Bounds:
    """A study's `bounds` block. docs/configuration.md explains its keys."""

    delta: float
    rho: float
    v: float
    c0: float
    examples: str
    episodes: int
    draws: int
    #: The names of the rows that are measured.
    rows: list[str]
    #: Whether the study has such a block of its own.
    asked: bool


@dataclass
class Measurement:
    """One job measures all of a run's budgets, since starting it costs more than measuring."""

    training: Training
    test: EpisodeFile
    options: dict[str, Any]
    settings: Bounds
    #: As in `Evaluation`.
    test_crop: str | None = None
    budgets: set[int] = field(default_factory=set)
    #: The budgets that the tables show. Their Gaussian complexities are estimated too.
    reported: set[int] = field(default_factory=set)

    @property
    def key(self) -> tuple[str, ...]:
        """The `measurement_key` of the evaluations whose models it measures."""
        return (
            self.training.folder,
            self.test.path,
            digest(options=self.options, test_crop=self.test_crop),
        )

    @property
    def train(self) -> EpisodeFile:
        """Its episodes of training classes, which the job draws for itself."""
        return replace(self.test, part="train", count=self.settings.episodes)

    @property
    def rho(self) -> float:
        """The margin of the ramp loss: the run's own, if it has one."""
        return self.training.run.rho or self.settings.rho

    @property
    def examples(self) -> int:
        """The examples per task, m. The paper uses both k·(s + q) and k·s."""
        protocol = self.test.protocol
        queries = protocol.query if self.settings.examples == "all" else 0
        return protocol.way * (protocol.shot + queries)

    @property
    def estimates_complexity(self) -> bool:
        """Return whether it estimates Γ, which on a larger backbone would take too much memory."""
        run = self.training.run
        return bool(self.reported) and run.info.within_theory and not run.backbone

    @cached_property
    def path(self) -> str:
        """Return the record that it writes."""
        key = digest(test=self.test.path, budgets=sorted(self.budgets), **self.how)
        name = f"measured-{max(self.budgets)}-{self.test.protocol.shot}shot-{key}.json"
        return f"{self.training.folder}/{name}"

    @property
    def inputs(self) -> list[str]:
        """Return the split and the episodes that it reads."""
        return [self.test.dataset.split, self.test.path]

    @property
    def models(self) -> dict[str, str]:
        """Return the model files that it measures, by budget."""
        folder = Path(self.training.folder)
        return {str(x): model_file(folder, x).as_posix() for x in sorted(self.budgets)}

    @property
    def how(self) -> dict[str, Any]:
        """Return the settings that its record depends on."""
        complexity = None
        if self.estimates_complexity:
            budgets, draws = sorted(self.reported), self.settings.draws
            complexity = {"budgets": budgets, "draws": draws, "examples": self.examples}
        how = {"options": self.options, "rho": self.rho, "episodes": self.settings.episodes}
        return how | {"complexity": complexity, "test_crop": self.test_crop}

"""The job that computes the bounds' terms on a run's frozen models."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from metamargin import kernels, losses
from metamargin.data.episodes import Episodes, EpisodeSpec
from metamargin.data.loader import ImageLoader, to_device
from metamargin.data.splits import Split
from metamargin.data.transforms import Transform
from metamargin.errors import UserError
from metamargin.evaluation.scoring import Scorer
from metamargin.methods.base import Method
from metamargin.models import saved
from metamargin.planning.measurements import ASCENT_STEPS, JOINT_TASKS
from metamargin.run import Run
from metamargin.storage.files import write_record
from metamargin.theory.complexity import Start, gaussian_complexity
from metamargin.theory.norms import chain_norms

log = logging.getLogger(__name__)

ASCENT_RATE = 0.01
PERCENTILES = np.arange(101)
#: The training images from which the norm of them all is estimated.
NORM_IMAGES = 200


def measure(
    models: Mapping[str, str],
    split: Split,
    test: Episodes,
    device: torch.device,
    output: Path,
    *,
    options: dict[str, Any],
    rho: float,
    episodes: int,
    complexity: dict[str, Any] | None,
    test_crop: str | None = None,
) -> None:
    """Compute the bounds' terms on a run's models, and write them to `output`.

    `models` are files by budget. `complexity` has the `budgets` to estimate it at, the number of
    `draws`, and the `examples` that count as a task's. `test_crop` replaces the models' own.
    """
    train = Episodes.draw(split, "train", test.even_shape, episodes)
    measured = {}
    for budget, path in models.items():
        method, training = saved.load(Path(path), **options)
        method.to(device)
        run = Run(**training["run"])
        transform = Transform.of(replace(run, test_crop=test_crop or run.test_crop))
        record: dict[str, Any] = {}
        for drawn in (train, test):
            asked = {"support": _own_support(drawn), "query": drawn}
            scorers = {role: Scorer(split, x, transform, device) for role, x in asked.items()}
            if not method.adapts_backbone:
                scorers["support"].known = scorers["query"].embed_once(method)
            record[drawn.part] = {
                role: describe(x.scores(method), x.group.even_shape, rho)
                for role, x in scorers.items()
            }
        # Like all else that enters a bound, b comes from the training classes alone.
        ends = [abs(end) for role in record["train"].values() for end in role["score_range"]]
        record["b"] = max(*ends, torch.finfo().tiny)
        layers: list[Any] = getattr(method, "chain", list)()
        if layers:
            with kernels.convolutions_in("float32"):
                record["chain"] = _chain(layers, split, transform, device)
        if complexity and int(budget) in complexity["budgets"]:
            sizes = (complexity["examples"], record["b"])
            estimator = ComplexityEstimator(method, split, test.even_shape, transform, *sizes)
            with kernels.convolutions_in(method.precision):
                record["complexity"] = estimator.estimates(complexity["draws"])
        ramps = [np.mean(record[part]["query"]["ramp"]) for part in ("train", "test")]
        log.info("ramp loss at %s: %.3f on training classes, %.3f on test classes", budget, *ramps)
        measured[budget] = record
    write_record(output, "measurement", {"data": split.facts, "models": measured})


def describe(scores: Tensor, shape: EpisodeSpec, rho: float) -> dict[str, list[float]]:
    """Return each episode's losses, the margins' percentiles, and the least and greatest score."""
    if not scores.isfinite().all():
        raise UserError("The model gives scores that are not finite. Lower `learning_rate`.")
    scores, labels = scores.double(), torch.from_numpy(shape.query_labels)
    true = labels[None, :, None].expand(len(scores), -1, 1)
    margins = scores.gather(2, true)[..., 0] - scores.scatter(2, true, -torch.inf).amax(2)
    return {
        "error": (scores.argmax(2) != labels).double().mean(1).tolist(),
        "ramp": [losses.ramp(episode, labels, rho).item() for episode in scores],
        "multi_margin": [losses.multi_margin(episode, labels, rho).item() for episode in scores],
        "margins": np.percentile(margins.numpy(), PERCENTILES).tolist(),
        "score_range": [scores.min().item(), scores.max().item()],
    }


def _chain(
    layers: list[Any], split: Split, transform: Transform, device: torch.device
) -> dict[str, Any]:
    subset = split.subsets["train"]
    rows = subset.rows
    sample = rows[:: -(-len(rows) // NORM_IMAGES)]
    images = ImageLoader(subset.store, sample, device).for_evaluation(sample, transform)
    return chain_norms(layers, images) | {"images": len(rows)}


def _own_support(episodes: Episodes) -> Episodes:
    """The same episodes, with the support images as their queries."""
    way, shot = episodes.shape.way, episodes.even_shape.shot
    return Episodes(
        episodes.part, EpisodeSpec(way, shot, shot), np.tile(episodes.rows[..., :shot], 2)
    )


@dataclass
class ComplexityEstimator:
    """Estimates Gaussian complexities by gradient ascent. It overwrites the backbone's weights.

    Scores are clipped to [−b, b], since Γ is otherwise infinite.
    """

    method: Method
    split: Split
    shape: EpisodeSpec
    transform: Transform
    examples: int
    b: float

    def __post_init__(self) -> None:
        # A batch's statistics are one choice of the stored ones, so training mode stays inside
        # the class of embeddings as long as all tasks are one batch.
        self.method.train().requires_grad_(False)
        self.weights: list[Tensor] = list(self.method.backbone.requires_grad_().parameters())
        self.trained = [weight.detach().clone() for weight in self.weights]
        self.device = self.weights[0].device

    def estimates(self, draws: int) -> dict[str, Any]:
        """Return the complexity of one task and of several together, each with its error."""
        estimate = partial(gaussian_complexity, steps=ASCENT_STEPS, rate=ASCENT_RATE)
        random = np.random.default_rng(0)
        return {
            "task": estimate(self._starts(draws, 1), random),
            "joint": estimate(self._starts(draws, JOINT_TASKS), random),
            "joint_tasks": JOINT_TASKS,
        }

    def _starts(self, draws: int, tasks: int) -> Iterator[Start]:
        episodes = Episodes.draw(self.split, "train", self.shape, draws * tasks)
        all_rows = self.shape.flatten(episodes.rows)[:, : self.examples]
        loader = ImageLoader(self.split.subsets["train"].store, np.unique(all_rows), self.device)
        for rows in all_rows.reshape(draws, -1):
            for weight, trained in zip(self.weights, self.trained, strict=True):
                weight.detach().copy_(trained)
            images = loader.for_evaluation(rows, self.transform)
            yield self.weights, partial(self._scores, images)

    def _scores(self, images: Tensor) -> Tensor:
        labels = to_device(self.shape.support_labels, self.device)
        features = self.method.embed(images).unflatten(0, (-1, self.examples))
        scores = self.method.score(features[:, : len(labels)], labels, features)
        return scores.flatten(0, 1).clamp(-self.b, self.b)

"""A model's accuracy on episodes of any data, with no training."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from metamargin.api import making, splits
from metamargin.api.making import ConfigFiles
from metamargin.backbones.texts import Texts
from metamargin.data.class_names import in_words
from metamargin.data.episodes import Episodes, EpisodeSpec
from metamargin.data.splits import Split
from metamargin.data.transforms import Transform
from metamargin.errors import UserError
from metamargin.evaluation.features import Features
from metamargin.evaluation.scoring import choose_options
from metamargin.inference.classifier import Classifier
from metamargin.inference.images import FileName
from metamargin.inference.opening import Opened, check_counts
from metamargin.jobs.data import names_in_words
from metamargin.methods._text import TextHead
from metamargin.models.seeding import seeded
from metamargin.planning.conflicts import MOST_IMAGES, MOST_SCORES
from metamargin.planning.datasets import Dataset
from metamargin.protocols import Protocol
from metamargin.protocols.all_way import AllWay
from metamargin.protocols.episodes import FixedEpisodes
from metamargin.report.results import estimate_of, estimate_over_draws

#: The shape of episodes for a model that was not trained on any.
USUAL = EpisodeSpec(way=5, shot=5, query=15)
EPISODES, VALIDATION_EPISODES, SEEDS = 600, 100, 3


@dataclass(frozen=True)
class Score:
    """A mean accuracy in percent, the half-width of its 95% interval, and what they are of."""

    accuracy: float
    ci95: float
    way: int
    shot: int
    #: With way "all", None and the number of draws.
    query: int | None
    episodes: int
    #: How many classes the episodes were drawn from.
    classes: int
    #: Each episode's accuracy, or each test image's. Two models see the same, so these pair.
    accuracies: np.ndarray = field(repr=False, compare=False)


def evaluate(
    model: Classifier | FileName,
    data: FileName,
    *,
    way: int | str | None = None,
    shot: int | None = None,
    query: int | None = None,
    episodes: int = EPISODES,
    seeds: int | None = None,
    prompts: Sequence[str] = (),
    configfile: ConfigFiles = None,
    seen_classes: bool = False,
) -> Score:
    """Score a model on a dataset's test classes, or on all the classes of a folder or archive.

    The episodes are those that a study would draw. Their shape is by default the model's own.
    With `way="all"`, each of so many `seeds` draws its examples, and all test images are scored.
    Classes that the model was trained or validated on are left out, unless `seen_classes` is set.
    """
    model = model if isinstance(model, Classifier) else Classifier(model)
    opened, files = model.opened, making.config_files(configfile)
    protocol = _protocol(opened, way, shot, query, episodes, seeds)
    opened.check_names(prompts)
    source = splits.opened(data, files, opened, protocol)
    with source as (split, dataset), seeded(model.device), TemporaryDirectory() as scratch:
        split = split if seen_classes else splits.unseen(split, model, protocol.least_way)
        draws = [*map(protocol.for_seed, range(seeds or SEEDS))] if split.by_image else [protocol]
        tests = [draw.groups(split, "test", episodes) for draw in draws]
        texts = _texts(model, split, dataset, prompts) if opened.method.uses_text else None
        shared = Path(scratch) if split.by_image else None
        accuracies = []
        for draw, test in zip(draws, tests, strict=True):
            features = Features(copy(opened.method), Transform.of(opened.run), model.device, shared)
            accuracies.append(_accuracies(features, split, draw, test, texts))
    classes = len(split.subsets["test"].classes)
    if split.by_image:
        mean = estimate_over_draws([own.tolist() for own in accuracies])
        sizes = (classes, protocol.shot, None, len(draws))
        return Score(mean.accuracy, mean.ci95, *sizes, classes, np.mean(accuracies, axis=0))
    mean, shape = estimate_of(accuracies[0].tolist()), (protocol.way, protocol.shot, protocol.query)
    return Score(mean.accuracy, mean.ci95, *shape, episodes, classes, accuracies[0])


def _protocol(
    model: Opened,
    way: int | str | None,
    shot: int | None,
    query: int | None,
    episodes: int,
    seeds: int | None,
) -> Protocol:
    """Return the protocol that the arguments ask for, or say which of them is wrong."""
    is_all = isinstance(way, str) and way == "all"
    if is_all and (query is not None or episodes != EPISODES):
        raise UserError("With way `all`, every test image is scored. Give no query or episodes.")
    if is_all and model.info.fixed_way:
        raise UserError(f"way: {model.info.title} has an output per class, so give a number.")
    if seeds is not None and not is_all:
        raise UserError("seeds: they draw the examples of way `all`. Episodes need none.")
    given = {"way": None if is_all else way, "shot": shot, "query": query}
    own = USUAL if model.run.batch_size or not model.run.shot else model.run
    counts = {key: getattr(own, key) if value is None else value for key, value in given.items()}
    check_counts(**counts, episodes=episodes, seeds=SEEDS if seeds is None else seeds)
    spec = EpisodeSpec(*map(int, counts.values()))
    if not is_all:
        _check_size(spec, episodes, model)
    return (AllWay if is_all else FixedEpisodes)(spec.way, spec.shot, spec.query)


def _texts(
    model: Classifier, split: Split, dataset: Dataset | None, prompts: Sequence[str]
) -> Texts:
    if dataset:
        return model.texts(names_in_words(dataset, split), prompts or dataset.prompts)
    advice = "Rename it, or define a dataset with `class_names` in a config."
    return model.texts(in_words(split.subsets["test"].classes, {}, advice), prompts)


def _accuracies(
    features: Features,
    split: Split,
    protocol: Protocol,
    test: Sequence[Episodes],
    texts: Texts | None,
) -> np.ndarray:
    """Return each episode's accuracy or, in a split by image, each test image's."""
    method = features.method
    if "train" in split.subsets and getattr(method, "centre", False) is None:
        features.give_centre(split)  # just as a study does
    subset = split.subsets.get("validation")
    validates = split.by_image or (subset and subset.classes)
    if validates and isinstance(method, TextHead) and method.grid():
        validation = protocol.groups(split, "validation", VALIDATION_EPISODES)
        choose_options(method, features.scorers(split, validation, texts))
    (scorer,) = features.scorers(split, test, texts)
    predictions = scorer.predictions(method)
    return scorer.grade_queries(predictions) if split.by_image else scorer.grade(predictions)


def _check_size(spec: EpisodeSpec, episodes: int, model: Opened) -> None:
    if model.info.fixed_way and spec.way > model.outputs:
        raise UserError(
            f"way: this {model.info.title} model has {model.outputs} outputs, too few for "
            f"{spec.way} classes. Lower it, or train one with `way: {spec.way}`."
        )
    images = spec.way * (spec.shot + spec.query)
    if images > MOST_IMAGES:
        raise UserError(
            f"An episode would have {images:,} images, and the limit is {MOST_IMAGES:,}. "
            "Lower `way`, `shot` or `query`."
        )
    if episodes > (most := MOST_SCORES // (images * spec.way)):
        raise UserError(f"episodes: at this way, shot and query, the limit is {most:,}.")

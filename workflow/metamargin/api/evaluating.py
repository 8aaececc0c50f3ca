"""A model's accuracy on episodes of any data, with no training."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from copy import copy
from dataclasses import dataclass, field
from itertools import chain
from logging import WARNING, getLogger
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from metamargin.api import making
from metamargin.api.making import STUDY, ConfigFiles
from metamargin.backbones.texts import Texts, text_half
from metamargin.catalogue import CONV4, METHODS
from metamargin.data import seen
from metamargin.data.class_names import in_words
from metamargin.data.episodes import Episodes, EpisodeSpec
from metamargin.data.image_split import write_image_split
from metamargin.data.layout import FOLDERS
from metamargin.data.notes import Note, log_notes
from metamargin.data.prepare import prepare
from metamargin.data.sources.source import Source
from metamargin.data.splits import Images, Split, all_for_testing
from metamargin.data.transforms import Transform
from metamargin.errors import UnreadableImage, UserError
from metamargin.evaluation.features import Features
from metamargin.evaluation.scoring import choose_options
from metamargin.inference.classifier import Classifier
from metamargin.inference.images import FileName
from metamargin.inference.opening import USUAL_IMAGE_SIZE, Opened, check_counts
from metamargin.jobs.data import names_in_words
from metamargin.methods._text import TextHead
from metamargin.models.seeding import seeded
from metamargin.planning.conflicts import MOST_IMAGES, MOST_SCORES
from metamargin.planning.datasets import Dataset, coops_split
from metamargin.planning.planner import Planner
from metamargin.planning.plans import Plan
from metamargin.protocols import Protocol
from metamargin.protocols.all_way import AllWay
from metamargin.protocols.episodes import FixedEpisodes
from metamargin.report.results import estimate_of, estimate_over_draws
from metamargin.runtime import machine
from metamargin.wording import count

log = getLogger(__name__)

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
    if opened.method.uses_text:
        text_half(opened.run.backbone)
    elif prompts:
        raise UserError(f"prompts: {opened.info.title} reads no class names. Give none.")
    if making.is_dataset(data, files):
        source = _test_classes(str(data), files, opened, protocol)
    else:
        source = _all_classes(Path(data).expanduser(), opened, protocol)
    with source as (split, dataset), seeded(model.device), TemporaryDirectory() as scratch:
        least = protocol.way if protocol.fixed_shape else 2
        split = split if seen_classes else _unseen(split, model, least)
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
    return 100 * (predictions == scorer.labels)[0] if split.by_image else scorer.grade(predictions)


def _unseen(split: Split, model: Classifier, way: int) -> Split:
    """Leave out the classes that a model has seen. Its images count too, if they are found."""
    run, names, trained = model.opened.run, model.opened.classes, None
    for folder in (*model.path.parents, Path.cwd()) if run.data else ():
        for path in folder.glob(f"resources/datasets/*-{run.data}/split.json"):
            with suppress(UserError):  # its store may have been deleted
                trained = Split.open(path, folder)
                names = seen.seen_names(trained)
    if trained and split.facts == trained.facts and seen.seen_names(split) == names:
        return split  # the model's own dataset
    if run.data and not (names or trained):
        log.warning("The model's dataset is not here, so the classes that it has seen are unknown.")
    how_to_ask = "pass --seen-classes, or seen_classes=True in Python"
    found = seen.without_seen(split, names, trained, way, how_to_ask)
    if left_out := len(split.subsets["test"].classes) - len(found.subsets["test"].classes):
        log.warning(
            "Left out the classes that the model was trained or validated on: %d.", left_out
        )
    return found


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


def _check_classes(spec: Protocol, sizes: Mapping[str, int], where: str) -> None:
    if not spec.fixed_shape:
        return
    if len(sizes) < spec.way:
        fix = "Lower it" if len(sizes) > 1 else "Give a folder with a folder for each class"
        raise UserError(f"way: {spec.way} is more than the {len(sizes)} of {where}. {fix}.")
    name = min(sizes, key=sizes.__getitem__)
    if sizes[name] < spec.shot + spec.query:
        raise UserError(
            f"Among {where}, '{name}' has {count(sizes[name], 'image')}, and an episode needs "
            f"{spec.shot + spec.query} ({spec.shot} for `shot` and {spec.query} for `query`). "
            "Lower those, or add images."
        )


@contextmanager
def _test_classes(
    name: str, files: Sequence[Path], model: Opened, spec: Protocol
) -> Iterator[tuple[Split, Dataset | None]]:
    with making.as_arguments():
        plan = _plan_of(name, files, model, spec)
    dataset = plan.study.datasets[name]
    making.make(dataset.split, plan)
    split = Split.open(Path(dataset.split))
    sizes = {label: len(rows) for label, rows in split.subsets["test"].classes.items()}
    _check_classes(spec, sizes, f"the test classes of {name}")
    yield split, dataset


def _plan_of(name: str, files: Sequence[Path], model: Opened, protocol: Protocol) -> Plan:
    """Plan a dataset at the `store_size` that the model was trained with, as far as known."""
    # Only the study's data are made. The rest is set so that no `defaults` can be in conflict.
    plain = next(
        method for method, info in METHODS.items() if info.backbone_only and not info.head_only
    )
    study = {"datasets": [name], "methods": [plain], "losses": ["cross_entropy"]}
    rest = {"backbones": [CONV4], "freeze_backbone": False, "image_size": USUAL_IMAGE_SIZE}
    rest |= {"protocol": protocol.name, "train_episodes": 0}
    planner = Planner({"study": STUDY, "studies": {STUDY: study | rest}}, files)

    def at(size: int) -> Plan:
        return planner.plan_afresh(STUDY, store_size=size)

    asked = {study.keys.get("store_size") for study in planner.config["studies"].values()}
    sizes = {model.store_side, *asked}
    usual = planner.plan(STUDY)
    plans = chain([usual], map(at, filter(None, sizes if model.run.data else ())))
    own = next((plan for plan in plans if plan.study.datasets[name].key == model.run.data), None)
    return own or (at(model.store_side) if model.store_side in asked else usual)


@contextmanager
def _all_classes(
    path: Path, model: Opened, spec: Protocol
) -> Iterator[tuple[Split, Dataset | None]]:
    sources = [path, *coops_split(path)] if spec.by_image else [path]
    sizes = {name: len(images) for name, images in Source(sources).names.items()}
    _check_classes(spec, sizes, f"the classes in {path}")
    with TemporaryDirectory() as scratch:
        try:
            prepare(
                sources,
                Path(scratch),
                dataset=path.name,
                layout=FOLDERS,
                store_size=model.store_side,
                levels=model.levels,
                threads=min(8, machine.cores()),
            )
        except UserError as error:  # it names a config's keys, and this call has no config
            cause = error.__cause__ or error
            problem = cause.problem if isinstance(cause, UnreadableImage) else str(cause)
            raise UserError(problem) from None
        if spec.by_image:
            write_image_split(Path(scratch, "split.json"), Images(str(path), FOLDERS, scratch))
            split = Split.open(Path(scratch, "split.json"))
            notes = [Note(*note) for note in split.facts[0]["notes"]]
        else:
            split, notes = all_for_testing(str(path), Path(scratch))
        log_notes(str(path), (note for note in notes if note.affects_results), WARNING)
        yield split, None

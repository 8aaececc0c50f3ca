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
from metamargin.catalogue import CONV4, METHODS
from metamargin.data import seen
from metamargin.data.episodes import Episodes, EpisodeSpec
from metamargin.data.layout import FOLDERS
from metamargin.data.notes import log_notes
from metamargin.data.prepare import prepare
from metamargin.data.sources.source import Source
from metamargin.data.splits import Split, all_for_testing
from metamargin.data.transforms import Transform
from metamargin.errors import UnreadableImage, UserError
from metamargin.evaluation.features import Features
from metamargin.evaluation.scoring import Scorer
from metamargin.inference.classifier import Classifier
from metamargin.inference.images import FileName
from metamargin.inference.opening import USUAL_IMAGE_SIZE, Opened, check_counts
from metamargin.models.seeding import seeded
from metamargin.planning.conflicts import MOST_IMAGES, MOST_SCORES
from metamargin.planning.planner import Planner
from metamargin.planning.plans import Plan
from metamargin.report.results import estimate_of
from metamargin.runtime import machine
from metamargin.wording import count

log = getLogger(__name__)

#: The shape of episodes for a model that was not trained on any.
USUAL = EpisodeSpec(way=5, shot=5, query=15)
EPISODES = 600


@dataclass(frozen=True)
class Score:
    """A mean accuracy in percent, the half-width of its 95% interval, and what they are of."""

    accuracy: float
    ci95: float
    way: int
    shot: int
    query: int
    episodes: int
    #: How many classes the episodes were drawn from.
    classes: int
    #: Each episode's accuracy. Two models see the same episodes, so these can be paired.
    accuracies: np.ndarray = field(repr=False, compare=False)


def evaluate(
    model: Classifier | FileName,
    data: FileName,
    *,
    way: int | None = None,
    shot: int | None = None,
    query: int | None = None,
    episodes: int = EPISODES,
    configfile: ConfigFiles = None,
    seen_classes: bool = False,
) -> Score:
    """Score a model on a dataset's test classes, or on all the classes of a folder or archive.

    The episodes are those that a study would draw. Their shape is by default the model's own.
    Classes that the model was trained or validated on are left out, unless `seen_classes` is set.
    """
    model = model if isinstance(model, Classifier) else Classifier(model)
    opened, files = model.opened, making.config_files(configfile)
    given = {"way": way, "shot": shot, "query": query}
    own = USUAL if opened.run.batch_size or not opened.run.shot else opened.run
    counts = {key: getattr(own, key) if value is None else value for key, value in given.items()}
    check_counts(**counts, episodes=episodes)
    spec = EpisodeSpec(**{key: int(value) for key, value in counts.items()})
    _check_size(spec, episodes, opened)
    if making.is_dataset(data, files):
        source = _test_classes(str(data), files, opened, spec)
    else:
        source = _all_classes(Path(data).expanduser(), opened, spec)
    method, transform = copy(opened.method), Transform.of(opened.run)
    with source as split, seeded(model.device):
        split = split if seen_classes else _unseen(split, model, spec.way)
        drawn, subset = Episodes.draw(split, "test", spec, episodes), split.subsets["test"]
        scorer = Scorer(split, drawn, transform, model.device)
        if opened.info.head_only:  # just as a study does
            features = Features(method, transform, model.device)
            features.give_to([scorer], subset)
            if "train" in split.subsets and getattr(method, "centre", None) is None:
                features.give_centre(split.subsets["train"])
        accuracies = scorer.accuracies(method)
    mean = estimate_of(accuracies.tolist())
    sizes = (spec.way, spec.shot, spec.query, len(accuracies), len(subset.classes))
    return Score(mean.accuracy, mean.ci95, *sizes, accuracies)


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
    if run.data and not names:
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


def _check_classes(spec: EpisodeSpec, sizes: Mapping[str, int], where: str) -> None:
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
    name: str, files: Sequence[Path], model: Opened, spec: EpisodeSpec
) -> Iterator[Split]:
    with making.as_arguments():
        plan = _plan_of(name, files, model)
    path = plan.study.datasets[name].split
    making.make(path, plan)
    split = Split.open(Path(path))
    sizes = {label: len(rows) for label, rows in split.subsets["test"].classes.items()}
    _check_classes(spec, sizes, f"the test classes of {name}")
    yield split


def _plan_of(name: str, files: Sequence[Path], model: Opened) -> Plan:
    """Plan a dataset at the `store_size` that the model was trained with, as far as known."""
    # Only the study's data are made. The rest is set so that no `defaults` can be in conflict.
    plain = next(
        method for method, info in METHODS.items() if info.backbone_only and not info.head_only
    )
    study = {"datasets": [name], "methods": [plain], "losses": ["cross_entropy"]}
    rest = {"backbones": [CONV4], "freeze_backbone": False, "image_size": USUAL_IMAGE_SIZE}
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
def _all_classes(path: Path, model: Opened, spec: EpisodeSpec) -> Iterator[Split]:
    sizes = {name: len(images) for name, images in Source([path]).names.items()}
    _check_classes(spec, sizes, f"the classes in {path}")
    with TemporaryDirectory() as scratch:
        try:
            prepare(
                [path],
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
        split, notes = all_for_testing(str(path), Path(scratch))
        log_notes(str(path), (note for note in notes if note.affects_results), WARNING)
        yield split

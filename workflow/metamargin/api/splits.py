"""The split that `evaluate` scores a model on: a dataset's, or one of a folder or archive."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from itertools import chain
from logging import WARNING, getLogger
from pathlib import Path
from tempfile import TemporaryDirectory

from metamargin.api import making
from metamargin.api.making import STUDY
from metamargin.catalogue import CONV4, METHODS
from metamargin.data import seen
from metamargin.data.image_split import write_image_split
from metamargin.data.layout import FOLDERS
from metamargin.data.notes import Note, log_notes
from metamargin.data.prepare import prepare
from metamargin.data.sources.source import Source
from metamargin.data.splits import Images, Split, all_for_testing
from metamargin.errors import UnreadableImage, UserError
from metamargin.inference.classifier import Classifier
from metamargin.inference.images import FileName
from metamargin.inference.opening import USUAL_IMAGE_SIZE, Opened
from metamargin.planning.datasets import Dataset, coops_split
from metamargin.planning.planner import Planner
from metamargin.planning.plans import Plan
from metamargin.protocols import Protocol
from metamargin.runtime import machine
from metamargin.wording import count

log = getLogger(__name__)


def opened(
    data: FileName, files: Sequence[Path], model: Opened, protocol: Protocol
) -> AbstractContextManager[tuple[Split, Dataset | None]]:
    """Open the split of some data, with its dataset if `data` names one."""
    if making.is_dataset(data, files):
        return _test_classes(str(data), files, model, protocol)
    return _all_classes(Path(data).expanduser(), model, protocol)


def unseen(split: Split, model: Classifier, way: int) -> Split:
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


def _check_classes(protocol: Protocol, sizes: Mapping[str, int], where: str) -> None:
    if not protocol.fixed_shape:
        return
    if len(sizes) < protocol.way:
        fix = "Lower it" if len(sizes) > 1 else "Give a folder with a folder for each class"
        raise UserError(f"way: {protocol.way} is more than the {len(sizes)} of {where}. {fix}.")
    name = min(sizes, key=sizes.__getitem__)
    if sizes[name] < protocol.shot + protocol.query:
        raise UserError(
            f"Among {where}, '{name}' has {count(sizes[name], 'image')}, and an episode needs "
            f"{protocol.shot + protocol.query} ({protocol.shot} for `shot` and "
            f"{protocol.query} for `query`). Lower those, or add images."
        )


@contextmanager
def _test_classes(
    name: str, files: Sequence[Path], model: Opened, protocol: Protocol
) -> Iterator[tuple[Split, Dataset | None]]:
    with making.as_arguments():
        plan = _plan_of(name, files, model, protocol)
    dataset = plan.study.datasets[name]
    making.make(dataset.split, plan)
    split = Split.open(Path(dataset.split))
    sizes = {label: len(rows) for label, rows in split.subsets["test"].classes.items()}
    _check_classes(protocol, sizes, f"the test classes of {name}")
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
    path: Path, model: Opened, protocol: Protocol
) -> Iterator[tuple[Split, Dataset | None]]:
    sources = [path, *coops_split(path)] if protocol.by_image else [path]
    sizes = {name: len(images) for name, images in Source(sources).names.items()}
    _check_classes(protocol, sizes, f"the classes in {path}")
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
        if protocol.by_image:
            write_image_split(Path(scratch, "split.json"), Images(str(path), FOLDERS, scratch))
            split = Split.open(Path(scratch, "split.json"))
            notes = [Note(*note) for note in split.facts[0]["notes"]]
        else:
            split, notes = all_for_testing(str(path), Path(scratch))
        log_notes(str(path), (note for note in notes if note.affects_results), WARNING)
        yield split, None

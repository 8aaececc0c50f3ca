"""study.json: a resolved study, with its cells, their candidates and the paths of their records.

Runs and evaluations are listed once, by their paths. Cells name those, and give a row by its
number. A plug-in's text stands once, and is named wherever else it is used.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from metamargin.errors import UserError
from metamargin.planning import Plugins, study_v1
from metamargin.planning.cells import Cell, linked
from metamargin.planning.datasets import Dataset
from metamargin.planning.jobs import EpisodeFile, Evaluation, Training
from metamargin.planning.measurements import Bounds, Measurement
from metamargin.planning.rows import Row
from metamargin.planning.study import Comparison, Study, Sweeps
from metamargin.protocols import PROTOCOLS, Protocol
from metamargin.run import Recipe, Run
from metamargin.storage.files import DamagedFile, read_record, write_record
from metamargin.storage.integrity import record_in

Record = dict[str, Any]
#: The fields of a study that JSON holds as they are.
PLAIN = ("name", "config", "plugins", "interval", "claims", "device", "old_names")


def read(path: Path) -> Study:
    """Return the study that a study.json records, in either version of the format."""
    record = read_record(path, "study")
    try:
        return study_v1.resolved(record) if "settings" in record else from_record(record)
    except (KeyError, TypeError, IndexError):
        raise DamagedFile(path, "study") from None


def recorded(name: str | None = None) -> Iterator[Study]:
    """Yield each study that has been started in this folder, or the one of a name."""
    for path in sorted(Path().glob("results/*/study.json")):
        if name in (None, path.parent.name):
            with suppress(UserError):  # a damaged record is written again when its study next runs
                yield read(path)


def write(study: Study, path: Path) -> None:
    """Write a study.json."""
    write_record(path, "study", to_record(study))


def is_outdated(study: Study) -> bool:
    """Return whether a study's folder records another study than this one."""
    path = Path(study.folder, "study.json")
    return path.exists() and record_in(path, "study") != to_record(study)


def to_record(study: Study) -> Record:
    """Return a study as JSON holds it."""
    rows: dict[int, tuple[int, Row]] = {}

    def cells(group: Sequence[Cell]) -> list[Record]:
        return [
            {
                "row": rows.setdefault(id(cell.row), (len(rows), cell.row))[0],
                "seed": cell.seed,
                "candidates": [job.path for job in cell.candidates],
                "points": list(cell.points),
            }
            for cell in group
        ]

    return {
        **{key: getattr(study, key) for key in PLAIN},
        "datasets": {name: _dataset(dataset) for name, dataset in study.datasets.items()},
        "sweeps": study.sweeps._asdict(),
        "swept": _row(study.swept, study.plugins) if study.swept else None,
        "bounds": asdict(study.bounds),
        "compare": [comparison._asdict() for comparison in study.compare],
        "cells": cells(study.cells),
        "untrained": cells(study.untrained),
        "tests": [cells(group) for group in study.tests],
        "sweep_cells": {key: cells(group) for key, group in study.sweep_cells.items()},
        "theory_sweeps": {key: cells(group) for key, group in study.theory_sweeps.items()},
        "rows": [_row(row, study.plugins) for _, row in rows.values()],
        "runs": {folder: _training(job, study.plugins) for folder, job in study.trainings.items()},
        "evaluations": {
            job.path: _scoring(job)
            | {"budget": job.budget, "validation": _episodes(job.validation)}
            | {"head": job.head["name"] if job.head else None}
            for job in study.evaluations
        },
        "measurements": {
            job.path: _scoring(job)
            | {"budgets": sorted(job.budgets), "reported": sorted(job.reported)}
            for job in study.measurements
        },
    }


def from_record(record: Record) -> Study:
    """Return the study of which `to_record` gave the record. Its jobs keep the recorded paths."""
    datasets = {name: Dataset(**fields) for name, fields in record["datasets"].items()}
    plugins, bounds = record["plugins"], Bounds(**record["bounds"])

    def texts(names: dict[str, str]) -> dict[str, str]:
        return {kind: plugins[kind][name] for kind, name in names.items()}

    def episodes(own: Record) -> EpisodeFile:
        protocol = _protocol_from(own["protocol"])
        dataset, unseen_in = datasets[own["dataset"]], datasets.get(own["unseen_in"])
        return EpisodeFile(dataset, own["part"], protocol, own["count"], unseen_in)

    trainings: dict[str, Training] = {}
    for folder, own in record["runs"].items():  # a run comes after the one that it starts from
        run = Run(**own["settings"], plugins=texts(own["plugins"]) or None)
        training = Training.of(datasets[own["dataset"]], run, record["device"])
        training.folder, training.budgets, training.start = folder, {*own["budgets"]}, own["start"]
        training.source = trainings.get(own["source"])
        trainings[folder] = training
    evaluations = {}
    for path, own in record["evaluations"].items():
        files = episodes(own["validation"]), episodes(own["test"])
        head = Evaluation.head_of(own["head"], plugins) if own["head"] else None
        job = Evaluation(
            trainings[own["run"]], own["budget"], *files, own["options"], head, own["test_crop"]
        )
        evaluations[path] = job
        vars(job)["path"] = path

    def row(own: Record) -> Row:
        protocols: Record = {key: _protocol_from(own[key]) for key in ("protocol", "validation")}
        parts: Record = {"recipe": Recipe(**own["recipe"]), "plugins": texts(own["plugins"])}
        return Row(**own | protocols | parts)

    rows = [row(own) for own in record["rows"]]

    def cells(group: list[Record]) -> list[Cell]:
        return linked(
            Cell(
                rows[own["row"]],
                own["seed"],
                tuple(evaluations[path] for path in own["candidates"]),
                tuple(own["points"]),
            )
            for own in group
        )

    measurements = []
    for path, own in record["measurements"].items():
        test, budgets = episodes(own["test"]), ({*own["budgets"]}, {*own["reported"]})
        measurements += [
            Measurement(
                trainings[own["run"]], test, own["options"], bounds, own["test_crop"], *budgets
            )
        ]
        measurements[-1].path = path
    return Study(
        **{key: record[key] for key in PLAIN},
        datasets=datasets,
        trainings=trainings,
        measurements=measurements,
        cells=cells(record["cells"]),
        untrained=cells(record["untrained"]),
        tests=[cells(group) for group in record["tests"]],
        sweep_cells={key: cells(group) for key, group in record["sweep_cells"].items()},
        theory_sweeps={key: cells(group) for key, group in record["theory_sweeps"].items()},
        sweeps=Sweeps(**record["sweeps"]),
        swept=row(record["swept"]) if record["swept"] else None,
        bounds=bounds,
        compare=[Comparison(**own) for own in record["compare"]],
    )


def _dataset(dataset: Dataset) -> Record:
    return {key: value for key, value in asdict(dataset).items() if value or key == "cross_domain"}


def _row(row: Row, plugins: Plugins) -> Record:
    return asdict(row) | {
        "recipe": _used(row.recipe),
        "protocol": _protocol(row.protocol),
        "validation": _protocol(row.validation),
        "plugins": _names(row.plugins, plugins),
    }


def _training(job: Training, plugins: Plugins) -> Record:
    settings = {"rho": None} | _used(job.run)
    return {
        "dataset": job.dataset.name,
        "plugins": _names(settings.pop("plugins", None) or {}, plugins),
        "settings": settings,
        "budgets": sorted(job.budgets),
        "start": job.start,
        "source": job.source.folder if job.source else None,
    }


def _scoring(job: Evaluation | Measurement) -> Record:
    return {"run": job.training.folder, "test": _episodes(job.test), "options": job.options} | {
        "test_crop": job.test_crop
    }


def _episodes(file: EpisodeFile) -> Record:
    return vars(file) | {
        "dataset": file.dataset.name,
        "protocol": _protocol(file.protocol),
        "unseen_in": file.unseen_in.name if file.unseen_in else None,
    }


def _protocol(protocol: Protocol) -> Record:
    return {"name": protocol.name, **_used(protocol)}


def _protocol_from(record: Record) -> Protocol:
    return PROTOCOLS[record["name"]](**{key: record[key] for key in record if key != "name"})


def _used(settings: Recipe | Protocol) -> Record:
    return {key: value for key, value in asdict(settings).items() if value is not None}


def _names(texts: dict[str, str], plugins: Plugins) -> dict[str, str]:
    """Return the names of some plug-ins by kind, given their texts."""
    return {
        kind: name for kind in texts for name, text in plugins[kind].items() if text == texts[kind]
    }

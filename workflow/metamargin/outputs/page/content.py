"""What the page says. The template decides how it looks, and escapes all text."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import jinja2

from metamargin.outputs import registry
from metamargin.outputs.page import pictures
from metamargin.planning import Settings
from metamargin.planning.outdated import was_edited
from metamargin.planning.study import Study
from metamargin.report.declaration import Report
from metamargin.report.headings import loss_titles
from metamargin.report.results import Result, grouped, results_of
from metamargin.report.tables import html
from metamargin.report.tables.table import Entry, Table, Text
from metamargin.storage.files import write_text
from metamargin.wording import duration

#: The keys with a default that only training reads.
OF_TRAINING = (
    *("train_episodes", "pretrain_epochs", "pretrain_batch_size", "learning_rate", "rhos"),
    *("augment", "freeze_backbone", "validate_every"),
)


def write_page(study: Study, path: Path) -> None:
    """Write a finished study's page, with the tables and pictures of its other reports."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["table"] = html.render
    environment.filters["picture"] = lambda name: pictures.figure(Path(study.folder, name))
    write_text(path, environment.get_template("page.html.j2").render(_content(study)))


def _content(study: Study) -> dict[str, Any]:
    results, files = results_of(study.cells), registry.files(study, only_shown=True)
    reports = dict.fromkeys(registry.shown(study).values())
    # A run that several heads score is listed once, under its own method if that is in the study.
    heads_first = sorted(results, key=lambda result: not result.evaluation.head)
    runs = [*{result.evaluation.model: result for result in heads_first}.values()]
    run_tables = [_runs_table(study, runs)] if study.trains else []
    datasets = grouped(results, lambda result: result.cell.dataset)
    return {
        "study": study,
        "first_tables": _tables(study, (x for x in reports if not x.after_figures)),
        "last_tables": _tables(study, (x for x in reports if x.after_figures)),
        "figures": [name for name in files if Path(name).match("figures/*.png")],
        "pictures": [
            (f"{report.heading} in {study.datasets[cells[0].dataset].title}", name)
            for name, (report, cells) in registry.planned(study).items()
            if report.heading and not report.tables
        ],
        "datasets": [_dataset(study, name, own) for name, own in datasets.items()],
        "runs": len(runs),
        "improving": sum(map(_is_still_improving, runs)),
        "outdated": sum(map(_is_outdated, runs)),
        "run_tables": [*run_tables, _provenance_table(study, results)],
        "settings": _settings(study, results),
    }


def _settings(study: Study, results: Sequence[Result]) -> Settings:
    """Return the study's keys that play a part, with the image sizes that its runs really have."""
    protocol, idle = study.cells[0].row.protocol, {*(() if study.trains else OF_TRAINING)}
    if protocol.by_image:
        idle |= {*protocol.ignores, "validation_episodes", "test_episodes"}
    sizes = sorted({result.record["training"]["run"]["image_size"] for result in results})
    settings = study.config | {"image_size": ", ".join(map(str, sizes))}
    return {key: value for key, value in settings.items() if key not in idle}


def _tables(study: Study, reports: Iterable[Report]) -> dict[str, list[Table]]:
    """Return the reports' tables, by the heading that they go under."""
    found: dict[str, list[Table]] = {}
    for report in reports:
        for table in report.tables(study) if report.tables else ():
            found.setdefault(report.heading, []).append(table)
    return found


def _dataset(study: Study, name: str, results: Sequence[Result]) -> dict[str, Any]:
    # Chosen by validation, like everything else.
    best = max(results, key=lambda result: result.validation_accuracy)
    curves = pictures.learning_curves(results)
    title = study.datasets[name].title
    setting = ", ".join([*loss_titles(study, best.cell), best.evaluation.test.protocol.task_title])
    found = {"title": title, "best": best, "setting": setting, "curves": curves}
    return found | pictures.gallery(best)


def _is_still_improving(result: Result) -> bool:
    training = result.record["training"]
    validates = not result.evaluation.training.run.info.pretrains
    return validates and training["chosen_step"] == training["steps"] > 0


def _is_outdated(result: Result) -> bool:
    return was_edited(result.evaluation.training.run, result.record["training"]["provenance"])


def _runs_table(study: Study, runs: Sequence[Result]) -> Table:
    def row(result: Result) -> list[Entry]:
        cell, training, run = result.cell, result.record["training"], result.evaluation.training.run
        title, shot = cell.info.title, cell.shot
        if result.evaluation.head:  # which only scores the run
            title, shot = run.info.title, run.shot or shot
        flags = {"best is last": _is_still_improving(result), "older code": _is_outdated(result)}
        return [
            *(study.datasets[cell.dataset].title, title, study.loss_info(run.loss).title),
            "all" if run.info.pretrains else str(shot),
            f"{result.rho:g}" if result.rho else "",
            str(run.seed),
            duration(training["seconds"]),
            f"{training['chosen_step']:,}",
            training["precision"],
            "; ".join(flag for flag, holds in flags.items() if holds),
            Text(aside=result.evaluation.model, width=0.2),
        ]

    stubs = ["Dataset", "Method", "Loss", "Shots", "ρ", "Seed", "Time", "Chosen step"]
    stubs += ["Precision", "Notes", "Model"]
    return Table("runs", "The runs behind the accuracies.", stubs, [], [[*map(row, runs)]])


def _provenance_table(study: Study, results: Sequence[Result]) -> Table:
    rows = dict.fromkeys(
        (
            f"Training, with code {entry['code']}" if "code" in entry else "Evaluation",
            *(str(entry[key]) for key in ("device", "threads", "kernels")),
            ", ".join(f"{library} {version}" for library, version in entry["versions"].items()),
        )
        for result in results
        for entry in [*result.record["training"]["provenance"], result.record["provenance"]]
    )
    data = ", ".join(f"{dataset.title} is {dataset.key}" for dataset in study.datasets.values())
    stubs = ["Job", "Device", "Threads", "Kernels", "Versions"]
    return Table("provenance", "Provenance.", stubs, [], [[*rows]], [f"Data: {data}."])

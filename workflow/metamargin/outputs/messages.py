"""What the workflow says when it starts, ends and fails."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import yaml

from metamargin.outputs.partial import write_partial
from metamargin.outputs.registry import REPORTS, outputs
from metamargin.planning.planner import Planner
from metamargin.planning.study import Study
from metamargin.report.grid import Grid, grids
from metamargin.report.headings import loss_titles, task_title
from metamargin.report.results import grouped
from metamargin.report.tables import text as text_tables
from metamargin.report.tables.layouts import table_by_loss
from metamargin.report.tables.table import Entry, Group, Table, accuracy_entry
from metamargin.runtime import failures
from metamargin.storage.files import readable
from metamargin.wording import count

SHOWN_FAILURES = 5


def opening(planner: Planner, study: Study) -> str:
    """Say how many runs are left, what must be downloaded, and any advice."""
    left = [job for job in study.trainings.values() if not Path(job.path).exists()]
    gigabytes = planner.gigabytes_to_download(study)
    text = f"The study '{study.name}' has {count(len(study.trainings), 'run')}, {len(left)} to go"
    text += f", and needs a download of {gigabytes:.3g} GB." if gigabytes else "."
    return text + (_advice("opening", study) if left else "")


def closing(study: Study) -> str:
    """Give a finished study's accuracies, and say where its reports are."""
    folder = Path(study.folder).absolute()
    tables = (_accuracies(study, name, grid) for name, grid in grids(study.cells).items())
    lines = []
    with suppress(ModuleNotFoundError):  # some intervals need SciPy, which Snakemake may lack
        lines += [f"{text_tables.render(table)}\n" for table in tables]
    if (folder / "report.html").exists():
        lines.append(f"The report: {folder / 'report.html'}")
    lines.append(f"The results of '{study.name}' are in {folder}:")
    abouts = {"".join(x.path.partition("/")[:2]): x.about for x in REPORTS if x.about}
    abouts["bare/"] = "each table and figure without caption or notes"
    for name in sorted(abouts, key=lambda name: ("/" in name, name)):
        lines += [f"    {name:<16}{abouts[name]}"] if (folder / name).exists() else []
    return readable("\n".join(lines)) + _advice("closing", study)


def _accuracies(study: Study, dataset: str, grid: Grid) -> Table:
    """Return a table with a row for each method and shot, so that it stays narrow."""
    by_seed = study.interval == "seeds"

    def entries(method: str, shot: int, loss: str) -> list[Entry]:
        return [accuracy_entry(grid.entry(method, shot, loss, by_seed=by_seed))]

    spread = "standard deviation over seeds" if by_seed else "95% interval"
    caption = f"{study.datasets[dataset].title}, {task_title(study)}: test accuracy (%) ± {spread}"
    notes = grid.notes(brief=True)
    table = table_by_loss(study, grid, [""], entries, name=dataset, caption=caption, notes=notes)
    if loss_titles(study, grid.cells[0]):
        return table
    return replace(table, groups=[Group("Accuracy", [""])])


def after_failure(planner: Planner, study: Study) -> str:
    """Name each failure, and write the partial tables: no report depends on a failed job."""
    paths = [*(job.path for job in planner.jobs(study)), *outputs(study)]
    texts = [reason for path in paths if (reason := failures.reason(Path(path)))]
    # Each ends with its log's path, so one cause that stopped several jobs is given with the first.
    causes = [same[0] for same in grouped(texts, lambda text: text.rpartition("\n")[0]).values()]
    if not causes and failures.is_disk_full(Path()):
        causes = [failures.FULL_DISK]
    lines = [f"The study '{study.name}' is not complete.", *causes[:SHOWN_FAILURES]]
    if len(causes) > SHOWN_FAILURES:
        lines.append(f"There are {count(len(causes) - SHOWN_FAILURES, 'more failure')}.")
    if any(Path(job.path).exists() for job in study.evaluations) or any(
        failures.reason(Path(job.path)) for job in study.trainings.values()
    ):
        with suppress(OSError):  # the disk may be full
            lines.append(write_partial(study))
    return "\n".join(
        [*lines, "Nothing that was finished is lost. The same command goes on from here."]
    )


def _advice(when: str, study: Study) -> str:
    advice = yaml.safe_load(Path(__file__).with_name("advice.yaml").read_bytes())[when]
    return f"\n{advice[study.name]}" if study.name in advice else ""

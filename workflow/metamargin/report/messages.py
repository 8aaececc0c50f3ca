"""What the workflow says when it starts, ends and fails."""

import textwrap
from collections.abc import Iterator
from pathlib import Path

import yaml

from metamargin.planning.planner import Planner
from metamargin.planning.study import Study
from metamargin.report.grid import grids
from metamargin.report.notes import data_notes
from metamargin.report.partial import write_partial
from metamargin.report.registry import REPORTS, outputs
from metamargin.report.results import Estimate, grouped
from metamargin.storage.files import failure_note, readable
from metamargin.wording import columns, count

SHOWN_FAILURES = 5


def opening(planner: Planner, study: Study) -> str:
    """Say how many runs are left, what must be downloaded, and any advice."""
    left = [each for each in study.trainings.values() if not Path(each.path).exists()]
    gigabytes = planner.gigabytes_to_download(study)
    text = f"The study '{study.name}' has {count(len(study.trainings), 'run')}, {len(left)} to go"
    text += f", and needs a download of {gigabytes:.3g} GB." if gigabytes else "."
    return text + (_advice("opening", study) if left else "")


def closing(study: Study) -> str:
    """Give a finished study's accuracies, and say where its reports are."""
    folder = Path(study.folder).absolute()
    lines = [*(f"{each}\n" for each in _accuracy_tables(study))]
    if (folder / "report.html").exists():
        lines.append(f"The report: {folder / 'report.html'}")
    lines.append(f"The results of '{study.name}' are in {folder}:")
    abouts = {"".join(each.path.partition("/")[:2]): each.about for each in REPORTS if each.about}
    abouts["bare/"] = "each table and figure without caption or notes"
    for name in sorted(abouts, key=lambda name: ("/" in name, name)):
        lines += [f"    {name:<16}{abouts[name]}"] if (folder / name).exists() else []
    return readable("\n".join(lines)) + _advice("closing", study)


def _accuracy_tables(study: Study) -> Iterator[str]:
    """A row is a method at a shot, so that the table stays narrow."""
    by_seed = study.settings.get("interval") == "seeds"
    for name, grid in grids(study.cells).items():
        rows = [["Method", "Shots", *grid.loss_titles.values()]]
        for method, shot in dict.fromkeys((cell.method, cell.shot) for cell in grid.cells):
            entries = (grid.entry(method, shot, loss, by_seed=by_seed) for loss in grid.losses)
            texts = (
                f"{x.accuracy:.2f} ± {x.ci95:.2f}" if isinstance(x, Estimate) else "–"
                for x in entries
            )
            rows.append([grid.methods[method].title, str(shot), *texts])
        spread = "standard deviation over seeds" if by_seed else "95% interval"
        title = f"{study.datasets[name].title}, {study.settings['way']}-way: "
        title += f"test accuracy (%) ± {spread}"
        notes = (textwrap.fill(each, 79) for each in data_notes(grid.results))
        yield "\n".join([title, columns(rows), *notes])


def after_failure(planner: Planner, study: Study) -> str:
    """Name each failure, and write the partial tables: no report depends on a failed job."""
    notes = [failure_note(Path(job.path)) for job in planner.jobs(study)]
    notes += [failure_note(Path(path)) for path in outputs(study)]
    texts = [each.read_text("utf-8").strip() for each in notes if each.exists()]
    # Each ends with its log's path, so one cause that stopped several jobs is given with the first.
    causes = [same[0] for same in grouped(texts, lambda text: text.rpartition("\n")[0]).values()]
    lines = [f"The study '{study.name}' is not complete.", *causes[:SHOWN_FAILURES]]
    if len(causes) > SHOWN_FAILURES:
        lines.append(f"There are {count(len(causes) - SHOWN_FAILURES, 'more failure')}.")
    if any(Path(each.path).exists() for each in study.evaluations) or any(
        failure_note(Path(each.path)).exists() for each in study.trainings.values()
    ):
        lines.append(write_partial(study))
    return "\n".join(
        [*lines, "Nothing that was finished is lost. The same command goes on from here."]
    )


def _advice(when: str, study: Study) -> str:
    advice = yaml.safe_load(Path(__file__).with_name("advice.yaml").read_bytes())[when]
    return f"\n{advice[study.name]}" if study.name in advice else ""

"""What the workflow says when it starts, ends and fails."""

from pathlib import Path

from metamargin.planning.planner import Planner
from metamargin.planning.study import Study
from metamargin.report.outputs import write_partial
from metamargin.run import blur_warning
from metamargin.storage.files import failure_note, read_record
from metamargin.wording import count

SHOWN_FAILURES = 5


def opening(planner: Planner, study: Study) -> str:
    left = [each for each in study.trainings.values() if not Path(each.path).exists()]
    gigabytes = planner.gigabytes_to_download(study)
    text = f"The study '{study.name}' has {count(len(study.trainings), 'run')}, {len(left)} to go"
    text += f", and needs a download of {gigabytes:.3g} GB." if gigabytes else "."
    for dataset in study.datasets.values():
        # A dataset that is still to be prepared gets this warning from each run, as it starts.
        runs = [each.run for each in left if each.dataset == dataset and max(each.budgets)]
        if runs and Path(dataset.split).exists():
            warning = blur_warning(runs, read_record(Path(dataset.split), "split")["facts"][0])
            text += f"\n{warning}" if warning else ""
    if study.name == "paper" and left:
        text += "\n`metamargin plan` says how long that takes here. The study 'demo' takes minutes:"
        text += "\n    snakemake --cores all demo"
    return text


def closing(study: Study) -> str:
    folder = Path(study.folder).absolute()
    lines = [f"The results of '{study.name}' are in {folder}:"]
    for name, meaning in (
        ("report.html", "all of it on one page"),
        ("summary.csv", "a row per run"),
        ("tables.tex", "every table, for pdflatex"),
        ("tables/", "each table, to \\input"),
        ("figures/", "each figure, as PDF, PNG and CSV"),
        ("alignments/", "the regions that a model matches"),
    ):
        lines += [f"    {name:<13}{meaning}"] if (folder / name).exists() else []
    if study.name == "demo":
        lines += [
            "To run the paper (`metamargin plan` says what it takes on this machine):",
            "    snakemake --cores all              # after `source .venv/bin/activate`",
            "    snakemake --cores all --use-conda  # or with only Snakemake and conda",
        ]
    return "\n".join(lines)


def after_failure(planner: Planner, study: Study) -> str:
    """Writes the partial tables too, since Snakemake runs nothing that depends on a failed job."""
    notes = [failure_note(Path(job.path)) for job in planner.jobs(study)]
    causes = list(dict.fromkeys(each.read_text("utf-8").strip() for each in notes if each.exists()))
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

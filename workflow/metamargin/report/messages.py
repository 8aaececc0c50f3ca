"""What the workflow says when it starts, ends and fails."""

from pathlib import Path

import yaml

from metamargin.planning.planner import Planner
from metamargin.planning.study import Study
from metamargin.report.partial import write_partial
from metamargin.report.registry import REPORTS
from metamargin.run import blur_warning
from metamargin.storage.files import failure_note, read_record
from metamargin.wording import count

SHOWN_FAILURES = 5


def opening(planner: Planner, study: Study) -> str:
    """Say how many runs are left, what must be downloaded, and any advice."""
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
    return text + (_advice("opening", study) if left else "")


def closing(study: Study) -> str:
    """Say where a finished study's reports are."""
    folder = Path(study.folder).absolute()
    lines = [f"The results of '{study.name}' are in {folder}:"]
    abouts = {"".join(each.path.partition("/")[:2]): each.about for each in REPORTS if each.about}
    for name in sorted(abouts, key=lambda name: ("/" in name, name)):
        lines += [f"    {name:<13}{abouts[name]}"] if (folder / name).exists() else []
    return "\n".join(lines) + _advice("closing", study)


def after_failure(planner: Planner, study: Study) -> str:
    """Name each failure, and write the partial tables: no report depends on a failed job."""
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


def _advice(when: str, study: Study) -> str:
    advice = yaml.safe_load(Path(__file__).with_name("advice.yaml").read_bytes())[when]
    return f"\n{advice[study.name]}" if study.name in advice else ""

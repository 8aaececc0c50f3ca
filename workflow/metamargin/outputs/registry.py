"""The one list of reports. Planning, the rules, clean-up, export and the page all read it."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from metamargin.outputs import page
from metamargin.outputs.tables import accuracy, claims, comparisons, document, further_tests, gains
from metamargin.papers import paper_packages
from metamargin.planning.cells import Cell
from metamargin.planning.study import Study
from metamargin.report import candidates, classes, shots, summary
from metamargin.report.declaration import Report, by_products
from metamargin.theory import reports as bounds

#: Each has a list `REPORTS`. They are shown in this order, and may include earlier ones.
MODULES = [
    *(summary, accuracy, comparisons, *paper_packages(), further_tests, gains),
    *(shots, candidates, classes, claims, bounds, document, page),
]
REPORTS: list[Report] = [report for module in MODULES for report in module.REPORTS]


def planned(study: Study) -> dict[str, tuple[Report, Sequence[Cell]]]:
    """Return a study's reports, each with its cells, by their paths from the study's folder."""
    found: dict[str, tuple[Report, Sequence[Cell]]] = {}
    for report in REPORTS:
        cells = report.cells(study)
        family = cells if isinstance(cells, Mapping) else {"": cells}
        found |= {report.path.format(key): (report, own) for key, own in family.items() if own}
    return found


def shown(study: Study) -> dict[str, Report]:
    """Return those of a study's reports that the page and tables.tex have."""
    return {name: report for name, (report, _) in planned(study).items() if report.shown(study)}


def files(study: Study, *, only_shown: bool = False) -> list[str]:
    """Return every file that a study's reports make, from the study's folder."""
    return [
        path.as_posix()
        for name, (report, _) in planned(study).items()
        if not only_shown or report.shown(study)
        for path in (Path(name), *map(Path(name).with_suffix, report.companions))
    ]


def outputs(study: Study) -> list[str]:
    """Return the files that the study's target asks for."""
    return [f"{study.folder}/{name}" for name in ("study.json", *files(study))]


def inputs(study: Study, name: str) -> list[str]:
    """Return the records, and the other reports, that the report `name` is made from."""
    report, cells = planned(study)[name]
    evaluations = [job for cell in cells for job in cell.candidates]
    measurements = map(study.measurement_of, evaluations if report.needs_measurements else ())
    records = dict.fromkeys(job.path for job in (*evaluations, *measurements) if job)
    included = files(study, only_shown=True) if report.includes else []
    others = [file for file in included if file != name and re.fullmatch(report.includes, file)]
    return [*records, *(f"{study.folder}/{file}" for file in others)]


def image_inputs(study: Study, name: str) -> list[str]:
    """Return the splits and episodes whose images the report `name` shows."""
    report, cells = planned(study)[name]
    tests = (cell.candidates[0].test for cell in cells if report.needs_images)
    return sorted({path for test in tests for path in (test.dataset.split, test.path)})


def remove_reports(folder: Path) -> None:
    """Delete every report that any study may have left in a folder. A user's own files stay."""
    for path in [*folder.glob("*.*"), *folder.glob("*/*.*")]:
        for report in REPORTS:
            main = (
                path.with_suffix(Path(report.path).suffix)
                if path.suffix in report.companions
                else path
            )
            if re.fullmatch(report.pattern, main.relative_to(folder).as_posix()):
                for file in (path, *by_products(path)):
                    file.unlink(missing_ok=True)

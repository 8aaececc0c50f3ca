"""The one list of reports. Planning, the rules, clean-up, export and the page all read it."""

import re
from collections.abc import Mapping, Sequence
from importlib import import_module
from pathlib import Path

from metamargin.planning.cells import Cell
from metamargin.planning.study import Study
from metamargin.report.declaration import Report, by_products
from metamargin.report.paper import paper_packages

#: Each has a list `REPORTS`. They are shown in this order, and may include earlier ones.
MODULES = [
    "metamargin.report.summary",
    "metamargin.report.tables.accuracy",
    "metamargin.report.tables.comparisons",
    *(package.__name__ for package in paper_packages()),
    "metamargin.report.tables.further_tests",
    "metamargin.report.tables.gains",
    "metamargin.report.candidates",
    "metamargin.report.classes",
    "metamargin.report.tables.claims",
    "metamargin.theory.reports",
    "metamargin.report.tables.document",
    "metamargin.report.page",
]
REPORTS: list[Report] = [report for name in MODULES for report in import_module(name).REPORTS]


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
    evaluations = [each for cell in cells for each in cell.candidates]
    measurements = map(study.measurement_of, evaluations if report.needs_measurements else ())
    records = dict.fromkeys(job.path for job in (*evaluations, *measurements) if job)
    included = files(study, only_shown=True) if report.includes else []
    others = [each for each in included if each != name and re.fullmatch(report.includes, each)]
    return [*records, *(f"{study.folder}/{each}" for each in others)]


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
                for each in (path, *by_products(path)):
                    each.unlink(missing_ok=True)

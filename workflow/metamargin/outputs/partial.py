"""The tables of a study that has not ended."""

from pathlib import Path

from metamargin.outputs import registry
from metamargin.outputs.tables.document import PARTIAL
from metamargin.planning.study import Study
from metamargin.report.results import results_of


def write_partial(study: Study) -> str:
    """Write the tables of what is done so far, and return a sentence that says where.

    After a failure this runs in Snakemake's own environment, which may have no SciPy. The tables
    that need it are then left out.
    """
    folder, left_out = Path(study.folder, PARTIAL), ""
    registry.remove_reports(folder)
    for name, (report, _) in registry.planned(study).items():
        try:
            if report.is_table:
                report.write(study, folder / name)
        except ModuleNotFoundError as error:
            left_out = f"\nThe statistical tests are left out: this Python has no {error.name}."
    done = len(results_of(study.cells))
    return f"{done} of {len(study.cells)} results are in: {folder / 'tables.tex'}{left_out}"

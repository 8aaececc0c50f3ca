"""Commands that look at a study from outside the workflow."""

import os
from argparse import ArgumentParser, Namespace, _SubParsersAction
from pathlib import Path
from typing import TYPE_CHECKING

from metamargin.errors import UserError

if TYPE_CHECKING:
    from metamargin.study.plan import Study


def add_commands(commands: "_SubParsersAction[ArgumentParser]") -> None:
    shared = ArgumentParser(add_help=False)
    shared.add_argument("study", metavar="STUDY")
    shared.add_argument(
        "--configfile",
        action="extend",
        nargs="+",
        type=Path,
        default=[],
        metavar="FILE",
        help="as given to snakemake; without it, the study is taken as it was last started",
    )
    shared.add_argument(
        "-d", "--directory", type=Path, default=Path(), metavar="DIR", help="as given to snakemake"
    )
    summary = "table what a study has finished so far, under results/STUDY/partial/"
    parser = commands.add_parser("tables", parents=[shared], help=summary, description=summary)
    parser.set_defaults(command=_tables)


def _tables(options: Namespace) -> None:
    from metamargin.report.tables import write_partial

    print(write_partial(_enter(options)))


def _enter(options: Namespace) -> "Study":
    """Go to the working directory, and find the study there."""
    from metamargin.study.plan import Study
    from metamargin.study.planner import Planner

    files, launched_in = [file.absolute() for file in options.configfile], Path.cwd()
    if not options.directory.is_dir():
        raise UserError(f"--directory: there is no folder {options.directory}.")
    os.chdir(options.directory)
    started = Path("results", options.study, "study.json")
    if started.exists() and not files:
        return Study.read(started)
    return Planner({}, files, launched_in).study(options.study)

"""Commands that look at a study from outside the workflow."""

import os
from argparse import ArgumentParser, Namespace, _SubParsersAction
from pathlib import Path
from typing import TYPE_CHECKING

from metamargin.cli.launcher import own_config, run
from metamargin.errors import UserError
from metamargin.runtime import machine

if TYPE_CHECKING:
    from metamargin.planning.planner import Planner
    from metamargin.planning.study import Study


def add_commands(commands: "_SubParsersAction[ArgumentParser]") -> None:
    """Add the commands that take a study, and `rebuild`, to the parser."""
    shared = ArgumentParser(add_help=False)
    shared.add_argument("study", metavar="STUDY", nargs="?", help="goes before --configfile")
    shared.add_argument(
        "--configfile",
        action="extend",
        nargs="+",
        type=Path,
        metavar="FILE",
        help="as given to snakemake",
    )
    shared.add_argument(
        "-d", "--directory", type=Path, default=Path(), metavar="DIR", help="as given to snakemake"
    )
    for command, summary in (
        (_doctor, "say whether this machine can run a study, and what to change if not"),
        (_plan, "say what time, memory and disk a study still needs on this machine"),
        (_status, "say which runs are done, running, failed and left"),
        (_tables, "table what a study has finished so far, under results/STUDY/partial/"),
        (_retrain, "train a study's runs anew, as after an edit to the code"),
        (_export, "copy a finished study's results to a small folder, without images or models"),
    ):
        name = command.__name__.lstrip("_")
        parser = commands.add_parser(name, parents=[shared], help=summary, description=summary)
        parser.set_defaults(command=command)
    commands.choices["plan"].add_argument(
        "--cores", type=int, default=machine.cores(), metavar="N", help="by default, all"
    )
    commands.choices["doctor"].add_argument(
        "--offline", action="store_true", help="do not try the study's downloads"
    )
    retrain = commands.choices["retrain"]
    retrain.add_argument(
        "--method", action="append", default=[], metavar="NAME", help="only its runs"
    )
    retrain.add_argument("-n", "--dry-run", action="store_true", help="only list the runs")
    retrain.add_argument("-c", "--cores", metavar="N", help="as given to snakemake")
    retrain.add_argument("--profile", metavar="DIR", help="as given to snakemake")
    commands.choices["export"].add_argument("--to", type=Path, required=True, metavar="FOLDER")
    summary = "write exported studies' tables and figures again, with no data and no training"
    parser = commands.add_parser("rebuild", help=summary, description=summary)
    parser.add_argument("folders", type=Path, nargs="+", metavar="FOLDER", help="from `export`")
    parser.set_defaults(command=_rebuild)


def _doctor(options: Namespace) -> int:
    planner = _enter(options)
    study = planner.study(options.study or planner.config["study"])

    from metamargin.cli.doctor import doctor

    return doctor(planner, study, offline=options.offline)


def _plan(options: Namespace) -> None:
    if options.cores < 1:
        raise UserError(f"--cores must be at least 1, not {options.cores}.")
    planner = _enter(options)
    study = planner.study(options.study or planner.config["study"])

    from metamargin.cli.plan import price

    print(price(planner, study, options.cores))


def _status(options: Namespace) -> None:
    from metamargin.cli.status import status

    print(status(_as_started(options)))


def _tables(options: Namespace) -> None:
    from metamargin.outputs.partial import write_partial

    print(write_partial(_as_started(options)))


def _retrain(options: Namespace) -> None:
    from metamargin.cli.retrain import Retraining

    if not options.study:
        raise UserError("Name the study to train anew: metamargin retrain STUDY.")
    launched_in = Path.cwd()
    retraining = Retraining.of(_enter(options).study(options.study), options.method)
    if options.dry_run:
        print(retraining.describe())
        return
    print(retraining.carry_out(), flush=True)
    os.chdir(launched_in)
    given = {key: getattr(options, key) for key in ("directory", "cores", "profile")}
    flags = [f"--{key}={value}" for key, value in given.items() if value]
    files = ["--configfile", *map(str, options.configfile)] if options.configfile else []
    run([options.study, *flags, *files])


def _export(options: Namespace) -> None:
    from metamargin.outputs.export import export

    folder = options.to.absolute()
    export(_as_started(options), folder)
    print(f"Exported to {folder}")


def _rebuild(options: Namespace) -> None:
    from metamargin.outputs.export import rebuild

    for folder in options.folders:
        rebuild(folder)
        print(f"Rebuilt {folder}")


def _enter(options: Namespace) -> "Planner":
    """Go to the working directory, with the config read."""
    from metamargin.planning.planner import Planner

    files = [file.absolute() for file in options.configfile or own_config()]
    launched_in = Path.cwd()
    if not options.directory.is_dir():
        raise UserError(f"--directory: there is no folder {options.directory}.")
    os.chdir(options.directory)
    return Planner({}, files, launched_in)


def _as_started(options: Namespace) -> "Study":
    """With no --configfile, a study is taken as it was last started, wherever its config was.

    With no name either, and the config's own never started, the latest is meant.
    """
    from metamargin.planning import study_file

    planner = _enter(options)
    name = options.study or planner.config["study"]
    started = {path.parent.name: path for path in Path("results").glob("*/study.json")}
    if not options.configfile and name in started:
        return study_file.read(started[name])
    if not (options.configfile or options.study) and started:
        return study_file.read(max(started.values(), key=os.path.getmtime))
    return planner.study(name)

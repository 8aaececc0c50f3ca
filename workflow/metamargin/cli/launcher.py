"""`metamargin init` and `metamargin run`: the workflow in any folder, with no checkout."""

import codecs
import os
import re
import sys
from argparse import ArgumentParser, Namespace, _SubParsersAction
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from metamargin.cli.jobs import collect_garbage_seldom
from metamargin.errors import UserError
from metamargin.runtime.project import PACKAGE, ROOT
from metamargin.storage.files import write_text

CONFIG = Path("config.yaml")
SLURM_PROFILE = Path("profiles/slurm/config.yaml")
#: With any of these, the user has said how much to run at once, or has left it to a profile.
PARALLELISM = ("-c", "-j", "--cores", "--jobs", "--profile", "--executor")
#: With any other flag, such as -n or --printshellcmds, Snakemake's own output is what is wanted.
WITH_VIEW = {
    *(*PARALLELISM, "--configfile", "--configfiles", "--config", "-C", "--directory", "-d", "--"),
    *("--use-conda", "--sdm", "--resources", "--retries", "--keep-going", "-k", "--forceall", "-F"),
}


def add_commands(commands: "_SubParsersAction[ArgumentParser]") -> None:
    """Add `init` and `run` to the parser."""
    summary = f"write a commented {CONFIG} and a SLURM profile into this folder"
    commands.add_parser("init", help=summary, description=summary).set_defaults(command=_init)
    # For the help alone: `main` hands the arguments on unread.
    parser = commands.add_parser(
        "run",
        help="run the workflow in this folder; takes Snakemake's arguments",
        description="Run studies in this folder, or go on with them.",
        epilog="Every other flag goes to Snakemake: see `snakemake --help`.",
    )
    parser.add_argument("study", nargs="*", help="by default, the one that the config names")
    parser.add_argument("--configfile", metavar="FILE", help=f"by default, this folder's {CONFIG}")
    parser.add_argument("--cores", metavar="N", help="by default, all")
    parser.add_argument("--profile", metavar="FOLDER", help="profiles/slurm runs on a cluster")
    parser.add_argument("-n", action="store_true", help="list the jobs, and run none")


def own_config() -> list[Path]:
    """This folder's config, unless it is the checkout's, which is always read."""
    return [CONFIG.absolute()] if CONFIG.is_file() and Path.cwd().resolve() != ROOT else []


def run(arguments: Sequence[str]) -> NoReturn:
    """Become Snakemake, so that signals reach it. Our flags go last: some take many values."""
    collect_garbage_seldom()
    arguments = _targets_first(arguments)
    flags = ["--snakefile", str(ROOT / "Snakefile")]
    if not any(argument.startswith(PARALLELISM) for argument in arguments):
        flags += ["--cores", "all"]
    if not any(argument.startswith("--configfile") for argument in arguments):
        own = [word for path in own_config() for word in ("--configfile", str(path))]
        flags += _targets_first(own)
    end = arguments.index("--") if "--" in arguments else len(arguments)
    words = [*map(_as_utf8, [*arguments[:end], *flags, *arguments[end:]])]
    given = (word.partition("=")[0] for word in arguments if word.startswith("-"))
    if all(re.sub(r"^(-[cj])(\d+|all)$", r"\1", flag) in WITH_VIEW for flag in given):
        from metamargin.cli.view import run_with_view

        sys.exit(run_with_view(words))
    os.execv(sys.executable, [sys.executable, "-m", "snakemake", *words])


def _targets_first(arguments: Sequence[str]) -> list[str]:
    """Snakemake would take a study's name after `--configfile FILE` for another file."""
    from metamargin.planning.config import read_file

    targets, rest, files = [], [], -1
    for word in arguments:
        is_file = Path(word).is_file() or word.lower().endswith((".yaml", ".yml", ".json"))
        if word.startswith("-"):
            files = 0 if word in ("--configfile", "--configfiles") else -1
        elif files > 0 and not is_file:
            targets.append(word)
            continue
        elif files >= 0:
            files += 1
            read_file(Path(word))  # for our own message, if Snakemake could not read it
        rest.append(word)
    return targets + rest


def _as_utf8(word: str) -> str:
    """Snakemake reads a config file in no other encoding, so it gets a copy."""
    from metamargin.planning.config import text_of

    if not (word.lower().endswith((".yaml", ".yml")) and Path(word).is_file()):
        return word
    content = Path(word).read_bytes()
    text = text_of(Path(word))
    if content.removeprefix(codecs.BOM_UTF8) == text.encode():
        return word
    # Beside the original, where its relative paths hold.
    copy = Path(word).with_name(f".utf8.{Path(word).name}")
    write_text(copy, text)
    return str(copy)


def _init(options: Namespace) -> None:
    if CONFIG.exists():
        raise UserError(f"{CONFIG.absolute()} exists already. Edit it, or move it away first.")
    write_text(CONFIG, (PACKAGE / "cli" / "starter.yaml").read_text("utf-8"))
    if not SLURM_PROFILE.exists():
        write_text(SLURM_PROFILE, (ROOT / SLURM_PROFILE).read_text("utf-8"))
    print(f"Wrote {CONFIG} and {SLURM_PROFILE}. Edit the first, then: metamargin run")

"""`metamargin init` and `metamargin run`: the workflow in any folder, with no checkout."""

import codecs
import os
import sys
from argparse import ArgumentParser, Namespace, _SubParsersAction
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from metamargin.errors import UserError
from metamargin.runtime.project import PACKAGE, ROOT
from metamargin.storage.files import decode_text, write_text

CONFIG = Path("config.yaml")
SLURM_PROFILE = Path("profiles/slurm/config.yaml")
#: With any of these, the user has said how much to run at once, or has left it to a profile.
PARALLELISM = ("-c", "-j", "--cores", "--jobs", "--profile", "--executor")


def add_commands(commands: "_SubParsersAction[ArgumentParser]") -> None:
    """Add `init` and `run` to the parser."""
    summary = f"write a commented {CONFIG} and a SLURM profile into this folder"
    commands.add_parser("init", help=summary, description=summary).set_defaults(command=_init)
    # Listed for the help alone: `main` hands its arguments on unread.
    commands.add_parser("run", help="run the workflow in this folder; takes Snakemake's arguments")


def own_config() -> list[Path]:
    """This folder's config, unless it is the checkout's, which is always read."""
    return [CONFIG.absolute()] if CONFIG.is_file() and Path.cwd().resolve() != ROOT else []


def run(arguments: Sequence[str]) -> NoReturn:
    """Become Snakemake, so that signals reach it. Our flags go last: some take many values."""
    flags = ["--snakefile", str(ROOT / "Snakefile")]
    if not any(argument.startswith(PARALLELISM) for argument in arguments):
        flags += ["--cores", "all"]
    if not any(argument.startswith("--configfile") for argument in arguments):
        flags += [word for path in own_config() for word in ("--configfile", str(path))]
    end = arguments.index("--") if "--" in arguments else len(arguments)
    words = map(_as_utf8, [*arguments[:end], *flags, *arguments[end:]])
    os.execv(sys.executable, [sys.executable, "-m", "snakemake", *words])


def _as_utf8(word: str) -> str:
    """Snakemake reads a config file in no other encoding, so it gets a copy."""
    if not (word.lower().endswith((".yaml", ".yml")) and Path(word).is_file()):
        return word
    content = Path(word).read_bytes()
    text = decode_text(content)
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

"""The `metamargin` command. Each subcommand imports what it needs only when it runs."""

import argparse
import os
import sys
from collections.abc import Sequence

from metamargin import __version__
from metamargin.cli import assess, bound, evaluate, fit, inspect, jobs, launcher, predict, studies
from metamargin.errors import UserError
from metamargin.runtime import machine


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status. A user's mistake shows no traceback."""
    arguments = sys.argv[1:] if arguments is None else list(arguments)
    machine.avoid_unwritable_home()
    try:
        if arguments[:1] == ["run"] and not {"-h", "--help"} & set(arguments):
            launcher.run(arguments[1:])
        options = make_parser().parse_args(arguments)
        return options.command(options) or 0
    except BrokenPipeError:  # as after `| head`. Python would complain again when it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (UserError, OSError) as error:
        print(f"metamargin: {error}", file=sys.stderr)
        return 1


def make_parser() -> argparse.ArgumentParser:
    """Build the parser of every command."""
    parser = argparse.ArgumentParser(
        prog="metamargin", description="Few-shot image classification with margin losses."
    )
    parser.add_argument("--version", action="version", version=f"metamargin {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in (launcher, studies, inspect, predict, fit, assess, evaluate, bound, jobs):
        module.add_commands(commands)
    return parser

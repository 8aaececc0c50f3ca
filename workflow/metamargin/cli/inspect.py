"""The command that looks at images before any config names them."""

import io
import sys
from argparse import ArgumentParser, Namespace, _SubParsersAction
from pathlib import Path

from metamargin.datasets import BENCHMARKS, LAYOUTS
from metamargin.errors import UserError
from metamargin.runtime import machine

#: The entries of each list that are shown without --all.
SHOWN = 20


def add_commands(commands: "_SubParsersAction[ArgumentParser]") -> None:
    """Add the command `inspect`."""
    summary = "show the classes, sizes and faults of a set of images, and draw a contact sheet"
    parser = commands.add_parser("inspect", help=summary, description=summary)
    parser.add_argument(
        "sources", nargs="+", type=Path, metavar="SOURCE", help="a folder, archive or CSV file"
    )
    parser.add_argument(
        "--layout",
        choices=[
            name for name in LAYOUTS if name not in BENCHMARKS or not BENCHMARKS[name].edition
        ],
        help="as in the config; by default a copy of a built-in dataset is recognised",
    )
    parser.add_argument(
        "--query", type=int, default=15, metavar="N", help="queries per class (default: 15)"
    )
    parser.add_argument(
        "--sheet",
        type=Path,
        default=Path("contact-sheet.png"),
        metavar="PNG",
        help="where the contact sheet goes (default: %(default)s)",
    )
    parser.add_argument("--all", action="store_true", help=f"do not cut lists at {SHOWN} entries")
    parser.set_defaults(command=_inspect)


def _inspect(options: Namespace) -> None:
    from metamargin.data.contact_sheet import write_contact_sheet
    from metamargin.data.inspection import describe, inspect
    from metamargin.data.sources.source import recognise

    if options.query < 1:
        raise UserError(f"--query: must be at least 1, not {options.query}.")
    if options.sheet.suffix.lower() != ".png":
        raise UserError(f"--sheet: give a file name that ends in .png, not {options.sheet}.")
    layout = LAYOUTS.get(options.layout) or recognise(options.sources, LAYOUTS.values())
    found = inspect(options.sources, layout, threads=min(8, machine.cores()))
    if isinstance(sys.stdout, io.TextIOWrapper):  # not every console can show every name
        sys.stdout.reconfigure(errors="backslashreplace")
    print(*describe(found, options.query, None if options.all else SHOWN), sep="\n")
    if found.layout != (options.layout or "folders"):
        print(
            f"\nYour own dataset has `layout: folders` unless you set `layout: {found.layout}`."
            "\n`--layout folders` shows how these images are then read and split."
        )
    write_contact_sheet(found, options.sheet)
    print(f"\nContact sheet: {options.sheet}")

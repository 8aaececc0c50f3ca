"""The command that looks at images before any config names them."""

import io
import sys
from argparse import ArgumentParser, Namespace, _SubParsersAction
from pathlib import Path

from metamargin.data.layout import FOLDERS
from metamargin.datasets import BENCHMARKS, LAYOUTS
from metamargin.errors import UserError
from metamargin.runtime import machine
from metamargin.storage.files import readable

#: The entries of each list that are shown without --all.
SHOWN = 20


def add_commands(commands: "_SubParsersAction[ArgumentParser]") -> None:
    """Add the command `inspect`."""
    summary = "show the classes, sizes and faults of a set of images, and draw a contact sheet"
    parser = commands.add_parser("inspect", help=summary, description=summary)
    parser.add_argument(
        "sources", nargs="+", type=Path, metavar="SOURCE", help="a folder, archive or label file"
    )
    parser.add_argument(
        "--layout",
        choices=[
            name for name in LAYOUTS if name not in BENCHMARKS or not BENCHMARKS[name].edition
        ],
        help="as in the config; by default a copy of a built-in dataset is recognised",
    )
    parser.add_argument(
        "--class-depth", type=int, metavar="N", help="as in the config: folders down to a class"
    )
    parser.add_argument(
        "--columns",
        action="append",
        default=[],
        metavar="image=NAME,label=NAME",
        help="as in the config: the columns of a CSV or Parquet file",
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
    reading, name = _reading(options), options.layout
    name = name or (FOLDERS.name if reading else recognise(options.sources, LAYOUTS.values()).name)
    found = inspect(
        options.sources, LAYOUTS[name].read_with(reading), threads=min(8, machine.cores())
    )
    if isinstance(sys.stdout, io.TextIOWrapper):  # not every console can show every name
        sys.stdout.reconfigure(errors="backslashreplace")
    print(readable("\n".join(describe(found, options.query, None if options.all else SHOWN))))
    if found.layout != (options.layout or "folders"):
        print(
            f"\nIn a config, call the dataset `{found.layout}`, or set `layout: {found.layout}`."
            "\n`--layout folders` shows how these images are read and split otherwise."
        )
    write_contact_sheet(found, options.sheet)
    print(f"\nContact sheet: {options.sheet}")


def _reading(options: Namespace) -> dict[str, object]:
    if options.class_depth is not None and options.class_depth < 1:
        raise UserError(f"--class-depth: must be at least 1, not {options.class_depth}.")
    pairs = [pair.partition("=") for given in options.columns for pair in given.split(",")]
    for key, _, name in pairs:
        if key.strip() not in ("image", "label", "split") or not name:
            raise UserError(f"--columns: write image=NAME, label=NAME or split=NAME, not '{key}'.")
    columns = {key.strip(): name for key, _, name in pairs}
    return {k: x for k, x in (("class_depth", options.class_depth), ("columns", columns)) if x}

"""The files that a plug-in depends on, as a last line of its text.

So they count wherever its text does: in a run's name, in a model file, and in the user's trust.
"""

import json
from pathlib import Path

from metamargin.storage.files import SCRATCH

MARK = "\n# metamargin depends_on: "
#: Planning's copies of the files that are not Python, each named by its SHA-256.
COPIES = SCRATCH / "plugin-files"

#: By a file's path from the plug-in's folder: the "text" of a module, or the "sha256" of any other.
Files = dict[str, dict[str, str]]


def with_files(source: str, files: Files) -> str:
    """Return a plug-in's text with its files, or as it is if it has none."""
    return f"{source}{MARK}{json.dumps(files, sort_keys=True)}" if files else source


def files_of(source: str) -> Files:
    """Return the files that `with_files` added, but for any that would lie outside its folder."""
    _, found, line = source.rpartition(MARK)
    files: Files = json.loads(line) if found else {}
    return {name: files[name] for name in files if not {"..", "/"} & {*Path(name).parts}}

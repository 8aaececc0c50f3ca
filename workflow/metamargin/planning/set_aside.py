"""Moving a run's results out of the way, so that it is trained anew. No model is lost by it."""

import shutil
from itertools import count
from pathlib import Path

from metamargin.run import RUNS, START, checkpoint_files

#: No dataset's folder starts with a dot.
REPLACED = Path(RUNS, ".replaced")


def set_aside(folder: Path) -> None:
    """Move all but a run's logs and lock under `REPLACED`.

    An earlier copy is overwritten only if this one has all of its models, and has trained as far.
    """
    target = REPLACED / folder.relative_to(RUNS)
    steps = [max(checkpoint_files(copy), default=0) for copy in (target, folder)]
    if _models(target) - _models(folder) or steps[0] > steps[1]:
        names = (target.with_name(f"{target.name}.{number}") for number in count(1))
        target.rename(next(name for name in names if not name.exists()))
    shutil.rmtree(target, ignore_errors=True)
    target.mkdir(parents=True)
    # `START` goes last, so that a move that is cut short is still seen to be due.
    for path in sorted(folder.iterdir(), key=lambda path: path.name == START):
        if not path.name.endswith((".log", ".lock")):
            path.rename(target / path.name)


def _models(folder: Path) -> set[str]:
    return {path.name for path in folder.glob("model-*.safetensors")}

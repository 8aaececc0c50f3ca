"""The job that trains a run. Repeating it costs nothing, whatever made Snakemake repeat it."""

import logging
import signal
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from metamargin.data.episodes import Episodes
from metamargin.data.splits import Split
from metamargin.errors import Diverged, UserError
from metamargin.run import CURVE, CURVE_COLUMNS, Run, model_file
from metamargin.storage.files import remove_leftovers, write_csv, write_record
from metamargin.storage.integrity import record_in, sha256_of
from metamargin.storage.locks import locked

if TYPE_CHECKING:
    import torch

log = logging.getLogger(__name__)


def train(
    run: Run,
    budgets: Sequence[int],
    *,
    split: Path,
    validation: Path | None,
    output: Path,
    device: "str | torch.device",
    checkpoint_seconds: float,
    threads: int = 1,
    gpu_mb: int = 0,
    rivals: Sequence[Path] = (),
    start: Path | None = None,
) -> None:
    """Train a run. Models and checkpoints go beside `output`, which is only a receipt for them.

    Given a setting as `device`, it takes over the process: its threads, signals and a GPU's slot.
    Given a `torch.device`, it leaves the caller's process as it is.

    `rivals` are the models of the other candidates. While one of them may still be chosen, a run
    that diverges only loses to it, and does not fail. `start` holds the weights of `init_from`.
    """
    folder = output.parent
    folder.mkdir(parents=True, exist_ok=True)
    with locked(folder / ".lock", "training this run"):
        remove_leftovers(folder, "checkpoint-*", "model-*", CURVE)
        if missing := _untrained(folder, budgets):
            # Imported late, because torch takes seconds that a finished run has no use for.
            from metamargin.kernels import flush_subnormals
            from metamargin.runtime import devices
            from metamargin.training.loop import Trainer
            from metamargin.training.qualification.verdicts import qualified

            _check_start(run, start)
            data = Split.open(split)
            owns_process = isinstance(device, str)
            if isinstance(device, str):
                flush_subnormals()
                device = devices.start(device, threads, gpu_mb)
            episodes = Episodes.load(validation) if validation else None
            trainer = Trainer(run, folder, data, episodes, device, checkpoint_seconds, start)
            if max(missing):
                trainer.use(qualified(trainer.sampler, trainer.progress.precision))
            if owns_process:
                trainer.watched = True
                for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
                    signal.signal(number, lambda *_: trainer.stop.set())
            try:
                trainer.train_to(missing)
            except Diverged as error:
                if all((record_in(rival, "model") or {}).get("diverged") for rival in rivals):
                    raise
                log.warning("%s This candidate will not be chosen.", error)
                trainer.abandon(_untrained(folder, budgets))
        _restore_curve(folder)
    models = [model_file(folder, budget).name for budget in budgets]
    write_record(output, "training", {"run": vars(run), "models": models})


def _untrained(folder: Path, budgets: Sequence[int]) -> list[int]:
    return [budget for budget in sorted(budgets) if not model_file(folder, budget).exists()]


def _check_start(run: Run, start: Path | None) -> None:
    """Refuse a file other than the one in the run's name, as when a job waited in a queue."""
    planned = (run.init_from or {}).get("sha256")
    if planned and not (start and start.is_file() and sha256_of(start) == planned):
        raise UserError(f"{start} has changed since the study started. Start the study again.")


def _restore_curve(folder: Path) -> None:
    """Write a lost learning curve again, from the longest that a model holds."""
    records = (record_in(path, "model") for path in folder.glob("model-*.safetensors"))
    curves = [record["curve"] for record in records if record and record["curve"]]
    if curves and not (folder / CURVE).exists():
        write_csv(folder / CURVE, CURVE_COLUMNS, max(curves, key=len))

"""The job that trains a run. Repeating it costs nothing, whatever made Snakemake repeat it."""

import logging
import signal
from collections.abc import Sequence
from pathlib import Path

from metamargin.data.episodes import Episodes
from metamargin.data.splits import Split
from metamargin.run import Run, blur_warning, model_file
from metamargin.storage.files import remove_leftovers, write_record
from metamargin.storage.locks import locked

log = logging.getLogger(__name__)


def train(
    run: Run,
    budgets: Sequence[int],
    *,
    split: Path,
    validation: Path | None,
    output: Path,
    device: str,
    threads: int,
    gpu_mb: int,
    checkpoint_seconds: float,
) -> None:
    """Models and checkpoints go beside `output`, which is only a receipt for them."""
    folder = output.parent
    folder.mkdir(parents=True, exist_ok=True)
    with locked(folder / ".lock", "training this run"):
        remove_leftovers(folder, "checkpoint-*", "model-*", "curve.csv")
        if missing := [each for each in sorted(budgets) if not model_file(folder, each).exists()]:
            # Imported late, because torch takes seconds that a finished run has no use for.
            from metamargin.runtime import devices
            from metamargin.training.loop import Trainer

            data = Split.open(split)
            if max(missing) and (warning := blur_warning([run], data.facts[0])):
                log.warning(warning)
            trainer = Trainer(
                run,
                folder,
                data,
                Episodes.load(validation) if validation else None,
                devices.start(device, threads, gpu_mb),
                checkpoint_seconds,
            )
            for number in (signal.SIGTERM, signal.SIGINT):
                signal.signal(number, lambda *_: trainer.stop.set())
            trainer.train_to(missing)
    models = [model_file(folder, budget).name for budget in budgets]
    write_record(output, "training", {"run": vars(run), "models": models})

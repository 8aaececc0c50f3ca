"""The training loop of every method, on every device."""

import logging
import math
import time
from dataclasses import asdict
from pathlib import Path
from statistics import fmean
from threading import Event

import torch
from torch import Tensor

from metamargin.data.episodes import Episodes
from metamargin.data.seen import seen_names
from metamargin.data.splits import Split
from metamargin.errors import Diverged, Interrupted
from metamargin.evaluation.scoring import Scorer
from metamargin.fingerprint import training_fingerprint
from metamargin.methods.base import Method
from metamargin.models import building, saved
from metamargin.models.weights import load_into
from metamargin.run import CURVE, CURVE_COLUMNS, Run, checkpoint_files, model_file, progress_file
from metamargin.runtime import devices
from metamargin.storage.files import write_csv
from metamargin.training import checkpoints
from metamargin.training.board import Board
from metamargin.training.checkpoints import Checkpoint, Progress
from metamargin.training.choices import Choice
from metamargin.training.meter import Meter
from metamargin.training.samplers import BLOCK, sampler_of
from metamargin.training.update import Update
from metamargin.wording import count

log = logging.getLogger(__name__)


class Trainer:
    """Trains one run, from its latest checkpoint if it has one.

    `start` is the weights file of a run that has `init_from`.
    Setting `stop` makes it save and raise `Interrupted` after the current step.
    """

    def __init__(
        self,
        run: Run,
        folder: Path,
        split: Split,
        validation: Episodes | None,
        device: torch.device,
        checkpoint_seconds: float = math.inf,
        start: Path | None = None,
    ) -> None:
        run, split = building.with_native_size(run), split.trainable
        self.run, self.folder, self.checkpoint_seconds = run, folder, checkpoint_seconds
        self.stop, self.start = Event(), start
        #: Whether it tells the live view and TensorBoard of its progress.
        self.watched, self.board = False, Board(folder / "tensorboard")
        self.store, self.classes = split.subsets["validation"].store, seen_names(split)
        self.sampler = sampler_of(run, split.subsets["train"], device)
        self.validator = validation and Scorer(split, validation, self.sampler.transform, device)
        begun_in = checkpoints.precision_in(folder)
        self.progress = Progress(begun_in or devices.choose_precision(run.precision, device))
        self.method = self._initial().to(device)
        self.update = Update(self.method, self.sampler)
        self.best: dict[str, Tensor] = {}
        self.provenance = {"code": training_fingerprint(run), **devices.describe(device)}
        self._unread: list[Tensor] = []

    def use(self, choice: Choice) -> None:
        """Train and validate by a fast choice that has been qualified. Call it before training."""
        self.update = Update(self.method, self.sampler, choice)
        with choice.route():
            self.provenance |= devices.describe(self.sampler.device)

    def train_to(self, budgets: list[int]) -> None:
        """Train through `budgets`, in rising order, and write a model file at each."""
        ends = [budget * self.sampler.steps_per_unit for budget in budgets]
        meter = Meter(ends[-1], progress_file(self.folder) if self.watched else None)
        for budget, end in zip(budgets, ends, strict=True):
            self._resume(end)
            self._advance(end, meter)
            self._save(finished=end == ends[-1])
            self._export(budget)

    def abandon(self, budgets: list[int]) -> None:
        """After divergence, give each budget the best weights from before it, or else the first."""
        if not self.best:
            self.best, self.progress.best_step = self._initial().state_dict(), 0
        self.progress.recent = []
        self._record_provenance()
        for budget in budgets:
            self._export(budget, diverged=True)

    def _initial(self) -> Method:
        method = building.initial(self.run, self.sampler.outputs, self.progress.precision)
        if self.start:
            left = load_into(method, self.start)
            log.info("starting from %s%s", self.start, ", with a new head" if left else "")
        return method

    def _advance(self, end: int, meter: Meter) -> None:
        progress = self.progress
        clock = time.monotonic()
        next_save = clock + self.checkpoint_seconds
        while progress.step < end:
            self._unread.append(self.update.take(progress.step))
            progress.step += 1
            if progress.step % self.sampler.period == 0:
                self._extend_curve()
            elif len(self._unread) >= BLOCK:
                self._read_losses()
            meter.show(progress)

            before, clock = clock, time.monotonic()
            progress.seconds += clock - before
            if self.stop.is_set():
                self._save()
                raise Interrupted(f"stopped at step {progress.step}, and saved a checkpoint")
            if clock >= next_save:
                wait = checkpoints.interval(self.checkpoint_seconds, self._save())
                next_save = time.monotonic() + wait

    def _read_losses(self) -> None:
        """Wait for the steps that the device has queued, and draw the next ones meanwhile."""
        self.sampler.draw_ahead(self.progress.step)
        measures = torch.stack(self._unread).tolist() if self._unread else []
        self._unread.clear()
        for step, (loss, _) in enumerate(measures, self.progress.step - len(measures) + 1):
            if not math.isfinite(loss):
                raise Diverged(
                    f"The loss became {loss} at step {step}. Lower `learning_rate`"
                    + (", or raise ρ." if self.run.rho else ".")
                )
        self.progress.recent += measures

    def _extend_curve(self) -> None:
        """Add a point to the learning curve, and keep the weights if they validate best so far."""
        self._read_losses()
        progress = self.progress
        accuracy = self._validate()
        if self._is_best(accuracy):
            progress.best_step, progress.best_accuracy = progress.step, accuracy
            self.best = {name: tensor.clone() for name, tensor in self.method.state_dict().items()}
        means = map(fmean, zip(*progress.recent, strict=True))
        point = (progress.step, *means, accuracy, round(progress.seconds, 1))
        progress.curve.append(dict(zip(CURVE_COLUMNS, point, strict=True)))
        progress.recent = []
        if not checkpoint_files(self.folder, progress.step + 1):  # a longer run's curve stays
            write_csv(self.folder / CURVE, CURVE_COLUMNS, progress.curve)
            if self.watched:
                self.board.show(progress.curve)

    def _validate(self) -> float | None:
        with self.update.choice.route():
            return float(self.validator.accuracies(self.method).mean()) if self.validator else None

    def _is_best(self, accuracy: float | None) -> bool:
        best = self.progress.best_accuracy
        return accuracy is not None and (best is None or accuracy > best)

    def _export(self, budget: int, *, diverged: bool = False) -> None:
        """Write the best weights so far or, if the run asks so or does not validate, the last."""
        progress = self.progress
        weights, step = self.best, progress.best_step
        last = not weights or (self.run.checkpoint == "last" and not diverged)
        # A budget that ends between two validations gets one more. The run keeps no trace of
        # it, or going on from here would differ from never having stopped.
        if last or (progress.recent and self._is_best(self._validate())):
            weights, step = self.method.state_dict(), progress.step
        record = {
            "run": asdict(self.run),
            "budget": budget,
            "outputs": self.sampler.outputs,
            "classes": self.classes,
            "store_side": self.store.images.shape[1],
            **({"levels": self.store.levels} if self.store.levels else {}),
            "steps": progress.step,
            "chosen_step": step,
            **{key: getattr(progress, key) for key in ("precision", "seconds", "provenance")},
            "curve": progress.curve,
            **({"diverged": True} if diverged else {}),
        }
        saved.save(model_file(self.folder, budget), weights, record)
        chosen = self.validator and step and self.run.checkpoint != "last"
        best = f"; best validation accuracy at step {step:,}" if chosen else ""
        log.info("finished %s%s", count(progress.step, "step"), best)

    def _save(self, *, finished: bool = False) -> int:
        self._read_losses()  # never save weights that have diverged
        self._record_provenance()
        groups = {
            "weights": self.method.state_dict(),
            "best": self.best,
            "optimiser": self.update.state(),
        }
        return checkpoints.save(self.folder, Checkpoint(self.progress, groups), finished=finished)

    def _record_provenance(self) -> None:
        """Add what has run. A graph counts only once it is captured, since that can fail."""
        graph = self.update.graph
        entry = self.provenance | ({"cuda_graph": True} if graph and graph.captured else {})
        if entry not in self.progress.provenance:
            self.progress.provenance.append(entry)

    def _resume(self, end: int) -> None:
        checkpoint = checkpoints.latest(self.folder, self.progress.step + 1, end)
        if checkpoint:
            self.progress, self.best = checkpoint.progress, dict(checkpoint.groups["best"])
            self.method.precision = self.progress.precision
            self.method.load_state_dict(checkpoint.groups["weights"])
            self.update.restore(dict(checkpoint.groups["optimiser"]))
            log.info("resuming from step %d", self.progress.step)

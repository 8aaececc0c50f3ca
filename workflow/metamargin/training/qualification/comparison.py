"""Holding each fast choice to float64, and timing it. `trials.py` runs this as a process."""

import gc
import inspect
import json
import math
import resource
import signal
import sys
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from statistics import median

import torch
from torch import Tensor, nn

from metamargin import kernels
from metamargin.backbones import pretrained
from metamargin.models import building
from metamargin.run import Run
from metamargin.training import graphs
from metamargin.training.choices import PLAIN, Choice
from metamargin.training.qualification.cases import Case
from metamargin.training.qualification.trials import MARK, Outcome
from metamargin.training.samplers import BLOCK, sampler_of
from metamargin.training.stopwatch import noise
from metamargin.training.update import Update

#: The updates that are compared. They come after a graph's warm-up, if a graph is on trial.
UPDATES = 2
#: A choice's error may be this many times PyTorch's own.
FACTOR = 4
#: Errors that always pass, as PyTorch's own may be far smaller by luck. A maximum or a ReLU that
#: rounds the other way moves a gradient this much, and the last two are single numbers.
HARMLESS = {
    "running statistics": 1e-4,
    "scores": 1e-3,
    "gradients": 0.03,
    "losses": 0.05,
    "step sizes": 0.05,
}
#: An error that never passes. Zeros have an error of 1.
HOPELESS = 0.7
#: Of a larger tensor, about this many entries are compared.
ENTRIES = 2**16
#: A choice and plain PyTorch take this many turns each at being timed.
TURNS, TURN_SECONDS = 3, 0.2

#: For each key of HARMLESS, the values of each tensor.
Values = dict[str, dict[str, Tensor]]


class Trial:
    """A case's method under one choice, on noise."""

    def __init__(
        self, case: Case, device: torch.device, steps: int, choice: Choice, *, exact: bool = False
    ) -> None:
        """`exact` has it compute in float64."""
        run, self.steps, self.choice = case.run, steps, choice
        if run.batch_size:  # enough for full batches
            examples = math.ceil(steps * run.batch_size / case.outputs)
        else:
            examples = sum(run.training_shape[1:])
        subset = noise(case.outputs, examples, case.side).subsets["train"]
        self.sampler = sampler_of(run, subset, device)
        self.method = building.build(run, case.outputs, "strict" if exact else run.precision)
        self.method.to(device)
        if exact:
            self.method.double()
            self.sampler.double()
        for module in self.method.modules():
            if isinstance(module, nn.Dropout):  # whose masks depend on the type
                module.p = 0
        self.weights = {name: w for name, w in self.method.named_parameters() if w.requires_grad}
        self.update = Update(self.method, self.sampler, choice)

    def values(self) -> Values:
        """Take the updates, and return what they and a scoring in evaluation mode computed.

        Adam turns rounding errors into whole steps, so two right trainings soon part. Each update
        therefore starts from given weights, and only the size of its step is compared.
        """
        moments = {name: _moments(weight) for name, weight in self.weights.items()}
        found: Values = defaultdict(dict)
        for step in range(self.steps):
            self._set_weights(moments, step)
            before = torch.cat([*map(_sample, self.weights.values())])
            with _one_inner_step(self.method):
                loss, _ = self._take(step)
            if step < self.steps - UPDATES:
                continue
            after = torch.cat([*map(_sample, self.weights.values())])
            found["step sizes"][str(step)] = (after - before).norm()[None]
            found["losses"][str(step)] = _sample(loss)
            for name, weight in self.weights.items():
                if weight.grad is not None:
                    found["gradients"][f"{name} {step}"] = _sample(weight.grad)
        for name, buffer in self.method.named_buffers():
            if buffer.is_floating_point():
                found["running statistics"][name] = _sample(buffer)
        self._set_weights(moments, self.steps)
        with _one_inner_step(self.method):
            found["scores"]["all"] = _sample(self._scores())
        return found

    def warm_up(self) -> None:
        """Prepare to time whole updates, with all their inner steps."""
        self.update = Update(self.method, self.sampler, self.choice)
        for step in range(graphs.WARM_UP + 1 if self.choice.graph else 1):
            self._take(step)

    def seconds(self, steps: int) -> float:
        """Return the time of some updates."""
        batch, start = self.sampler.batch(0), time.perf_counter()
        measures = [self.update(batch) for _ in range(steps)]
        measures[-1].tolist()  # waits for the device
        return time.perf_counter() - start

    def _take(self, step: int) -> Tensor:
        measures = self.update.take(step)
        if self.update.graph and self.update.graph.failure:
            raise RuntimeError(self.update.graph.failure)
        return measures

    @torch.no_grad()
    def _set_weights(self, moments: dict[str, tuple[float, float]], seed: int) -> None:
        random = torch.Generator(self.sampler.device).manual_seed(seed)
        for name, weight in self.weights.items():
            drawn = torch.empty(weight.shape, device=weight.device)
            weight.copy_(drawn.normal_(*moments[name], generator=random))

    @torch.no_grad()
    def _scores(self) -> Tensor:
        """Validation takes the choice's route too, with other kernels."""
        with self.choice.route(), kernels.convolutions_in(self.method.precision):
            together = self.sampler.episodes_together(self.method)
            pixels, crops, _ = (tensor[:together] for tensor in self.sampler.batch(0))
            images = self.sampler.images(pixels, crops[..., :4])
            return self.sampler.scores(self.method.eval(), images)


@contextmanager
def _one_inner_step(method: nn.Module) -> Iterator[None]:
    """Set INNER_STEPS to 1 meanwhile, in the files of a method and its bases that have it.

    Every inner step runs the same kernels, and multiplies the rounding errors. After five, even
    PyTorch's float32 gradients can be 15% from float64's, which would hide a wrong kernel.
    """
    files = {inspect.getmodule(base) for base in type(method).__mro__}
    before = {file: vars(file)["INNER_STEPS"] for file in files if hasattr(file, "INNER_STEPS")}
    for file in before:
        vars(file)["INNER_STEPS"] = 1
    try:
        yield
    finally:
        for file, steps in before.items():
            vars(file)["INNER_STEPS"] = steps


def _moments(weight: Tensor) -> tuple[float, float]:
    """Return a mean and deviation like a new weight's. Scales of 1 and shifts of 0 hide faults."""
    values = _sample(weight)
    mean, deviation = float(values.mean()), float(values.std(correction=0))
    return mean, deviation or abs(mean) / 2 or 0.1


def _sample(tensor: Tensor) -> Tensor:
    """Return a tensor's entries in float64 on the CPU, or evenly spaced ones if it has many."""
    stride = tensor.numel() // ENTRIES | 1  # odd, so that it meets every channel
    return tensor.detach().flatten()[::stride].to("cpu", torch.float64, copy=True)


def error_of(found: dict[str, Tensor], exact: dict[str, Tensor]) -> float:
    """Return the largest relative error of a tensor, or NaN if one is missing or not finite.

    A tensor counts as at least a hundredth of all, since some gradients are zero but for rounding.
    """
    if found.keys() != exact.keys():
        return math.nan
    least = (torch.cat([*exact.values()]).norm() / 100).clamp(min=1e-30)
    errors = [(found[key] - exact[key]).norm() / exact[key].norm().maximum(least) for key in exact]
    return float(torch.stack(errors).max())


def disagreement(found: Values, plain: Values, exact: Values) -> str:
    """Return what a choice gets wrong, if anything."""
    for kind in [kind for kind in HARMLESS if kind in exact]:
        error, usual = (error_of(values[kind], exact[kind]) for values in (found, plain))
        if not error <= min(HOPELESS, max(HARMLESS[kind], FACTOR * usual)):
            errors = f"an error of {error:.0e} against float64, where PyTorch's is {usual:.0e}"
            return f"gave wrong {kind} ({errors})"
    return ""


def speed_up(trial: Trial, plain: Trial) -> float:
    """Return the ratio of two speeds. They take turns, as other jobs may share the card."""
    steps = min(BLOCK, math.ceil(TURN_SECONDS / plain.seconds(1)))
    return median(plain.seconds(steps) / trial.seconds(steps) for _ in range(TURNS))


def compare(case: Case, choices: Sequence[Choice], device: torch.device) -> Iterator[Outcome]:
    """Yield the outcome of plain PyTorch, and then of each choice, up to the first fault."""
    steps = UPDATES + (graphs.WARM_UP if any(choice.graph for choice in choices) else 0)
    choice = PLAIN
    try:
        with kernels.using(kernels.PYTORCH):
            exact = Trial(case, device, steps, PLAIN, exact=True).values()
        _free_memory()
        torch.backends.cudnn.benchmark = True  # as in a job
        plain = Trial(case, device, steps, PLAIN)
        usual = plain.values()
        plain.warm_up()
        yield Outcome(PLAIN, 1)
        for choice in choices:
            _free_memory()
            trial = Trial(case, device, steps, choice)
            if fault := disagreement(trial.values(), usual, exact):
                yield Outcome(choice, fault=fault)
                return
            trial.warm_up()
            yield Outcome(choice, speed_up(trial, plain))
            del trial
    except Exception as error:
        cause = f"{type(error).__name__}: {error}".splitlines()[0]
        lasting = choice != PLAIN and "out of memory" not in cause
        yield Outcome(choice, fault=f"failed ({cause})", lasting=lasting)


def _free_memory() -> None:
    gc.collect()
    torch.cuda.empty_cache()


def main() -> None:
    """Read a request from the standard input, and print each outcome as it comes."""
    request = json.load(sys.stdin)
    case = Case(**request["case"] | {"run": Run(**request["case"]["run"])})
    if case.run.pretrained:
        pretrained.restore_fetched(case.run.pretrained.name)
    device = torch.device(request["device"])
    if device.type == "cuda" and device.index is not None:
        torch.cuda.set_device(device)
    torch.set_num_threads(request["threads"])
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a crash leaves no dump among the results
    for outcome in compare(case, [Choice(*fields) for fields in request["choices"]], device):
        print(MARK + json.dumps(outcome), flush=True)
        # The system then ends a process that hangs, even within a kernel or after its job has gone.
        signal.alarm(request["seconds"])


if __name__ == "__main__":
    main()

"""Trying the fast choices in a separate process, so that a crash or a hang costs only a choice."""

import json
import os
import re
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any, NamedTuple, Self

import torch

from metamargin.errors import UserError
from metamargin.training.choices import PLAIN, Choice
from metamargin.training.qualification.cases import Case, favours_triton
from metamargin.wording import duration

#: A choice that takes longer has hung. Most of its time goes on compiling.
SECONDS = 300
#: The process ends itself when a choice hangs. This limit is for one that cannot.
PROCESS_SECONDS = 900
#: Starts each line by which the process reports, since a plug-in may print too.
MARK = "outcome: "
#: Sent by a user, a scheduler or a system short of memory, and so no fault of a choice.
OUTSIDE_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL)


class Outcome(NamedTuple):
    """How a choice did in its trial."""

    choice: Choice
    #: Its speed, as a multiple of plain PyTorch's.
    speed_up: float = 0
    #: If it went wrong, the end of the sentence "In its trial it …".
    fault: str = ""
    #: False where the fault says nothing of the choice, as when memory ran out.
    lasting: bool = True

    @classmethod
    def from_json(cls, fields: list[Any]) -> Self:
        """Return the outcome that JSON has turned into a list."""
        return cls(Choice(*fields[0]), *fields[1:])


def run(case: Case, choices: Sequence[Choice], device: torch.device) -> list[Outcome]:
    """Return the outcome of each choice, except those that include a faulty one.

    A process stops at its first fault, which may have spoilt it. A new one tries what is left.
    """
    outcomes: list[Outcome] = []
    while choices:
        for outcome in _in_a_process(case, choices, device):
            outcomes.append(outcome)
            if outcome.fault:
                choices = [choice for choice in choices if not choice.includes(outcome.choice)]
            else:
                choices = [choice for choice in choices if choice != outcome.choice]
    return [outcome for outcome in outcomes if outcome.choice != PLAIN or outcome.fault]


def best(outcomes: Sequence[Outcome]) -> Choice:
    """Return the fastest choice that agrees, which is plain PyTorch if none is faster."""
    speeds = {outcome.choice: outcome.speed_up for outcome in outcomes if not outcome.fault}
    favoured = [choice for choice in speeds if choice.triton and favours_triton()]
    speeds = {PLAIN: 1.0} | speeds
    return max(favoured or speeds, key=speeds.__getitem__)


def explain(outcomes: Sequence[Outcome]) -> Iterator[tuple[str, bool]]:
    """Yield a sentence on what is used and one on each thing that is not, and if it is a fault."""
    chosen = best(outcomes)
    for choice, speed_up, fault, _ in outcomes:
        speed = f"it runs at {speed_up:.2g} times the speed of plain PyTorch"
        if choice == PLAIN:
            yield f"Trying nothing faster than plain PyTorch: in its own trial it {fault}.", True
        elif fault:
            yield f"Not using {choice.title}: in its trial it {fault}.", True
        elif choice == chosen:
            yield f"Using {choice.title}: it agrees with float64, and {speed}.", False
        elif not chosen.includes(choice):
            yield f"Not using {choice.title}: {speed}.", False


def _in_a_process(case: Case, choices: Sequence[Choice], device: torch.device) -> list[Outcome]:
    """Return the outcomes of plain PyTorch and then of each choice, up to the first fault."""
    seconds = _seconds_allowed()
    request = {"case": asdict(case), "choices": choices, "device": str(device), "seconds": seconds}
    allowed = PROCESS_SECONDS + seconds * len(choices)
    try:
        process = subprocess.run(
            [sys.executable, "-P", "-m", f"{__package__}.comparison"],
            input=json.dumps(request | {"threads": torch.get_num_threads()}).encode(),
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            capture_output=True,
            timeout=allowed,
        )
        output, status = process.stdout, process.returncode
    except subprocess.TimeoutExpired as error:
        output, status, seconds = error.stdout or b"", -signal.SIGALRM, allowed
    lines = re.findall(f"{MARK}(.+)\n", output.decode(errors="replace"))
    outcomes = [Outcome.from_json(json.loads(line)) for line in lines]
    unfinished = [PLAIN, *choices][len(outcomes) :]
    if unfinished and not (outcomes and outcomes[-1].fault):
        outcomes.append(_died(unfinished[0], status, seconds))
    return outcomes


def _died(choice: Choice, status: int, seconds: int) -> Outcome:
    """Return the outcome of the choice that was on trial when its process ended."""
    cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
    if -status in OUTSIDE_SIGNALS:
        return Outcome(choice, fault=f"lost its process ({cause})", lasting=False)
    hung = f"hung, and was stopped after {duration(seconds)}"
    fault = hung if -status == signal.SIGALRM else f"crashed its process ({cause})"
    return Outcome(choice, fault=fault, lasting=choice != PLAIN)


def _seconds_allowed() -> int:
    text = os.environ.get("METAMARGIN_TRIAL_SECONDS", str(SECONDS))
    if not text.isdecimal() or int(text) < 1:
        raise UserError(f"METAMARGIN_TRIAL_SECONDS must be a whole number from 1, not '{text}'.")
    return int(text)

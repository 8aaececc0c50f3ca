"""The learning rate at each step. It keeps no state, so a checkpoint need not either."""

import math

from metamargin.run import Run


def learning_rate(run: Run, step: int, steps_per_unit: int) -> float:
    """Return the rate of a step. A run counts in units of its budget: updates, or epochs."""
    rate, units = run.learning_rate, step // steps_per_unit
    warmup = (run.warmup or 0) * steps_per_unit
    if run.halve_every:
        rate *= 0.5 ** (units // run.halve_every)
    if run.decay_at and run.decay_factor:
        rate *= run.decay_factor ** sum(units >= milestone for milestone in run.decay_at)
    if step < warmup:
        return rate * (step + 1) / warmup
    if run.horizon:
        done = (step - warmup) / (run.horizon * steps_per_unit - warmup)
        rate *= (1 + math.cos(math.pi * done)) / 2
    return rate

"""The random numbers that a network draws in training."""

import torch

from tests.small import small_run, trainer

BACKBONE = """
from torch import nn

def backbone():
    return nn.Sequential(nn.Conv2d(3, 4, 3, 4), nn.Dropout())
"""


def test_the_dropout_mask_is_a_function_of_the_seed_and_the_step(split, workdir):
    def masks(seed, steps):
        run = small_run(seed=seed, backbone="mine", plugins={"backbone": BACKBONE})
        update, found = trainer(run, workdir, split).update, []
        (dropout,) = (layer for layer in update.method.modules() if type(layer) is torch.nn.Dropout)
        dropout.register_forward_hook(lambda _, __, output: found.append((output == 0).tolist()))
        for step in steps:
            update.take(step)
        assert len(found) == len(steps)
        return found

    first, second, third = masks(0, [0, 1, 2])
    assert first != second != third != first
    assert masks(0, [2]) == [third]
    assert masks(1, [2]) != [third]

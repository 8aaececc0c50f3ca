"""MAML's PyTorch route against the textbook's, in float64, to the second derivative."""

import pytest
import torch

from metamargin.kernels import Patches, conv_block
from metamargin.models import building
from tests.kernels.test_blocks import arguments, assert_near, squared_error, textbook
from tests.small import SHAPE, small_run

EPISODES = 3


def derivatives(output, leaves):
    first = torch.autograd.grad(squared_error([output]), leaves, create_graph=True)
    return [output, *first, *torch.autograd.grad(squared_error(first), leaves)]


@pytest.mark.parametrize("episodes", [1, EPISODES])
@pytest.mark.parametrize("padding", [0, 1])
@pytest.mark.parametrize(("inputs", "pool"), [(3, True), (8, True), (8, False)])
def test_a_block_gives_each_episode_its_own_weights_and_statistics(inputs, pool, padding, episodes):
    """`arguments` draws scales of both signs, and zeroes two."""
    drawn = zip(*(arguments(inputs, 8) for _ in range(episodes)), strict=True)
    maps, *weights = (torch.stack(each).double() for each in drawn)
    leaves = [each.requires_grad_() for each in (weights if inputs == 3 else [maps, *weights])]
    options = {"running": None, "training": True, "padding": padding, "pool": pool}
    apart = [textbook(*each, **options) for each in zip(maps, *weights, strict=True)]
    joined = Patches(maps, padding) if inputs == 3 else maps.transpose(0, 1).flatten(1, 2)
    together = conv_block(joined, *(each.flatten(0, 1) for each in weights), **options)
    assert_near(derivatives(together, leaves), derivatives(torch.cat(apart, 1), leaves), 1e-9)


@pytest.mark.parametrize("first_order", [False, True])
def test_episodes_adapt_together_as_they_do_apart(first_order):
    run = small_run("maml", options={"first_order": first_order})
    model = building.build(run, SHAPE.way, "float32").double()
    for block in model.backbone:
        block.scale.detach().normal_()
    support, queries = torch.randn(2, EPISODES, 6, 3, 22, 22, dtype=torch.float64)
    labels = torch.tensor(SHAPE.support_labels).double()

    def outcome(together):
        model.episodes_together = lambda *_: together
        scores = model.score(support, labels, queries)
        return [scores, *torch.autograd.grad(squared_error([scores]), [*model.parameters()])]

    assert_near(outcome(EPISODES), outcome(1), 1e-9)

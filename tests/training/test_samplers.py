"""Batches that are drawn ahead, against the plain draw of one step."""

import numpy as np
import pytest
import torch

from metamargin.data import loader
from metamargin.training.samplers import BLOCK, sampler_of
from tests.small import CPU, SHAPE, small_run, trainer


def plain_batch(sampler, step):
    """Stored runs resume on these very batches."""
    run, subset = sampler.run, sampler.subset
    if run.batch_size:
        epoch, position = divmod(step, sampler.steps_per_unit)
        order = np.random.default_rng([run.seed, 0, epoch]).permutation(len(subset.rows))
        chosen = order[None, position * run.batch_size :][:, : run.batch_size]
        rows, labels = subset.rows[chosen], sampler.labels[chosen]
    else:
        random, count = np.random.default_rng([run.seed, 0, step]), run.info.episodes_per_update
        rows = SHAPE.flatten(np.stack([SHAPE.draw(subset, random) for _ in range(count)]))
        labels = np.stack([SHAPE.query_labels] * count)
    random = np.random.default_rng([run.seed, 1, step])
    crops = sampler.transform.for_training(subset.store.sizes[rows.ravel()], random)
    return subset.store.images[rows], crops.reshape(*rows.shape, -1), labels


@pytest.mark.parametrize("resident", [False, True])
@pytest.mark.parametrize(
    ("method", "augment"), [("proto_net", True), ("maml", False), ("baseline_pp", "padded_crop")]
)
def test_a_batch_depends_on_the_seed_and_step_alone(method, augment, resident, split, monkeypatch):
    monkeypatch.setattr(loader, "fits", lambda *_: resident)
    sampler = sampler_of(small_run(method, augment=augment, seed=3), split.subsets["train"], CPU)
    for step in [*range(BLOCK + 2), 7, 7, 1000, 999]:
        if step == 10:
            sampler.draw_ahead(step)
        expected = [*map(torch.from_numpy, plain_batch(sampler, step))]
        torch.testing.assert_close([*sampler.batch(step)], expected, atol=0, rtol=0)


def test_only_a_blocks_end_copies_to_the_device(split, tmp_path, monkeypatch):
    monkeypatch.setattr(loader, "fits", lambda *_: True)
    fitting, copies = trainer(small_run(validate_every=100), tmp_path, split), []
    fitting.validator = None
    fitting.update.take = lambda step: fitting.sampler.batch(step).labels[0, :2]
    copy = loader.to_device
    monkeypatch.setattr(
        loader, "to_device", lambda *given: copies.append(fitting.progress.step) or copy(*given)
    )
    fitting.train_to([2 * BLOCK])
    assert copies == [0] * 3 + [BLOCK] * 3 + [2 * BLOCK] * 3

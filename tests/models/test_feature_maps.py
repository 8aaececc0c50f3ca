"""The methods that compare feature maps, and a plug-in that asks for them."""

import pytest
import torch
import torch.nn.functional as F

import metamargin
from metamargin.errors import UserError
from metamargin.methods import dn4
from metamargin.runtime.project import ROOT
from tests.small import small_run, trainer

#: Classes of three, one and two examples, in no order.
CLASSES = torch.tensor([2, 0, 1, 0, 2, 0])


def uneven_episodes(method):
    support, queries = torch.randn(2, 2, len(CLASSES), *method.shape, dtype=torch.float64)
    return support, F.one_hot(CLASSES).double(), queries


def test_dn4_finds_each_class_its_own_neighbours_in_any_number_of_parts(monkeypatch):
    monkeypatch.setattr(dn4, "CPU_COSINES", 1)
    method = metamargin.build("dn4", image_size=16, options={"neighbours": 5})
    support, labels, queries = uneven_episodes(method)
    scores = method.score(support, labels, queries)
    support, queries = (F.normalize(maps.flatten(3).mT, dim=3) for maps in (support, queries))
    for number in range(3):
        cosines = queries @ support[:, number == CLASSES].flatten(1, 2).mT[:, None]
        torch.testing.assert_close(scores[..., number], cosines.topk(5).values.sum((2, 3)))


def test_dn4_refuses_more_neighbours_than_one_example_has_regions():
    with pytest.raises(UserError, match="16 regions"):
        metamargin.build("dn4", image_size=16, options={"neighbours": 17})


def test_frn_scores_each_of_uneven_classes_as_it_would_alone():
    method = metamargin.build("frn", image_size=32).double()
    support, labels, queries = uneven_episodes(method)
    scores = method.score(support, labels, queries)
    for number in range(3):
        own = number == CLASSES
        alone = method.score(support[:, own], labels[own, number, None], queries)
        torch.testing.assert_close(scores[..., number], alone[..., 0])


def test_the_example_gets_maps_and_learns(split, tmp_path):
    plugins = {"method": (ROOT / "examples/best_region.py").read_text()}
    fitting = trainer(small_run("best_region", plugins=plugins, augment=False), tmp_path, split)
    assert fitting.method.shape == (64, 2, 2)
    losses = torch.stack([fitting.update.take(step)[0] for step in range(15)])
    assert losses[-5:].mean() < 0.8 * losses[:5].mean()

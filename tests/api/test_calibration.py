"""What cross-validation says of a classifier, against what it then does on new images.

The features are synthetic, so there are as many new images as it takes to know the truth.
"""

from statistics import fmean

import pytest
import torch
from torch import nn

import metamargin
from metamargin.catalogue import METHODS
from metamargin.inference import assessment, calibration
from metamargin.inference.fitted import FittedClassifier
from metamargin.inference.network import Network
from metamargin.inference.opening import Opened
from tests.small import small_run

WIDTH, NEW_IMAGES = 64, 200


def network(name):
    method = metamargin.build(name, backbone=nn.Flatten(), image_size=16)
    return Network(Opened(method, METHODS[name], small_run(), 16, 5), "cpu")


def tasks(name, sizes, separation, count):
    """Yield classifiers of Gaussian classes, with new images and their classes in like shares."""
    model, names = network(name), {f"c{number}": size for number, size in enumerate(sizes)}
    targets = torch.arange(len(sizes)).repeat_interleave(torch.tensor(sizes))
    truth = targets.repeat(NEW_IMAGES // len(targets))
    for _ in range(count):
        means = 1 + separation * torch.randn(len(sizes), WIDTH)
        support, new = (means[rows] + torch.randn(len(rows), WIDTH) for rows in (targets, truth))
        yield FittedClassifier(model, names, support, None), new, truth


def assessed(fitted):
    wrong = assessment.mistakes(fitted.left_out_scores(), fitted.targets, fitted.classes)
    return assessment.summarise(wrong, fitted.sizes, fitted.classes, [""] * len(fitted.targets))


@pytest.mark.parametrize("sizes", [[2] * 6, [4] * 6, [2, 2, 4, 4, 9, 9]], ids=str)
def test_the_interval_covers_the_true_accuracy(sizes):
    covered, widths = [], []
    for fitted, new, truth in tasks("simple_shot", sizes, 0.45, 60):
        found = assessed(fitted)
        accuracy = 100 * (fitted.score(new).argmax(1) == truth).float().mean()
        covered.append(found.low <= accuracy <= found.high)
        widths.append(found.high - found.low)
    assert fmean(covered) >= 0.9 and fmean(widths) < 60


@pytest.mark.parametrize("name", ["proto_net", "simple_shot", "ridge"])
def test_one_class_split_in_two_is_assessed_at_chance(name):
    found = [assessed(fitted) for fitted, _, _ in tasks(name, [3, 3], 0, 100)]
    assert fmean(result.accuracy for result in found) == pytest.approx(50, abs=6)
    assert fmean(len(result.suspects) for result in found) < 0.3


def test_a_small_class_beside_large_ones_keeps_its_accuracy():
    estimates, truths = [], []
    for fitted, new, truth in tasks("proto_net", [3, 8, 8], 0.45, 100):
        estimates += (fitted.left_out_scores()[:3].argmax(1) == 0).tolist()
        truths += (fitted.score(new[truth == 0]).argmax(1) == 0).tolist()
    assert fmean(estimates) == pytest.approx(fmean(truths), abs=0.08)


def test_a_method_that_assumes_balance_is_assessed_fairly_on_unequal_classes():
    ((fitted, _, _),) = tasks("pt_map", [2, 2, 6], 3, 1)  # which lie far apart
    assert assessed(fitted).accuracy == 100


@pytest.mark.parametrize("sizes", [[2, 2], [2, 3, 7, 300], [10] * 150], ids=len)
def test_each_example_is_labelled_once_and_never_from_itself(sizes):
    labels = torch.eye(len(sizes)).repeat_interleave(torch.tensor(sizes), 0)
    folds = [*calibration.folds(torch.tensor(sizes))]
    assert (sum(labelled.int() for _, labelled in folds) == 1).all()
    for support, labelled in folds:
        assert not (support & labelled).any() and labels[support].sum(0).all()
    assert len(labels) < 1500 or len(folds) == calibration.FEWEST_FOLDS


@pytest.mark.parametrize("sizes", [[2] * 10, [2, 2, 5, 10]], ids=str)
def test_unknown_gives_up_a_tenth_of_the_known_images(sizes):
    kept = [
        calibration.Familiarity(fitted.features, fitted.labels).knows(new).float().mean()
        for fitted, new, _ in tasks("proto_net", sizes, 1, 100)
    ]
    assert 0.88 < fmean(kept) < 0.95


def test_the_temperature_recovers_the_true_scale():
    logits = 2 * torch.randn(4000, 4)
    labels = torch.multinomial(logits.softmax(1), 1)[:, 0]
    assert calibration.temperature(logits / 50, labels) == pytest.approx(50, rel=0.1)


def test_the_interval_reaches_the_ends_of_the_scale():
    for size in range(2, 30):
        sizes = torch.tensor([size, size])
        assert assessment.interval(1, sizes)[1] == 1 and assessment.interval(0, sizes)[0] == 0

"""The baselines against other libraries, and against their papers' plain formulas."""

import pytest
import torch
import torch.nn.functional as F
from sklearn.linear_model import LogisticRegression, Ridge
from torch import nn

from benchmarks import heads
from benchmarks.all_way import plain_search, texts_like
from benchmarks.heads import CLASSES, head
from metamargin import build
from metamargin.catalogue import METHODS
from metamargin.methods import tip_adapter
from metamargin.methods._text import TextHead
from metamargin.models.criterion import scores_and_loss
from tests.small import HEADS

LABELS = torch.eye(5)[CLASSES]
SUPPORT, QUERIES = heads.features(4, width=32)


def quick(name):
    method = head(name, **{key: 10 for key in ("steps", "epochs") if key in METHODS[name].options})
    method.texts = texts_like(SUPPORT[3, ::5])
    return method


@pytest.mark.parametrize("name", heads.LIKE_EASYFSL)
def test_easyfsls_settings_give_its_predictions(name):
    theirs = torch.stack([*heads.theirs(name, SUPPORT, QUERIES)])
    assert 0.3 < (theirs == torch.arange(5).repeat_interleave(15)).float().mean() < 0.97
    assert (heads.ours(name, SUPPORT, QUERIES) == theirs).float().mean() >= 0.99


@pytest.mark.parametrize(
    ("name", "theirs"),
    [("finetune", "Finetune"), ("tim", "TIM"), ("transductive_finetune", "TransductiveFinetuning")],
)
def test_fitted_prototypes_give_easyfsls_scores_after_moving_far(name, theirs):
    from easyfsl import methods

    support, queries = SUPPORT[:1].double(), QUERIES[:1].double()
    other = getattr(methods, theirs)(fine_tuning_steps=20, fine_tuning_lr=0.01)
    other.process_support_set(support[0], CLASSES)
    ours = head(name, **heads.LIKE_EASYFSL[name][1] | {"steps": 20, "learning_rate": 0.01})
    found = ours.score(support, LABELS.double(), queries)[0] / ours.temperature
    torch.testing.assert_close(found, other(queries[0]), atol=1e-5, rtol=0)


@pytest.mark.parametrize(
    ("c", "features", "width"), [(1, "unit", 32), (300, "raw", 32), (30, "raw", 4)]
)
def test_logistic_regression_is_scikit_learns(c, features, width):
    rows = [0, 5, 6, *range(10, 25)]  # classes of unequal size
    known, unknown = SUPPORT[..., :width], QUERIES[..., :width]
    found = head("logistic", c=c, features=features).score(known[:, rows], LABELS[rows], unknown)
    for scores, support, queries in zip(found, known.double(), unknown.double(), strict=True):
        fitted = LogisticRegression(C=c, class_weight="balanced", tol=1e-10, max_iter=9999).fit(
            support[rows], CLASSES[rows]
        )
        assert scores.softmax(1).numpy() == pytest.approx(fitted.predict_proba(queries), abs=1e-3)


@torch.no_grad()
def test_ridge_is_scikit_learns():
    found = head("ridge", penalty=0.3).score(SUPPORT, LABELS, QUERIES)[1] / 10
    expected = Ridge(0.3, fit_intercept=False).fit(SUPPORT[1], LABELS).predict(QUERIES[1])
    assert found.numpy() == pytest.approx(expected, abs=1e-4)


def test_bd_cspn_takes_each_classs_surest_queries_once_they_are_shifted():
    support, queries = SUPPORT[0], QUERIES[0] + SUPPORT[0].mean(0) - QUERIES[0].mean(0)
    means = support.view(5, 5, -1).mean(1)
    cosines = F.cosine_similarity(queries[:, None], means, dim=2)
    prototypes = []
    for label in range(5):
        own = cosines.argmax(1) == label
        surest = queries[own][cosines[own, label].argsort(descending=True)[:8]]
        members = torch.cat([support[label == CLASSES], surest])
        prototypes.append((10 * F.cosine_similarity(members, means[label])).softmax(0) @ members)
    expected = F.cosine_similarity(queries[:, None], torch.stack(prototypes), dim=2)
    # By default features are scaled to length 1, as these were, and not centred.
    torch.testing.assert_close(head("bd_cspn").score(3 * SUPPORT, LABELS, QUERIES)[0], expected)


def test_laplacian_shot_keeps_a_class_that_no_image_is_predicted_as():
    support = torch.tensor([[[1, 0.1], [0.1, 1], [1, 0], [1, 0], [0, 1], [0, 1]]])
    labels, queries = torch.eye(3).repeat_interleave(2, 0), support[:, 2:]
    method = head("laplacian_shot", features="raw", steps=0, score_shifted=False)
    distances = (queries[0] - support[0, :2].mean(0)).square().sum(1)
    torch.testing.assert_close(method.score(support, labels, queries)[0, :, 0], -distances)


def test_fine_tuning_fits_the_support():
    def loss(**options):
        scores = head("finetune", **options).score(SUPPORT, LABELS, SUPPORT)
        return F.cross_entropy(scores[0], CLASSES)

    assert loss() < 0.8 * loss(steps=0)


def test_pt_map_uses_negative_features():
    method = head("pt_map")
    mirrored = method.score(-SUPPORT, LABELS, -QUERIES)
    torch.testing.assert_close(mirrored, method.score(SUPPORT, LABELS, QUERIES), atol=0.05, rtol=0)


def test_pt_map_gives_every_class_an_equal_share_of_the_queries():
    shares = head("pt_map").score(SUPPORT, LABELS, QUERIES[:, :40]).exp().sum(1)
    torch.testing.assert_close(shares, torch.full((4, 5), 8.0), atol=0.1, rtol=0)


@pytest.mark.parametrize("name", HEADS)
@torch.no_grad()
def test_a_head_keeps_episodes_apart_and_declares_whether_queries_meet(name):
    method = quick(name)
    together = method.score(SUPPORT, LABELS, QUERIES)
    torch.testing.assert_close(
        method.score(SUPPORT[2:3], LABELS, QUERIES[2:3])[0], together[2], atol=1e-3, rtol=1e-4
    )
    order = torch.randperm(75)
    torch.testing.assert_close(
        method.score(SUPPORT, LABELS, QUERIES[:, order]), together[:, order], atol=1e-3, rtol=1e-4
    )
    fewer = method.score(SUPPORT, LABELS, QUERIES[:, :20])
    assert torch.allclose(fewer, together[:, :20], atol=1e-6) != METHODS[name].transductive
    assert method.score(SUPPORT[:, ::5], torch.eye(5), QUERIES[:, :1]).isfinite().all()


def test_feats_contrastive_term_has_its_main_temperature_by_default():
    backbone = nn.Sequential(nn.Flatten(), nn.Linear(768, 32))
    method = build("feat", backbone=backbone, image_size=16).eval()
    images, labels = torch.randn(10, 3, 16, 16), torch.tensor([1, 0, 1, 0, 0, 1])
    known = torch.eye(2)[[0, 0, 1, 1]]
    scores, loss = scores_and_loss(method, lambda: method(images, known), labels, known)
    features, every = method.embed(images), torch.cat([known.argmax(1), labels])
    centres = torch.cat([method.adapt(features[every == c][None]).mean(1) for c in range(2)])
    extra = F.cross_entropy(-torch.cdist(features, centres).square() / 64, every)
    torch.testing.assert_close(loss, F.cross_entropy(scores, labels) + 0.1 * extra)


@pytest.mark.parametrize("numbers", [tip_adapter.BATCH_NUMBERS, 1000])
@torch.no_grad()
def test_tip_adapters_search_is_the_plain_loops(numbers, monkeypatch):
    monkeypatch.setattr(tip_adapter, "BATCH_NUMBERS", numbers)
    method, rows = quick("tip_adapter"), [0, 5, 6, *range(10, 25)]
    method.texts = texts_like(SUPPORT[3, ::5].double() + 1)
    truth, grid = torch.arange(5).repeat_interleave(15), method.grid()
    grid["beta"] = grid["beta"][::29]
    episode = SUPPORT[:1, rows].double(), LABELS[rows].double(), QUERIES[:1].double(), truth
    expected = plain_search(grid, method.texts, *episode)
    assert torch.equal(method.right_answers(grid, *episode), expected)
    assert torch.equal(TextHead.right_answers(method, grid, *episode), expected)
    assert len(expected.unique()) > 5


@torch.no_grad()
def test_gda_learns_from_one_example_a_class():
    method = quick("gda")
    method.alpha = 100
    found = method.score(SUPPORT[:, ::5], torch.eye(5), QUERIES).argmax(2)
    assert (found == torch.cdist(QUERIES, SUPPORT[:, ::5]).argmin(2)).float().mean() > 0.98

"""The baselines against other libraries, and against their papers' plain formulas."""

import pytest
import torch
import torch.nn.functional as F
from sklearn.linear_model import LogisticRegression, Ridge
from torch import nn

from benchmarks import heads
from benchmarks.heads import CLASSES, head
from metamargin.backbones import resnet12
from metamargin.catalogue import METHODS
from metamargin.methods import _fitting
from metamargin.models.criterion import scores_and_loss
from tests.small import HEADS

LABELS = torch.eye(5)[CLASSES]
SUPPORT, QUERIES = heads.features(4, width=32)


def quick(name):
    return head(name, **{"steps": 10} if "steps" in METHODS[name].options else {})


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


@pytest.mark.parametrize(("c", "features"), [(1, "unit"), (300, "raw")])
def test_logistic_regression_is_scikit_learns(c, features):
    rows = [0, 5, 6, *range(10, 25)]  # classes of unequal size
    found = head("logistic", c=c, features=features).score(SUPPORT[:, rows], LABELS[rows], QUERIES)
    for scores, support, queries in zip(found, SUPPORT.double(), QUERIES.double(), strict=True):
        fitted = LogisticRegression(C=c, class_weight="balanced", tol=1e-10, max_iter=9999).fit(
            support[rows], CLASSES[rows]
        )
        assert scores.softmax(1).numpy() == pytest.approx(fitted.predict_proba(queries), abs=1e-3)


@torch.no_grad()
def test_ridge_is_scikit_learns():
    found = head("ridge", penalty=0.3).score(SUPPORT, LABELS, QUERIES)[1] / 10
    expected = Ridge(0.3, fit_intercept=False).fit(SUPPORT[1], LABELS).predict(QUERIES[1])
    assert found.numpy() == pytest.approx(expected, abs=1e-4)


def test_simple_shot_is_centred_on_the_training_mean_then_normalised():
    method, centre = head("simple_shot"), torch.rand(32) / 4
    method.centre = centre
    support, queries = (F.normalize(each[0] - centre, dim=1) for each in (SUPPORT, QUERIES))
    expected = -torch.cdist(queries, support.view(5, 5, -1).mean(1)).square() / 2
    torch.testing.assert_close(method.score(SUPPORT, LABELS, QUERIES)[0], expected)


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
    torch.testing.assert_close(
        head("bd_cspn", features="raw").score(SUPPORT, LABELS, QUERIES)[0], expected
    )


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


def test_baselines_head_is_a_linear_layer_that_torch_fits(monkeypatch):
    monkeypatch.setattr(_fitting, "PASSES", 5)
    weight, orders = _fitting.random_start(SUPPORT, LABELS)
    layer = nn.Linear(32, 5)
    layer.load_state_dict({"weight": weight, "bias": torch.zeros(5)})
    optimiser = torch.optim.SGD(layer.parameters(), 0.01, 0.9, dampening=0.9, weight_decay=0.001)
    for rows in (rows for order in orders for rows in order.split(4)):
        optimiser.zero_grad()
        F.cross_entropy(layer(SUPPORT[1, rows]), CLASSES[rows]).backward()
        optimiser.step()
    torch.testing.assert_close(
        head("baseline").score(SUPPORT, LABELS, QUERIES)[1], layer(QUERIES[1])
    )


def feat():
    from metamargin import build

    return build(
        "feat", backbone=nn.Sequential(nn.Flatten(), nn.Linear(768, 32)), image_size=16
    ).eval()


@torch.no_grad()
def test_feat_gives_easyfsls_distances_with_the_same_weights():
    from easyfsl.methods import FEAT
    from easyfsl.modules import MultiHeadAttention

    ours, attention = feat(), MultiHeadAttention(1, 32, 32, 32)
    layers = (attention.w_qs, attention.w_ks, attention.w_vs)
    ours.project.weight.copy_(torch.cat([each.weight for each in layers]))
    ours.output[0].load_state_dict(attention.fc.state_dict())
    theirs = FEAT(attention_module=attention).eval()
    theirs.process_support_set(8 * SUPPORT[0], CLASSES)
    found = ours.score(8 * SUPPORT, LABELS, 8 * QUERIES)[0]
    torch.testing.assert_close(found, -theirs(8 * QUERIES[0]).square() / 64)


def test_feat_trains_with_its_contrastive_term():
    method, images, labels = feat(), torch.randn(10, 3, 16, 16), torch.tensor([1, 0, 1, 0, 0, 1])
    known = torch.eye(2)[[0, 0, 1, 1]]
    scores, loss = scores_and_loss(method, lambda: method(images, known), labels, known)
    features, every = method.embed(images), torch.cat([known.argmax(1), labels])
    centres = torch.cat([method.adapt(features[every == c][None]).mean(1) for c in range(2)])
    extra = F.cross_entropy(-torch.cdist(features, centres).square() / 64, every)
    torch.testing.assert_close(loss, F.cross_entropy(scores, labels) + 0.1 * extra)


def test_resnet12_is_the_plain_network():
    network, maps = resnet12.backbone().double(), torch.randn(3, 3, 20, 20).double()
    found = network(maps)
    weights = iter(x.weight for x in network.modules() if isinstance(x, nn.Conv2d))

    def layer(maps):
        return F.batch_norm(
            F.conv2d(maps, next(weights), padding="same"), None, None, training=True
        )

    for width in (64, 160, 320, 640):
        residual = layer(F.leaky_relu(layer(F.leaky_relu(layer(maps), 0.1)), 0.1))
        maps = F.max_pool2d(F.leaky_relu(residual + layer(maps), 0.1), 2)
        assert maps.shape[1] == width
    torch.testing.assert_close(found, maps)
    assert sum(each.numel() for each in network.parameters()) == 12_424_320

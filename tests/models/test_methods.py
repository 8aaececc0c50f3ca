"""What must hold for every method."""

import pytest
import torch

import metamargin
from metamargin.catalogue import METHODS, TRAINED
from metamargin.data.episodes import Episodes, EpisodeSpec
from metamargin.data.loader import apply_transform
from metamargin.data.transforms import Transform
from metamargin.errors import UserError
from metamargin.evaluation.scoring import Scorer
from metamargin.losses import cross_entropy
from metamargin.models import building
from metamargin.models.seeding import seeded
from tests.small import CPU, PAIRS, SHAPE, WITHOUT_TEXT, small_run, trainer

LABELS = torch.from_numpy(SHAPE.support_labels)


@pytest.fixture(params=TRAINED)
def method(request, split, tmp_path):
    """After an update, so that it has running statistics."""
    fitting = trainer(small_run(request.param, image_size=30), tmp_path, split)
    fitting.update(fitting.sampler.batch(0))
    return fitting.method.eval()


# SAML's MLP starts out linear, where its biases shift all classes alike and get no gradient.
@pytest.mark.parametrize(("name", "loss"), [pair for pair in PAIRS if pair[0] != "saml"])
def test_one_update_changes_every_trainable_part(name, loss, split, tmp_path):
    fitting = trainer(small_run(name, loss, image_size=32), tmp_path, split)
    before = {key: each.clone() for key, each in fitting.method.named_parameters()}
    fitting.update(fitting.sampler.batch(0))
    moved = {
        key: (each - before[key]).abs().max() for key, each in fitting.method.named_parameters()
    }
    # Adam's first step is the learning rate wherever the gradient is more than rounding noise.
    assert [key for key, distance in moved.items() if not distance > 0.99e-3] == []


@torch.no_grad()
def test_only_a_transductive_method_lets_queries_see_each_other(method):
    images = torch.randn(12, 3, 30, 30)
    others = torch.cat([images[:7], 2 * torch.randn(3, 3, 30, 30)])
    same = torch.allclose(method(images, LABELS)[0], method(others, LABELS)[0], atol=1e-4)
    assert same != method.transductive


@pytest.mark.parametrize("name", WITHOUT_TEXT)
@torch.no_grad()
def test_the_order_of_queries_changes_no_score(name):
    size = METHODS[name].smallest_image
    method = metamargin.build(name, image_size=size, way=SHAPE.way).eval()
    images, order = torch.randn(12, 3, size, size), torch.tensor([4, 2, 5, 0, 3, 1])
    scores = []
    for queries in (images[6:], images[6:][order]):
        with seeded(CPU):
            scores.append(method(torch.cat([images[:6], queries]), LABELS))
    spread = scores[0].std(0).max()
    assert spread > 0 and (scores[1] - scores[0][order]).abs().max() < 0.01 * spread


@torch.no_grad()
def test_embedding_each_image_once_scores_as_one_episode_at_a_time(method, split):
    episodes = Episodes.draw(split, "test", SHAPE, 3)
    method.episodes_at_once = 2
    before = {key: each.clone() for key, each in method.state_dict().items()}
    fast = Scorer(split, episodes, Transform(30), CPU).scores(method)
    crops = torch.from_numpy(Transform(30).for_evaluation(12))
    for scores, rows in zip(fast, SHAPE.flatten(episodes.rows), strict=True):
        images = apply_transform(
            torch.from_numpy(split.subsets["test"].store.images[rows]), crops, 30
        )
        torch.testing.assert_close(scores, method(images, LABELS), atol=1e-3, rtol=1e-4)
    torch.testing.assert_close(method.state_dict(), before, atol=0, rtol=0)


@pytest.mark.parametrize("name", TRAINED)
@pytest.mark.parametrize(("shape", "precision"), [((2, 1, 1), "float32"), ((4, 5, 3), "bfloat16")])
def test_any_way_shot_and_precision(name, shape, precision, split, tmp_path):
    shape, info = EpisodeSpec(*shape), METHODS[name]
    changes = {"image_size": info.smallest_image, **({} if info.pretrains else vars(shape))}
    fitting = trainer(
        small_run(name, "multi_margin", precision=precision, **changes), tmp_path, split
    )
    assert fitting.update(fitting.sampler.batch(0)).isfinite().all()
    episodes = Episodes.draw(split, "test", shape, 2)
    scores = Scorer(split, episodes, Transform(info.smallest_image), CPU).scores(fitting.method)
    assert scores.shape == (2, shape.way * shape.query, shape.way)
    assert scores.dtype == torch.float32 and scores.isfinite().all()


@pytest.mark.parametrize(
    ("name", "option"),
    [*((name, "inner_loss") for name in ("maml", "anil", "boil")), ("baseline_pp", "head_loss")],
)
def test_fitting_uses_the_runs_loss_unless_switched(name, option):
    images = torch.randn(12, 3, 30, 30)

    def scores(loss, **options):
        with torch.no_grad():
            return building.build(small_run(name, loss), 3, "float32", **options).eval()(
                images, LABELS
            )

    plain = scores(cross_entropy.__name__)
    assert torch.equal(scores("multi_margin", **{option: "cross_entropy"}), plain)
    assert not torch.allclose(scores("multi_margin"), plain)


def test_broken_scores_never_become_an_accuracy(split):
    method = building.build(small_run(), 3, "float32")
    method.backbone[3].shift.data[0] = torch.nan
    with pytest.raises(UserError, match="not finite"):
        Scorer(split, Episodes.draw(split, "test", SHAPE, 2), Transform(30), CPU).accuracies(method)

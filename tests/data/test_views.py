import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import transforms

from metamargin.data import feed
from metamargin.data.views import centre_views, random_views
from tests.small import CPU


@pytest.mark.parametrize("size", [(500, 375), (84, 84), (30, 600)])
def test_crops_are_distributed_as_torchvisions(size):
    draw, image = transforms.RandomResizedCrop.get_params, Image.new("L", size)
    top, left, height, width = np.array(
        [draw(image, (0.08, 1), (3 / 4, 4 / 3)) for _ in range(3000)]
    ).T
    theirs = np.stack([left, top, left + width, top + height], axis=1) / (*size, *size)
    ours = random_views(np.tile(size, (3000, 1)), np.random.default_rng(0))[:, :4]
    ours[:, ::2] = np.sort(ours[:, ::2])
    assert ours.min() >= 0 and ours.max() <= 1
    np.testing.assert_allclose(ours.mean(0), theirs.mean(0), atol=0.015)
    np.testing.assert_allclose(ours.std(0), theirs.std(0), atol=0.015)


def test_half_are_flipped_and_colours_span_their_range():
    views = random_views(np.full((4000, 2), 84), np.random.default_rng(0))
    assert (views[:, 0] > views[:, 2]).mean() == pytest.approx(0.5, abs=0.03)
    np.testing.assert_allclose(
        np.quantile(views[:, 4:], [0, 0.5, 1], axis=0).T, [[0.6, 1, 1.4]] * 3, atol=0.02
    )


@pytest.mark.parametrize("side", [84, 160])
def test_the_centre_view_is_resize_then_crop(side):
    pixels = np.random.default_rng(0).integers(256, size=(side, side, 3), dtype=np.uint8)
    plain = transforms.Compose(
        [
            transforms.Resize((96, 96)),
            transforms.CenterCrop(84),
            transforms.ToTensor(),
            transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
        ]
    )
    ours = feed.render(torch.from_numpy(pixels)[None], torch.from_numpy(centre_views(1, 84)), 84)
    torch.testing.assert_close(ours[0], plain(Image.fromarray(pixels)), atol=0.02, rtol=0)


@pytest.mark.parametrize("resident", [False, True])
def test_a_feed_serves_the_rows_asked_for(resident, split, monkeypatch):
    monkeypatch.setattr(feed, "fits", lambda *_: resident)
    monkeypatch.setattr(feed, "UPLOAD_ROWS", 5)
    pool = split.pools["test"]
    rows = np.random.default_rng(0).choice(pool.rows, (2, 9))
    assert np.array_equal(
        feed.Feed(pool.store, pool.rows, CPU).pixels(rows), pool.store.images[rows]
    )

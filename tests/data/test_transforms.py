import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import transforms

from metamargin.data import loader as feed
from metamargin.data.transforms import Transform
from tests.small import CPU

NORMALISE = transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))


@pytest.mark.parametrize("size", [(500, 375), (84, 84), (30, 600)])
def test_crops_are_distributed_as_torchvisions(size):
    draw, image = transforms.RandomResizedCrop.get_params, Image.new("L", size)
    top, left, height, width = np.array(
        [draw(image, (0.08, 1), (3 / 4, 4 / 3)) for _ in range(3000)]
    ).T
    theirs = np.stack([left, top, left + width, top + height], axis=1) / (*size, *size)
    ours = Transform(84, True).for_training(np.tile(size, (3000, 1)), np.random.default_rng(0))[
        :, :4
    ]
    ours[:, ::2] = np.sort(ours[:, ::2])
    assert ours.min() >= 0 and ours.max() <= 1
    np.testing.assert_allclose(ours.mean(0), theirs.mean(0), atol=0.015)
    np.testing.assert_allclose(ours.std(0), theirs.std(0), atol=0.015)


@pytest.mark.parametrize("augment", [True, "padded_crop", "enlarged_crop"])
def test_half_are_flipped_and_colours_span_their_range(augment):
    crops = Transform(84, augment).for_training(np.full((4000, 2), 84), np.random.default_rng(0))
    assert (crops[:, 0] > crops[:, 2]).mean() == pytest.approx(0.5, abs=0.03)
    np.testing.assert_allclose(
        np.quantile(crops[:, 4:], [0, 0.5, 1], axis=0).T, [[0.6, 1, 1.4]] * 3, atol=0.02
    )


@pytest.mark.parametrize("kernels", ["c", "pytorch"])
@pytest.mark.parametrize(
    ("augment", "side", "size", "resized", "padding"),
    [
        ("padded_crop", 32, 32, 32, 4),
        ("padded_crop", 160, 84, 84, 8),
        ("enlarged_crop", 84, 84, 96, 0),
    ],
)
def test_a_mild_crop_is_any_window_of_the_resized_and_padded_image(
    augment, side, size, resized, padding, kernels, monkeypatch
):
    monkeypatch.setenv("METAMARGIN_KERNELS", kernels)
    random = np.random.default_rng(0)
    pixels = random.integers(256, size=(side, side, 3), dtype=np.uint8)
    steps = [transforms.Resize(resized), transforms.Pad(padding), transforms.ToTensor(), NORMALISE]
    canvas = transforms.Compose(steps)(Image.fromarray(pixels))
    boxes = Transform(size, augment).for_training(np.full((500, 2), side), random)[:, :4]
    corners = (np.minimum(boxes[:, :2], boxes[:, 2:]) * resized).round().astype(int) + padding
    assert set(corners.ravel()) == set(range(canvas.shape[1] - size + 1))
    for box, (left, top) in zip(boxes[:12], corners, strict=False):
        window = canvas[:, top : top + size, left : left + size]
        ours = feed.apply_transform(
            torch.from_numpy(pixels)[None], torch.from_numpy(box)[None], size
        )[0]
        torch.testing.assert_close(
            ours, window.flip(2) if box[0] > box[2] else window, atol=0.02, rtol=0
        )


@pytest.mark.parametrize(("test_crop", "resized"), [(True, 96), (False, 84)])
@pytest.mark.parametrize("side", [84, 160])
def test_evaluation_resizes_and_then_crops(side, test_crop, resized):
    pixels = np.random.default_rng(0).integers(256, size=(side, side, 3), dtype=np.uint8)
    plain = transforms.Compose(
        [
            transforms.Resize(resized),
            transforms.CenterCrop(84),
            transforms.ToTensor(),
            NORMALISE,
        ]
    )
    ours = feed.transform_for_evaluation(
        torch.from_numpy(pixels)[None], None, Transform(84, True, test_crop)
    )
    torch.testing.assert_close(ours[0], plain(Image.fromarray(pixels)), atol=0.02, rtol=0)


@pytest.mark.parametrize("resident", [False, True])
def test_a_feed_serves_the_rows_asked_for(resident, split, monkeypatch):
    monkeypatch.setattr(feed, "fits", lambda *_: resident)
    monkeypatch.setattr(feed, "UPLOAD_ROWS", 5)
    subset = split.subsets["test"]
    rows = np.random.default_rng(0).choice(subset.rows, (2, 9))
    assert np.array_equal(
        feed.ImageLoader(subset.store, subset.rows, CPU).pixels(rows), subset.store.images[rows]
    )

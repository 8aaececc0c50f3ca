"""The image pipeline against Pillow."""

import numpy as np
import pytest
import torch
from PIL import Image, ImageEnhance, ImageOps

from metamargin.kernels import crop_and_colour, plain_images

pytestmark = pytest.mark.usefixtures("each_route")

MEAN = torch.tensor([0.485, 0.456, 0.406])
DEVIATION = torch.tensor([0.229, 0.224, 0.225])
BOXES = torch.tensor(
    [[0, 0, 1, 1], [0.9, 0.1, 0.2, 0.75], [0.4, 0.7, 0.6, 1], [1, 0.0625, 0, 0.9375]]
)
COLOURS = torch.tensor([[1.4, 0.6, 1.4], [0.6, 1.4, 0.6], [1.3, 1.4, 1.2], [1, 1, 1]])


def noise(side, count=4):
    return torch.randint(256, (count, side, side, 3), dtype=torch.uint8)


def with_pillow(pixels, box, factors, size):
    left, top, right, bottom = (box * len(pixels)).tolist()
    box = min(left, right), top, max(left, right), bottom
    image = Image.fromarray(pixels.numpy()).resize((size, size), Image.Resampling.BILINEAR, box)
    if left > right:
        image = ImageOps.mirror(image)
    enhancers = ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Color
    for enhancer, factor in zip(enhancers, factors, strict=False):
        image = enhancer(image).enhance(factor)
    return torch.from_numpy(np.array(image))


@pytest.mark.parametrize(("colours", "levels"), [(None, 1.1), (COLOURS, 6)])
@pytest.mark.parametrize(("side", "size"), [(84, 84), (160, 84), (84, 13), (9, 28), (1, 3)])
def test_matches_pillow_but_for_its_rounding(side, size, colours, levels):
    images = noise(side)
    found = crop_and_colour(images, BOXES, colours, size)
    assert found.shape == (4, 3, size, size)
    assert found.is_contiguous(memory_format=torch.channels_last)
    for n, pixels in enumerate(found.permute(0, 2, 3, 1)):
        factors = [] if colours is None else colours[n].tolist()
        expected = with_pillow(images[n], BOXES[n], factors, size)
        assert ((pixels * DEVIATION + MEAN) * 255 - expected).abs().max() < levels


@pytest.mark.parametrize("step", [1, 2])
def test_random_boxes_match_the_plain_version_even_under_autocast(step):
    images = noise(50, 40 * step)[::step]
    crops = 1.4 * torch.rand(40, 4) - 0.2, torch.rand(40, 3) + 0.5, 21
    with torch.autocast("cpu", torch.bfloat16):
        found = crop_and_colour(images, *crops)
    expected = plain_images.crop_and_colour(images, *crops)
    torch.testing.assert_close(found, expected, atol=2e-4, rtol=0)


@pytest.mark.filterwarnings("ignore:The given NumPy array is not writable")
def test_reads_a_read_only_memory_map(tmp_path):
    images = noise(12)
    np.save(tmp_path / "images.npy", images.numpy())
    mapped = torch.from_numpy(np.load(tmp_path / "images.npy", mmap_mode="r"))
    crops = BOXES, COLOURS, 8
    assert crop_and_colour(mapped, *crops).equal(crop_and_colour(images, *crops))


def test_reads_no_value_on_another_device():
    tensors = [tensor.to("meta") for tensor in (noise(12), BOXES, COLOURS)]
    assert crop_and_colour(*tensors, 8).shape == (4, 3, 8, 8)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"boxes": BOXES[:3]}, "boxes must be"),
        ({"boxes": BOXES * 9}, "boxes must lie"),
        ({"boxes": BOXES * torch.nan}, "boxes must lie"),
        ({"colours": COLOURS[:, :2]}, "colours must be"),
        ({"images": torch.zeros(4, 8, 9, 3, dtype=torch.uint8)}, "images must be"),
        ({"size": 0}, "to size 0"),
    ],
)
def test_bad_arguments_are_named(change, message):
    good = {"images": noise(8), "boxes": BOXES, "colours": COLOURS, "size": 8}
    with pytest.raises(ValueError, match=message):
        crop_and_colour(**good | change)


def test_triton_matches_the_plain_version(monkeypatch):
    monkeypatch.setenv("METAMARGIN_KERNELS", "triton")
    for colours in (None, COLOURS):
        crops = noise(20), BOXES * 1.5 - 0.2, colours, 17
        expected = plain_images.crop_and_colour(*crops)
        torch.testing.assert_close(crop_and_colour(*crops), expected, atol=2e-4, rtol=0)

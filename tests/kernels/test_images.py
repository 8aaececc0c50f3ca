"""Every route's image pipeline against Pillow."""

import numpy as np
import pytest
import torch
from PIL import Image, ImageEnhance, ImageOps

from metamargin.kernels import crop_and_colour, plain_images
from tests.kernels.test_matrix import moved, on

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
@pytest.mark.parametrize(("side", "size"), [(16, 16), (29, 15), (24, 7), (9, 22), (1, 3)])
def test_matches_pillow_but_for_its_rounding(device, side, size, colours, levels):
    images = noise(side)
    found = crop_and_colour(*moved([images, BOXES, colours], device), size).cpu()
    assert found.shape == (4, 3, size, size)
    assert found.is_contiguous(memory_format=torch.channels_last)
    for n, pixels in enumerate(found.permute(0, 2, 3, 1)):
        factors = [] if colours is None else colours[n].tolist()
        expected = with_pillow(images[n], BOXES[n], factors, size)
        assert ((pixels * DEVIATION + MEAN) * 255 - expected).abs().max() < levels


@on("c", "pytorch")
@pytest.mark.parametrize("side", [84, 160])
def test_matches_pillow_at_the_papers_sizes(device, side):
    test_matches_pillow_but_for_its_rounding(device, side, 84, None, 1.1)


@pytest.mark.parametrize("step", [1, 2])
def test_random_boxes_match_the_plain_version_even_under_autocast(device, step):
    images = noise(24, 10 * step).to(device)[::step]
    boxes = torch.vstack([1.4 * torch.rand(9, 4) - 0.2, torch.tensor([-1, -2, 2, 1.5])])
    crops = *moved([boxes, torch.rand(10, 3) + 0.5], device), 15
    with torch.autocast(device.type, torch.bfloat16):
        found = crop_and_colour(images, *crops)
    expected = plain_images.crop_and_colour(images, *crops)
    torch.testing.assert_close(found, expected, atol=2e-4, rtol=0)


@pytest.mark.filterwarnings("ignore:The given NumPy array is not writable")
@on("c", "pytorch")
def test_reads_a_read_only_memory_map(device, tmp_path):
    images = noise(12)
    np.save(tmp_path / "images.npy", images.numpy())
    mapped = torch.from_numpy(np.load(tmp_path / "images.npy", mmap_mode="r"))
    crops = BOXES, COLOURS, 8
    assert crop_and_colour(mapped, *crops).equal(crop_and_colour(images, *crops))


def test_reads_no_value_on_another_device(device):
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

import io

import numpy as np
import pytest
from PIL import Image

from metamargin.data import decode as module
from metamargin.data.decode import decode, longer_side
from metamargin.errors import UserError


def saved(image, format="PNG", **options):
    buffer = io.BytesIO()
    image.save(buffer, format, **options)
    return buffer.getvalue()


RED = Image.new("RGB", (12, 8), (255, 0, 0))
DEEP = Image.fromarray(np.full((8, 12), 100 * 257, np.uint16))
FORMS = {
    "grey": (saved(Image.new("L", (12, 8), 100)), (100, 100, 100)),
    "palette": (saved(RED.convert("P"), "GIF"), (255, 0, 0)),
    "clear palette": (saved(Image.new("P", (12, 8)), transparency=0), (255, 255, 255)),
    "alpha": (saved(Image.new("RGBA", (12, 8), (0, 0, 0, 128))), (127, 127, 127)),
    "cmyk": (saved(RED.convert("CMYK"), "JPEG"), (255, 0, 0)),
    "16-bit png": (saved(DEEP), (100, 100, 100)),
    "16-bit tiff": (saved(DEEP, "TIFF"), (100, 100, 100)),
    "float": (saved(Image.new("F", (12, 8), 0.4), "TIFF"), (102, 102, 102)),
    "array": (np.asarray(RED), (255, 0, 0)),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_becomes_rgb(form):
    data, colour = FORMS[form]
    pixels, size = decode(data, "x.jpg", 4, (0, 1 if form == "float" else 65535))
    assert (pixels.shape, pixels.dtype, size) == ((4, 4, 3), np.uint8, (12, 8))
    assert np.abs(pixels - np.array(colour)).max() <= 2
    assert longer_side(data, "x.jpg") == 12


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "WEBP"])
def test_exif_rotation_is_applied(format):
    lying = Image.new("L", (128, 64))
    lying.paste(255, (0, 0, 64, 64))
    exif = Image.Exif()
    exif[0x0112] = 6
    pixels, size = decode(saved(lying.convert("RGB"), format, exif=exif), "x", 8)
    assert size == (64, 128)
    assert pixels[0].min() > 240 and pixels[-1].max() < 15


def test_shrinking_is_antialiased():
    stripes = np.tile(np.array([0, 255], np.uint8), (60, 30))
    pixels, _ = decode(saved(Image.fromarray(stripes)), "x", 7)
    assert np.abs(pixels.astype(int) - 128).max() < 12


@pytest.mark.parametrize("data", [b"", b"<html>", saved(Image.effect_noise((64, 64), 50))[:900]])
def test_an_unreadable_image_is_named(data):
    with pytest.raises(UserError, match=r"^cats/1\.jpg is"):
        decode(data, "cats/1.jpg", 4)


def test_too_many_pixels_are_refused(monkeypatch):
    monkeypatch.setattr(module, "MAX_PIXELS", 95)
    with pytest.raises(UserError, match=r"big\.png has more than 95 pixels"):
        decode(saved(RED), "big.png", 4)

import io

import numpy as np
import pytest
from PIL import Image

from pipeline.store import pictures

RED = Image.new("RGB", (8, 4), "red")


def decoded(image, format="PNG", **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return pictures.decode(file.getvalue())


@pytest.mark.parametrize(
    ("image", "options", "colour"),
    [
        (Image.new("L", (8, 4), 90), {}, (90, 90, 90)),
        (RED.convert("CMYK"), {"format": "JPEG"}, (255, 0, 0)),
        (RED.convert("P"), {}, (255, 0, 0)),
        (Image.new("RGBA", (8, 4)), {}, (255, 255, 255)),
        (Image.new("P", (8, 4)), {"transparency": 0}, (255, 255, 255)),
        (Image.fromarray(np.full((4, 8), 0x8000, np.uint16)), {}, (128, 128, 128)),
        (Image.fromarray(np.full((4, 8), 2048, np.uint16)), {"format": "TIFF"}, (128, 128, 128)),
        (Image.new("I", (8, 4), 128), {"format": "TIFF"}, (128, 128, 128)),
        (Image.new("F", (8, 4), 0.5), {"format": "TIFF"}, (128, 128, 128)),
        (
            RED,
            {"format": "GIF", "save_all": True, "append_images": [Image.new("RGB", (8, 4))]},
            (255, 0, 0),
        ),
        (RED, {"format": "WEBP", "lossless": True}, (255, 0, 0)),
    ],
)
def test_a_picture_decodes_as_a_viewer_shows_it(image, options, colour):
    assert decoded(image, **options).getpixel((2, 2)) == pytest.approx(colour, abs=3)


def test_exif_turns_it_upright():
    exif = Image.Exif()
    exif[0x0112] = 6
    assert decoded(RED, "JPEG", exif=exif).size == (4, 8)


def test_too_many_pixels_are_refused(monkeypatch):
    monkeypatch.setattr(pictures, "MAX_PIXELS", 31)
    with pytest.raises(pictures.BadFileError, match="more than 31 pixels"):
        decoded(RED)


def test_a_heic_picture_is_named():
    with pytest.raises(pictures.BadFileError, match="a HEIC picture.*JPEG"):
        pictures.decode(b"\0\0\0\x18ftypheic\0\0\0\0mif1heic" + bytes(99))

"""The model sees what a person would, and learns nothing else about the picture."""

import io
import random

import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image, PngImagePlugin

from nbprovider.context.files import attach
from nbprovider.context.values import describe
from nbprovider.errors import InputError
from nbprovider.messages import Attachment
from tests.support.documents import photo, saved
from tests.support.needs import ROOT


def seen(value):
    return [Image.open(io.BytesIO(piece.data)) for piece in describe(value, "x").attachments]


@pytest.mark.parametrize(
    "given",
    [
        bytes,
        io.BytesIO,
        memoryview,
        lambda data: {"bytes": data},
        lambda data: Attachment(data, "image/png", "a"),
    ],
)
def test_a_photo_leaves_upright_and_without_its_position(given):
    (image,) = seen(given(photo()))
    assert (image.format, image.size, dict(image.getexif())) == ("JPEG", (20, 40), {})
    assert image.getpixel((18, 1))[0] > 200
    assert b"Photographer" not in describe(given(photo()), "x").attachments[0].data


def test_text_in_a_png_and_data_after_a_jpeg_stay_behind():
    (text := PngImagePlugin.PngInfo()).add_text("Author", "hush")
    for data in (saved(Image.new("RGB", (2, 2)), "PNG", pnginfo=text), photo() + b"hush"):
        assert b"hush" not in describe(data, "x").attachments[0].data


def test_a_large_photo_is_scaled_and_that_is_said():
    described = describe(photo((4032, 3024)), "x")
    assert Image.open(io.BytesIO(described.attachments[0].data)).size == (1500, 2000)
    assert "scaled down to 1500 × 2000" in described.note


def test_noise_fits_the_smallest_limit_on_bytes():
    noise = Image.frombytes("RGB", (1400, 1400), random.Random(0).randbytes(1400 * 1400 * 3))
    (attachment,) = describe(saved(noise, "BMP"), "x").attachments
    assert len(attachment.data) <= 3_750_000


@pytest.mark.parametrize("size", [(600, 9000), (9000, 600), (600, 2001)])
def test_a_long_screenshot_is_cut_up_at_full_size(size):
    pieces = seen(saved(Image.new("L", size), "PNG"))
    assert all(max(piece.size) <= 2000 and 600 in piece.size for piece in pieces)
    assert sum(piece.width * piece.height for piece in pieces) >= size[0] * size[1]


@pytest.mark.parametrize(("dtype", "top"), [("float32", 1), ("int32", 90_000), (">u2", 4095), ("<u2", 4095)])
@pytest.mark.parametrize("as_file", [False, True])
def test_deep_pixels_run_from_black_to_white(dtype, top, as_file):
    image = Image.fromarray(np.array([[0, top / 2, top]]).astype(dtype))
    (shown,) = seen(saved(image, "TIFF") if as_file else image)
    assert list(shown.tobytes()) == pytest.approx([0, 128, 255], abs=1)


def test_gaps_in_measurements_do_not_spoil_the_range():
    (shown,) = seen(Image.fromarray(np.array([[np.nan, 2, 4, np.inf]], "float32")))
    assert list(shown.tobytes())[1:3] == [0, 255]


@pytest.mark.parametrize(("ink", "page"), [(0, 255), (255, 0)])
def test_a_transparent_drawing_gets_a_page_that_it_shows_on(ink, page):
    drawing = Image.new("RGBA", (2, 1), (ink, ink, ink, 0))
    drawing.putpixel((0, 0), (ink, ink, ink, 255))
    assert list(seen(saved(drawing, "PNG"))[0].tobytes()) == [ink] * 3 + [page] * 3


@pytest.mark.parametrize("kind", ["BMP", "TIFF", "WEBP", "GIF", "AVIF"])
def test_other_formats_become_one_that_every_server_reads(kind):
    (image,) = seen(saved(Image.new("RGB", (8, 4), "red"), kind))
    assert image.format in ("PNG", "JPEG") and image.convert("RGB").getpixel((1, 1))[0] > 240


def test_a_heic_photo():
    (attachment,) = attach(ROOT / "tests/context/sideways.heic").attachments
    image = Image.open(io.BytesIO(attachment.data))
    assert (attachment.media_type, image.size, dict(image.getexif())) == ("image/jpeg", (64, 128), {})
    assert image.getpixel((60, 2))[0] > 200


def test_every_page_of_a_scan_goes_and_one_frame_of_an_animation():
    first, *rest = (Image.new("RGB", (4, 4), colour) for colour in ("red", "lime", "blue"))
    pages = seen(saved(first, "TIFF", save_all=True, append_images=rest))
    assert [page.getpixel((0, 0)) for page in pages] == [(255, 0, 0), (0, 255, 0), (0, 0, 255)]
    animation = describe(saved(first, "GIF", save_all=True, append_images=rest), "x")
    assert len(animation.attachments) == 1 and "first of 3 frames" in animation.note


def test_a_damaged_or_enormous_image_is_refused_by_name(monkeypatch):
    with pytest.raises(InputError, match="x cannot be read as an image"):
        describe(photo((400, 400))[:-900], "x")
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    with pytest.raises(InputError, match=r"x cannot be read as an image.*exceeds"):
        describe(photo(), "x")


def test_a_blank_figure_is_refused():
    for blank in (Figure(), Figure().gca()):
        with pytest.raises(InputError, match="f is a blank figure"):
            describe(blank, "f")

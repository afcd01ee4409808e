import io
import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps, PngImagePlugin

from tapetum.ops.codecs import image_file, png
from tapetum.ops.errors import BadFrameError
from tests.pictures import decoded, difference, encoded, lit


def saved(image, **options):
    image.save(buffer := io.BytesIO(), **options)
    return buffer.getvalue()


@given(st.integers(1, 40), st.integers(1, 40), st.sampled_from([(), (3,), (4,)]), st.sampled_from(["u1", "u2"]))
def test_png_round_trips_through_another_codec(height, width, channels, kind):
    pixels = np.random.default_rng(0).integers(np.iinfo(kind).max, size=(height, width, *channels)).astype(kind)
    picture = image_file.decode(encoded(pixels))
    assert np.array_equal(picture.pixels, pixels[..., :3] if channels else pixels)
    assert np.array_equal(decoded(picture.encode(picture.pixels, lossless=False)), pixels)


@pytest.mark.parametrize("mode", ["L", "LA", "RGB", "RGBA"])
def test_png_keeps_its_mode_alpha_and_text(mode):
    (text := PngImagePlugin.PngInfo()).add_text("robot", "spot")
    image = Image.fromarray(np.dstack([lit(), lit(1)[..., 0]])).convert(mode)
    picture = image_file.decode(saved(image, format="PNG", pnginfo=text))
    result = Image.open(io.BytesIO(picture.encode(255 - picture.pixels, lossless=False)))
    assert (result.mode, result.info["robot"]) == (mode, "spot")
    for band in mode:
        before = np.asarray(image.getchannel(band))
        assert np.array_equal(result.getchannel(band), before if band == "A" else 255 - before)


@pytest.mark.parametrize("suffix", [".bmp", ".tif", ".ppm", ".webp", ".jpg"])
def test_formats_are_written_back_as_themselves(suffix):
    data = encoded(lit(), suffix)
    picture = image_file.decode(data)
    result = picture.encode(picture.pixels, lossless=False)
    assert Image.open(io.BytesIO(result)).format == Image.open(io.BytesIO(data)).format
    assert difference(decoded(result), decoded(data)).mean() <= (3 if suffix == ".jpg" else 0)


@pytest.mark.parametrize("lossless", [False, True])
def test_exif_rotation_survives(lossless):
    (exif := Image.Exif()).update({0x0112: 6, 0x010F: "maker"})
    data = saved(Image.fromarray(lit()), format="JPEG", exif=exif, quality=95)
    picture = image_file.decode(data)
    before, after = (Image.open(io.BytesIO(file)) for file in (data, picture.encode(picture.pixels, lossless=lossless)))
    assert after.getexif()[0x010F] == "maker"
    before, after = (np.asarray(ImageOps.exif_transpose(image)) for image in (before, after))
    assert after.shape == (64, 48, 3)
    assert difference(before, after).mean() < 3


def test_a_webcam_jpeg_with_padding_is_whole():
    data = encoded(lit(), ".jpg")
    padded = data[:-2] + bytes(range(1, 60)) + data[-2:] + bytes(100)
    assert np.array_equal(image_file.decode(padded).pixels, image_file.decode(data).pixels)


def png_claiming(width, height):
    header = png.chunk(b"IHDR", struct.pack(">IIBB3x", width, height, 8, 0))
    return png.SIGNATURE + header + png.chunk(b"IDAT", b"x") + png.chunk(b"IEND", b"")


_JPEG = encoded(lit(0, 200, 200), ".jpg")
_PAGE = Image.fromarray(lit())


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"", "empty"),
        (b"not a picture", "not an image"),
        (encoded(lit())[:2000], "truncated"),
        (_JPEG[:5000], "truncated"),
        (_JPEG[:3000] + _JPEG[6000:], "corrupt"),
        (encoded(lit(), ".bmp")[:2000], "truncated"),
        (png_claiming(11000, 10000), "100 megapixels"),
        (png_claiming(60000, 60000), "100 megapixels"),
        (encoded(np.ones((4, 4), np.float32), ".tif"), "float32"),
        (saved(_PAGE.convert("CMYK"), format="JPEG"), "CMYK"),
        (saved(_PAGE, format="TIFF", save_all=True, append_images=[_PAGE]), "holds 2 images"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files_are_rejected_with_the_reason_and_in_silence(data, reason, capfd):
    with pytest.raises(BadFrameError, match=reason):
        image_file.decode(data)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".bmp", ".tif", ".ppm", ".webp"])
def test_random_damage_gives_pixels_or_a_reason(suffix):
    rng, whole, rejected = np.random.default_rng(0), np.frombuffer(encoded(lit(), suffix), np.uint8), 0
    for _ in range(200):
        data = whole[: rng.choice([len(whole), rng.integers(1, len(whole))])].copy()
        data[rng.integers(min(len(data), rng.choice([60, 10**6])), size=2)] = rng.integers(256, size=2)
        try:
            assert image_file.decode(data.tobytes()).pixels.size
        except BadFrameError:
            rejected += 1
    assert rejected > 50


def test_a_png_s_transparent_grey_becomes_alpha():
    grey = np.arange(64, dtype=np.uint8).reshape(8, 8)
    picture = image_file.decode(saved(Image.fromarray(grey), format="PNG", transparency=9))
    written = np.asarray(Image.open(io.BytesIO(picture.encode(picture.pixels, lossless=True))))
    assert np.array_equal(written, np.dstack([grey, np.where(grey == 9, 0, 255)]))

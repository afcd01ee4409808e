import struct

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tapetum.ops.codecs.ros import RosMessage, decode
from tapetum.ops.errors import BadFrameError
from tests.logs import START, TYPES, compressed, image, serialised
from tests.pictures import decoded, difference, encoded

RED, GREEN, BLUE = 200, 120, 30
OTHER = 40, 90, 180


def stored(encoding, red, green, blue):
    """A flat 6×8 picture as the encoding lays it out, by its definition in sensor_msgs."""
    values = {"r": red, "g": green, "b": blue, "a": 77}
    name = encoding.removeprefix("bayer_").rstrip("168")
    y = 16 + 0.257 * red + 0.504 * green + 0.098 * blue
    u, v = 128 - 0.148 * red - 0.291 * green + 0.439 * blue, 128 + 0.439 * red - 0.368 * green - 0.071 * blue
    if encoding.startswith("bayer"):
        array = np.tile(np.reshape([values[colour] for colour in name], (2, 2)), (3, 4))
    elif encoding.startswith("yuv"):
        array = np.tile([[y, u], [y, v]] if "yuy2" in encoding else [[u, y], [v, y]], (6, 4, 1))
    else:
        array = np.full((6, 8), green) if name == "mono" else np.tile([values[colour] for colour in name], (6, 8, 1))
    return (array * 256 + 1).astype(np.uint16) if encoding.endswith("16") else np.rint(array).astype(np.uint8)


def picture(entry, ros1=True):
    return decode(RosMessage(serialised(entry, ros1), entry.kind, ros1=ros1))


ENCODINGS = [
    *(f"{order}{bits}" for order in ("rgb", "bgr", "rgba", "bgra", "mono") for bits in (8, 16)),
    *(f"bayer_{order}{bits}" for order in ("rggb", "bggr", "gbrg", "grbg") for bits in (8, 16)),
    *("yuv422", "yuv422_yuy2"),
]


@pytest.mark.parametrize("encoding", ENCODINGS)
@given(padding=st.integers(0, 5), big_endian=st.booleans(), ros1=st.booleans())
def test_every_encoding_gives_its_colours_and_takes_new_ones(encoding, padding, big_endian, ros1):
    before, after = (
        image("/t", START, stored(encoding, *colour), encoding, padding=padding, big_endian=big_endian)
        for colour in ((RED, GREEN, BLUE), OTHER)
    )
    plain = encoding[-2:] if encoding.endswith("16") else "8"
    plain, slack = ("mono" if "mono" in encoding else "bgr") + plain, 2 if "yuv" in encoding else 0
    found = picture(before, ros1)
    assert difference(found.pixels, stored(plain, RED, GREEN, BLUE)).max() <= slack
    written = found.encode(stored(plain, *OTHER), lossless=False)
    assert difference(*(np.frombuffer(data, np.uint8) for data in (written, serialised(after, ros1)))).max() <= slack


def test_big_endian_cdr_stays_big_endian():
    entry = image("/t", START, stored("rgb8", RED, GREEN, BLUE), "rgb8")
    fields = TYPES[False].deserialize_cdr(serialised(entry, False), entry.kind)
    data = bytes(TYPES[False].serialize_cdr(fields, entry.kind, little_endian=False))
    found = decode(RosMessage(data, entry.kind, ros1=False))
    assert found.encode(found.pixels, lossless=False) == data


@pytest.mark.parametrize(
    ("words", "given_to_codec", "suffix"),
    [
        ("rgb8; jpeg compressed bgr8", "bgr8", ".jpg"),
        ("rgb8; jpeg compressed rgb8", "rgb8", ".jpg"),
        ("mono8; jpeg compressed ", "mono8", ".jpg"),
        ("bayer_grbg8; png compressed ", "bayer_grbg8", ".png"),
        ("jpeg", "bgr8", ".jpg"),
        ("png", "bgr8", ".png"),
    ],
)
def test_compressed_formats(words, given_to_codec, suffix):
    plain = "mono8" if "mono" in words else "bgr8"
    entry = compressed("/t", START, encoded(stored(given_to_codec, RED, GREEN, BLUE), suffix), words)
    found = picture(entry)
    assert difference(found.pixels, stored(plain, RED, GREEN, BLUE)).max() <= 2
    for lossless in (False, True):
        written = TYPES[True].deserialize_ros1(found.encode(stored(plain, *OTHER), lossless=lossless), entry.kind)
        assert written.format == (words.replace("jpeg", "png") if lossless else words)
        assert difference(decoded(written.data), stored(given_to_codec, *OTHER)).max() <= (0 if lossless else 2)


def test_depth_in_each_form():
    millimetres, metres = np.array([[0, 1500]], np.uint16), np.array([[np.nan, 1.5]], np.float32)
    inverse = encoded(np.array([[0, 1000 / 1.5 + 10]]).round().astype(np.uint16))
    forms = [
        (image("/t", START, millimetres, "16UC1", big_endian=True), millimetres),
        (image("/t", START, metres, "32FC1", padding=3), metres),
        (compressed("/t", START, encoded(millimetres), "16UC1; png compressed "), millimetres),
        (compressed("/t", START, bytes(12) + encoded(millimetres), "16UC1; compressedDepth"), millimetres),
        (compressed("/t", START, struct.pack("<iff", 0, 1000, 10) + inverse, "32FC1; compressedDepth png"), metres),
    ]
    for entry, expected in forms:
        assert RosMessage(serialised(entry, True), entry.kind, ros1=True).is_depth
        np.testing.assert_allclose(picture(entry).pixels, expected, rtol=1e-3)


def test_a_bayer_frame_survives_unchanged():
    mosaic = cv2.randu(np.empty((7, 9), np.uint8), 0, 255)
    entry = image("/t", START, mosaic, "bayer_gbrg8")
    assert picture(entry).encode(picture(entry).pixels, lossless=False) == serialised(entry, True)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"data": np.zeros(100, np.uint8)}, "payload is 100 bytes"),
        ({"step": 8, "data": np.zeros(48, np.uint8)}, "needs 6 rows of 24"),
        ({"encoding": "nv24"}, "'nv24' is not supported"),
        ({"height": 0, "data": np.zeros(0, np.uint8)}, "no pixels"),
        ({"height": 60000, "width": 60000}, "megapixels"),
    ],
)
def test_bad_images_say_why(changes, reason):
    entry = image("/t", START, stored("rgb8", 1, 2, 3), "rgb8")
    with pytest.raises(BadFrameError, match=reason):
        picture(entry._replace(fields=entry.fields | changes))


def test_other_bad_messages_say_why():
    with pytest.raises(BadFrameError, match="'h264' is not supported"):
        picture(compressed("/t", START, b"abc", "h264"))
    entry = compressed("/t", START, b"abc", "jpeg")
    with pytest.raises(BadFrameError, match="corrupt"):
        RosMessage(serialised(entry, True)[:-2], entry.kind, ros1=True)

import struct
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from pave_core.errors import InvalidFrameError
from pave_core.images import decode_image, encode_jpeg, encoded_image, encoded_size

RGB = (200, 100, 40)
Y, U, V = 122, 85, 177
"""The same colour by BT.601."""


def raw(encoding, rows, height=4, width=4, padding=0, **changes):
    rows = np.array(rows)
    data = b"".join(row.tobytes() + bytes(padding) for row in rows)
    fields = {"height": height, "width": width, "step": len(data) // len(rows), "is_bigendian": rows.dtype == ">u2"}
    return SimpleNamespace(encoding=encoding, data=data, **fields | changes)


def tiled(*rows, dtype="u1"):
    return np.array([row * (4 // len(row) if len(row) == 2 else 1) for row in rows] * (4 // len(rows)), dtype)


def pixels(pixel, dtype="u1"):
    return np.array([list(pixel) * 4] * 4, dtype)


@pytest.mark.parametrize("padding", [0, 6])
@pytest.mark.parametrize(
    ("encoding", "rows"),
    [
        ("rgb8", pixels(RGB)),
        ("bgr8", pixels(RGB[::-1])),
        ("8UC3", pixels(RGB[::-1])),
        ("rgba8", pixels((*RGB, 255))),
        ("bgra8", pixels((*RGB[::-1], 0))),
        ("rgb16", pixels([value * 256 for value in RGB], "<u2")),
        ("bgr16", pixels([value * 256 for value in RGB[::-1]], ">u2")),
        ("yuv422", np.array([[U, Y, V, Y] * 2] * 4, "u1")),
        ("yuv422_yuy2", np.array([[Y, U, Y, V] * 2] * 4, "u1")),
        ("nv12", np.array([[Y] * 4] * 4 + [[U, V] * 2] * 2, "u1")),
        ("nv21", np.array([[Y] * 4] * 4 + [[V, U] * 2] * 2, "u1")),
        ("bayer_rggb8", tiled([200, 100], [100, 40])),
        ("bayer_bggr8", tiled([40, 100], [100, 200])),
        ("bayer_gbrg8", tiled([100, 40], [200, 100])),
        ("bayer_grbg8", tiled([100, 200], [40, 100])),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_every_raw_encoding_gives_the_same_colour(encoding, rows, padding):
    image = decode_image(encoded_image("/camera", raw(encoding, rows, padding=padding)))
    assert image.shape == (4, 4, 3)
    assert np.abs(image.astype(int) - RGB).max() <= 3


def test_sizes_are_read_without_decoding():
    image = np.zeros((6, 10, 3), np.uint8)
    thumbnail = encode_jpeg(image[:2, :2])
    with_exif = b"\xff\xd8\xff\xe1" + struct.pack(">H", len(thumbnail) + 2) + thumbnail + encode_jpeg(image)[2:]
    assert encoded_size(with_exif) == encoded_size(cv2.imencode(".png", image)[1].tobytes()) == (10, 6)


JPEG = encode_jpeg(np.zeros((8, 8, 3), np.uint8))


@pytest.mark.parametrize("stated", ["jpeg", "jpg", "JPEG", "", "rgb8; jpeg compressed bgr8"])
def test_a_jpeg_is_kept_however_its_format_is_spelt(stated):
    assert encoded_image("/camera", SimpleNamespace(format=stated, data=JPEG)) == JPEG


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (SimpleNamespace(format="png", data=JPEG), "format, 'png', contradicts its bytes"),
        (SimpleNamespace(format="jpeg", data=JPEG.replace(b"\x08\0\x08\0\x08", b"\x08\xff\0\xff\0")), "limit of 8192"),
        (raw("rgb8", pixels(RGB), step=11), "size contradicts"),
        (raw("rgb8", pixels(RGB), height=5), "size contradicts"),
        (raw("rgb8", pixels(RGB), width=9000), "limit of 8192"),
        (raw("32FC1", pixels(RGB)), "the encoding '32FC1' is none of"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_contradictory_or_huge_image_is_refused_by_topic(message, cause):
    with pytest.raises(InvalidFrameError, match=f"/camera: .*{cause}"):
        encoded_image("/camera", message)

import struct
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from pave_core.errors import InvalidFrameError
from pave_core.sensing.images import decode_image, encode_jpeg, encoded_image, encoded_size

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


@pytest.mark.parametrize("kind", [".jpg", ".png"])
def test_leftovers_after_a_whole_image_are_dropped(kind):
    whole = cv2.imencode(kind, np.zeros((8, 8, 3), np.uint8))[1].tobytes()
    message = SimpleNamespace(format=kind[1:], data=whole + bytes(range(256)))
    assert encoded_image("/camera", message) == whole


def test_the_end_of_a_thumbnail_does_not_pass_for_the_end_of_a_cut_image():
    cut = b"\xff\xd8\xff\xe1" + struct.pack(">H", len(JPEG) + 2) + JPEG + JPEG[2:-4]
    with pytest.raises(InvalidFrameError, match="not a whole JPEG"):
        encoded_image("/camera", SimpleNamespace(format="jpeg", data=cut))


@pytest.mark.parametrize(
    ("stated", "kind", "stored"),
    [
        ("bayer_rggb8; jpeg compressed ", ".jpg", tiled([200, 100], [100, 40])),
        ("bayer_gbrg8; png compressed ", ".png", tiled([100, 40], [200, 100])),
        ("bayer_bggr16; png compressed ", ".png", tiled([40, 100], [100, 200], dtype="u2") * 256),
        ("bayer_rggb8; png compressed bgr8", ".png", np.full((4, 4, 3), RGB[::-1], "u1")),
        ("bgr8; png compressed rgb8", ".png", np.full((4, 4, 3), RGB, "u1")),
        ("rgb8; png compressed bgr8", ".png", np.full((4, 4, 3), RGB[::-1], "u1")),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_compressed_image_has_the_colours_that_its_format_states(stated, kind, stored):
    data = cv2.imencode(kind, stored, [cv2.IMWRITE_JPEG_QUALITY, 100] if kind == ".jpg" else [])[1].tobytes()
    image = decode_image(encoded_image("/camera", SimpleNamespace(format=stated, data=data)))
    assert np.abs(image.astype(int) - RGB).max() <= 3


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"format": "H.264"}, "h264 video"),
        ({"encoding": "hevc_nvenc"}, "hevc video"),
        ({"format": "16UC1; compressedDepth png"}, "compressedDepth"),
        ({"format": "rgb8; tiff compressed "}, "tiff"),
    ],
)
def test_a_format_that_is_not_read_is_named(fields, named):
    with pytest.raises(InvalidFrameError, match=f"/camera: .*{named}"):
        encoded_image("/camera", SimpleNamespace(data=b"\0\0\0\1", **fields))

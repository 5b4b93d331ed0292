"""Finding damaged images at conversion. In training they would fail to decode, or decode half grey."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

import cv2
import numpy as np

from pave_core.errors import InvalidFrameError

_STDERR = 2
_COMPLAINT = re.compile(rb"(?:Corrupt JPEG data|Premature end of JPEG file).*\n?")
_HARMLESS = b"extraneous bytes"  # Many USB cameras pad every frame, and no pixel is lost.


def check_image(topic: str, data: bytes) -> None:
    """Raise `InvalidFrameError` unless a JPEG or PNG decodes in full."""
    # At an eighth of the size, a JPEG's decoder still reads every byte but skips most of the arithmetic.
    flags = cv2.IMREAD_REDUCED_GRAYSCALE_8 if data.startswith(b"\xff") else cv2.IMREAD_UNCHANGED
    with _complaints() as complaints:
        try:
            pixels = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
        except cv2.error:
            pixels = None
    if pixels is None:
        raise InvalidFrameError(f"{topic}: the image cannot be decoded")
    if any(_HARMLESS not in complaint for complaint in complaints):
        raise InvalidFrameError(f"{topic}: part of the image is missing or corrupt")


@contextmanager
def _complaints() -> Iterator[list[bytes]]:
    """Collect libjpeg's warnings. It fills in what it cannot read, and OpenCV lets it say so only on standard error."""
    complaints: list[bytes] = []
    original = os.dup(_STDERR)
    capture = os.memfd_create("stderr")
    try:
        os.dup2(capture, _STDERR)
        yield complaints
    finally:
        os.dup2(original, _STDERR)
        written = os.pread(capture, os.lseek(capture, 0, os.SEEK_CUR), 0)
        os.close(original)
        os.close(capture)
    complaints += _COMPLAINT.findall(written)
    unrelated = _COMPLAINT.sub(b"", written)
    if unrelated:  # Such as the progress bar, which another thread draws.
        os.write(_STDERR, unrelated)

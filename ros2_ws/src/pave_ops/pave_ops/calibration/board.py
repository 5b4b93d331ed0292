"""The ChArUco board: how it is printed, and where its corners are in an image."""

from __future__ import annotations

import cv2
import numpy as np

from pave_core.arrays import Bools, Floats
from pave_core.sensing.images import decode_image

SQUARES, SQUARE_MM = (7, 5), 36.0
"""The board's columns and rows of squares, and a square's side. This size fits both A4 and Letter."""
CELLS = 8
"""The number of cells along a square's side. A marker takes the inner six."""
_PAGE_MM = (279, 210)
_LEAST_CORNERS = 10


def _board(square_mm: float) -> cv2.aruco.CharucoBoard:
    markers = cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_4X4_50)
    return cv2.aruco.CharucoBoard(SQUARES, square_mm / 1e3, square_mm / 1e3 * 6 / CELLS, markers)


def black_cells() -> Bools:
    """Return a mask [rows, columns] of the board's black cells, from the top left."""
    return np.asarray(_board(SQUARE_MM).generateImage((SQUARES[0] * CELLS, SQUARES[1] * CELLS)) < 128)


def board_svg() -> str:
    """Return a printable SVG page of the board, at its true size in mm."""
    runs = "".join(
        f"M{start} {y}h{end - start}v1H{start}z"
        for y, row in enumerate(black_cells())
        for start, end in np.flatnonzero(np.diff(row, prepend=False, append=False)).reshape(-1, 2)
    )
    (width, height) = _PAGE_MM
    left_mm = (_PAGE_MM[0] - SQUARES[0] * SQUARE_MM) / 2
    words = f"Print at 100%, and glue it flat. Seven squares should measure {SQUARES[0] * SQUARE_MM:g} mm."
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}mm" height="{height}mm" '
        f'viewBox="0 0 {width} {height}">\n'
        f'<rect width="{width}" height="{height}" fill="white"/>\n'
        f'<path transform="translate({left_mm:g} 12) scale({SQUARE_MM / CELLS:g})" d="{runs}"/>\n'
        f'<text x="{left_mm:g}" y="202" font-family="sans-serif" font-size="3.5">{words}</text>\n</svg>\n'
    )


def find_corners(image: bytes, square_mm: float) -> tuple[Floats, Floats] | None:
    """Find the board's corners in an encoded image, or return None if too few are seen.

    Returns their positions on the board [n, 3] in m, and in the image [n, 2] in pixels.
    """
    board = _board(square_mm)
    grey = cv2.cvtColor(decode_image(image), cv2.COLOR_RGB2GRAY)
    corners_px, ids, *_ = cv2.aruco.CharucoDetector(board).detectBoard(grey)
    if ids is None or len(ids) < _LEAST_CORNERS:
        return None
    # OpenCV 4's detector puts them half a pixel from where its calibration, and ROS, count pixels.
    stop = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 30, 0.01
    exact_px = cv2.cornerSubPix(grey, corners_px.reshape(-1, 1, 2), (3, 3), (-1, -1), stop)
    on_board_m = np.asarray(board.getChessboardCorners())[ids.ravel().astype(int)]
    return on_board_m, np.asarray(exact_px, np.float32).reshape(-1, 2)

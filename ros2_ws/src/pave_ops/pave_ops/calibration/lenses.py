"""A camera's intrinsics and its pose on its link, from views of a board that lies still."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import cv2
import numpy as np
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from pave_core.arrays import Floats
from pave_core.errors import PaveError
from pave_core.robots import s1
from pave_core.robots.rotations import rotation_matrix, rotation_vector
from pave_core.robots.s1.kinematics import body_poses, tool_pose
from pave_core.sensing.camera_calibration import MOUNTS, Calibrated, Intrinsics, Mounting, optical_frame
from pave_core.sensing.images import encoded_size
from pave_ops.calibration.board import find_corners
from pave_ops.calibration.capture import Capture

LEAST_VIEWS = 12
_MOST_VIEWS = 60
_GROUPS = 6
_NEW_POSE = 0.03
"""How much a view must differ from all others: in rad of a joint, or in rad and m of the camera link's pose."""
_LEAST_TURN_DEG = 5
"""The least spread of the views' rotations, about the axis that they use second most."""
_MOST_FOCAL_PERCENT = 1
_MOST_POSITION_MM = 5
_MOST_ROTATION_DEG = 1
_MOST_MISS_SHARE = 0.008
"""The largest reprojection error allowed, as a share of the image's height. The lens alone gets a third of it."""
_VARY = "tilt it by 20 degrees and more, up, down and to both sides, and bring the board into each corner of the image"


class _View(NamedTuple):
    board_m: Floats
    image_px: Floats
    link: Floats | None
    """The pose [4, 4] of the camera's link, in frame `chassis`."""


class _Solution(NamedTuple):
    matrix: Floats
    distortion: Floats
    miss_px: float
    mounting: Floats
    """The camera's pose on its link [6], as a rotation vector and a position; zeros without a link."""
    mounted_miss_px: float


def calibrate_camera(captures: Sequence[Capture], name: str, square_mm: float) -> Calibrated:
    """Calibrate a camera's lens and, if its link is known, its mounting.

    The errors in the result are jackknife standard errors, from solving again without each sixth of the views. Raises
    `PaveError` if the views are too few, too similar or inconsistent.
    """
    (views, size_px) = _views(captures, name, square_mm)
    where = f"{captures[0].origin}: {name}"
    if len(views) < LEAST_VIEWS:
        how = "lay the board in its view, well lit, and rest for a second at each of about 20 poses"
        raise PaveError(f"{where} saw the board from {len(views)} different poses, and needs {LEAST_VIEWS}; {how}")
    turns = Rotation.from_matrix([_board_turn(view, size_px) for view in views])
    spread_deg = np.degrees(np.linalg.svd((turns * turns.mean().inv()).as_rotvec())[1][1] / np.sqrt(len(views)))
    if spread_deg < _LEAST_TURN_DEG:
        raise PaveError(f"{where}: its views are too similar, for it turned about one axis at most; {_VARY}")
    found = _solve(views, size_px)
    if found.miss_px > _MOST_MISS_SHARE * size_px[1] / 3:
        raise PaveError(f"{where}: the corners are {found.miss_px:.1f} px off; glue the board flat, and light it well")
    if found.mounted_miss_px > _MOST_MISS_SHARE * size_px[1]:
        causes = "the board or the chassis moved, --square-mm is wrong, or the camera is loose or on another link"
        raise PaveError(f"{where}: its views and the joints disagree by {found.mounted_miss_px:.0f} px; {causes}")
    parts = [
        _solve([view for i, view in enumerate(views) if i % _GROUPS != group], size_px) for group in range(_GROUPS)
    ]
    errors = np.sqrt(_GROUPS - 1) * np.std([_against(part, found) for part in parts], axis=0)
    focal = errors[:2].max()
    rotation_deg = np.linalg.norm(errors[2:5])
    position_mm = np.linalg.norm(errors[5:])
    if focal > _MOST_FOCAL_PERCENT or position_mm > _MOST_POSITION_MM or rotation_deg > _MOST_ROTATION_DEG:
        doubt = f"{focal:.1f}% in focal length, {position_mm:.1f} mm and {rotation_deg:.1f} degrees"
        raise PaveError(f"{where}: its views are too similar or too few, and leave a doubt of {doubt}; {_VARY}")
    figures = {
        "views": len(views),
        "reprojection_error_px": found.miss_px,
        "focal_error_percent": round(float(focal), 3),
    }
    intrinsics = Intrinsics.of(name, size_px, found.matrix, found.distortion).model_copy(update=figures)
    if views[0].link is None:
        return Calibrated(intrinsics)
    mounting = Mounting(
        frame_id=f"pave_{MOUNTS[name]}",
        child_frame_id=optical_frame(name),
        translation_m=found.mounting[3:].round(6).tolist(),
        rotation_xyzw=Rotation.from_rotvec(found.mounting[:3]).as_quat().round(8).tolist(),
        reprojection_error_px=found.mounted_miss_px,
        position_error_mm=round(float(position_mm), 2),
        rotation_error_deg=round(float(rotation_deg), 3),
    )
    return Calibrated(intrinsics, mounting)


def _views(captures: Sequence[Capture], name: str, square_mm: float) -> tuple[list[_View], tuple[int, int]]:
    views = list[_View]()
    poses = list[Floats]()
    sizes = set[tuple[int, int]]()
    for capture in captures:
        for stamp_s, _, image in capture.shots(name):
            link = _link(capture, name, stamp_s)
            pose = capture.pose(np.array([stamp_s]))[0] if link is None else link.ravel()
            new = all(np.abs(pose - other).max() > _NEW_POSE for other in poses) and capture.still(stamp_s)
            if new and (corners := find_corners(image, square_mm)):
                views.append(_View(*corners, link))
                poses.append(pose)
                sizes.add(encoded_size(image))
    if len(sizes) > 1:
        raise PaveError(f"{captures[0].origin}: the images of {name} differ in size")
    return views[:: len(views) // (_MOST_VIEWS + 1) + 1], next(iter(sizes), (0, 0))


def _link(capture: Capture, name: str, time_s: float) -> Floats | None:
    profile = capture.profile
    when = np.array([time_s])
    if profile.kinematics != "s1" or name not in MOUNTS:
        return None
    arms = capture.at(profile.state, when).reshape(2, 8)
    posture = capture.at(profile.posture, when)[0]
    side = MOUNTS[name].removesuffix("_tool")
    if side in s1.SIDES:
        return tool_pose(side, posture[:4], arms[s1.SIDES.index(side), :7])
    return np.array(body_poses(posture)[-1])


def _board_turn(view: _View, size_px: tuple[int, int]) -> Floats:
    """Return the board's rotation [3, 3] under a guessed lens, since similar views cannot give the real lens."""
    width, height = size_px
    guess = np.array([[height, 0, width / 2], [0, height, height / 2], [0, 0, 1]])
    return rotation_matrix(cv2.solvePnP(view.board_m, view.image_px, guess, np.zeros(5))[1])  # type: ignore[arg-type]


def _solve(views: Sequence[_View], size_px: tuple[int, int]) -> _Solution:
    """Fit the lens, and then the mounting. The lens comes from the images alone, so joint errors cannot bias it."""
    points = [view.board_m for view in views], [view.image_px for view in views]
    miss_px, matrix, distortion, turns, shifts = cv2.calibrateCamera(
        *points, size_px, np.eye(3), np.zeros(5), flags=cv2.CALIB_FIX_K3
    )
    lens = np.asarray(matrix, np.float64), np.asarray(distortion, np.float64).ravel(), round(float(miss_px), 3)
    links = [view.link for view in views if view.link is not None]
    if not links:
        return _Solution(*lens, np.zeros(6), 0)

    def misses(unknown: Floats) -> Floats:
        camera = _pose(unknown[:6])
        board = _pose(unknown[6:])
        parts = []
        for view, link in zip(views, links, strict=True):
            seen = np.linalg.solve(link @ camera, board)
            in_camera = view.board_m @ seen[:3, :3].T + seen[:3, 3]
            parts.append(
                cv2.projectPoints(in_camera, np.zeros(3), np.zeros(3), *lens[:2])[0].reshape(-1, 2) - view.image_px
            )
        return np.concatenate(parts).ravel()

    boards = [_pose(np.concatenate([turn.ravel(), shift.ravel()])) for turn, shift in zip(turns, shifts, strict=True)]
    camera = _first_guess(links, boards)
    start = np.concatenate([part for pose in (camera, links[0] @ camera @ boards[0]) for part in _vector(pose)])
    best = least_squares(misses, start, method="lm", max_nfev=400)
    return _Solution(*lens, best.x[:6], round(float(np.sqrt(2 * np.mean(best.fun**2))), 3))


def _first_guess(links: Sequence[Floats], boards: Sequence[Floats]) -> Floats:
    """Solve A X = X B for the mounting X [4, 4]. A is the link's motion between two views, and B is the camera's."""
    pairs = list(combinations(range(len(links)), 2))
    a = np.array([np.linalg.solve(links[i], links[j]) for i, j in pairs])
    b = np.array([boards[i] @ np.linalg.inv(boards[j]) for i, j in pairs])
    turn = Rotation.align_vectors(*(Rotation.from_matrix(each[:, :3, :3]).as_rotvec() for each in (a, b)))[0]
    rows = (a[:, :3, :3] - np.eye(3)).reshape(-1, 3)
    sides = (turn.apply(b[:, :3, 3]) - a[:, :3, 3]).ravel()
    return _pose(np.concatenate([turn.as_rotvec(), np.linalg.lstsq(rows, sides, rcond=None)[0]]))


def _against(part: _Solution, whole: _Solution) -> Floats:
    """Return two solutions' differences [8]: focal lengths in percent, rotation in degrees, and position in mm."""
    turn = rotation_vector(rotation_matrix(part.mounting[:3]) @ rotation_matrix(whole.mounting[:3]).T)
    focal = 100 * (part.matrix.diagonal()[:2] / whole.matrix.diagonal()[:2] - 1)
    return np.concatenate([focal, np.degrees(turn), 1e3 * (part.mounting - whole.mounting)[3:]])


def _pose(vector: Floats) -> Floats:
    pose = np.eye(4)
    pose[:3, :3] = rotation_matrix(vector[:3])
    pose[:3, 3] = vector[3:]
    return pose


def _vector(pose: Floats) -> tuple[Floats, Floats]:
    return rotation_vector(pose[:3, :3]), pose[:3, 3]

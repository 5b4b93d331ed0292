"""Reference views: whether each camera still sees, from a task's start, what it saw when the task was set up."""

from __future__ import annotations

import shutil
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from pave_core.arrays import Floats
from pave_core.errors import InvalidFrameError, PaveError
from pave_core.io.files import Stored, atomic, read_json, write_json
from pave_core.profile import Task, joint_names
from pave_core.sensing.camera_calibration import plain_name
from pave_core.sensing.images import decode_image
from pave_ops.calibration.capture import Capture
from pave_ops.calibration.teaching import final_rest

MOVED_PERCENT = 2.0
"""A view that has shifted by more than this percentage of the image's height has moved. It is about a degree."""
_SAVE = "`pave calibrate views --save --task NAME`"
_SAME_POSE_RAD = 0.01
_HEIGHT_PX = 90
_RECOGNISED = 0.5
_BETTER = 0.1
_LEAST_EDGES = 0.3
"""The least mean gradient that a reference image needs, in grey levels per pixel."""
_STOP = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 100, 1e-5


class _Reference(Stored):
    """The contents of `views/TASK/views.json`, which lies beside the images."""

    pose_rad: tuple[float, ...]
    files: dict[str, str]


class Sighting(NamedTuple):
    """The result of comparing one camera's image with its reference."""

    camera: str
    likeness: float
    """The correlation of the two images' edges, once they are aligned."""
    shift_percent: float
    fault: str


def views_folder(calibration: Path, task: str) -> Path:
    """Return the folder of a task's reference views, inside a robot's calibration folder."""
    return calibration / "views" / plain_name(task)


def check_at_start(capture: Capture, task: Task) -> None:
    """Raise `PaveError` unless the robot is at the task's start. Views from another pose could not be repeated."""
    start = dict(zip(joint_names(capture.profile.state), task.ready, strict=False)) | task.posture
    for joint, value in zip(capture.pose_names, _pose(capture), strict=True):
        off_rad = abs(value - start.get(joint, value))
        if off_rad > task.posture_tolerance_rad:
            raise PaveError(f"{capture.origin}: {joint} is {off_rad:.3f} rad from the task's start; go there first")


def save_views(capture: Capture, folder: Path) -> None:
    """Save each camera's last image as its reference. The previous references are kept in `TASK.old`."""
    final_rest(capture)
    images = {name: capture.shots(name)[-1].image for name in capture.profile.cameras}
    blank = [name for name, image in images.items() if _edges(image).mean() < _LEAST_EDGES]
    if blank:
        raise PaveError(f"{capture.origin}: {blank[0]} shows nothing to hold on to; put tape on the table in its view")
    files = {name: plain_name(name) + (".png" if image[1:4] == b"PNG" else ".jpg") for name, image in images.items()}
    if folder.is_dir():
        with atomic(folder.with_suffix(".old")) as partial:
            shutil.copytree(folder, partial)
    with atomic(folder) as partial:
        write_json(partial / "views.json", _Reference(pose_rad=tuple(_pose(capture).tolist()), files=files))
        for name, image in images.items():
            (partial / files[name]).write_bytes(image)


def compare_views(capture: Capture, folder: Path) -> list[Sighting]:
    """Compare each camera's last image with its reference. The robot must rest in the reference's pose."""
    if not folder.is_dir():
        raise PaveError(f"{folder}: there are no reference views; {_SAVE} takes them")
    reference = read_json(_Reference, folder / "views.json")
    pose = _pose(capture)
    cameras = capture.profile.cameras
    if reference.files.keys() != cameras.keys() or len(reference.pose_rad) != len(pose):
        raise PaveError(f"{folder}: taken with other cameras or joints; {_SAVE} takes them anew")
    final_rest(capture)
    off_rad = np.abs(pose - reference.pose_rad)
    if off_rad.max() > _SAME_POSE_RAD:
        worst = int(off_rad.argmax())
        joint = capture.pose_names[worst]
        fixed = joint in joint_names(capture.profile.posture)
        how = f"move it to {reference.pose_rad[worst]:.3f} with the robot's own tools" if fixed else "go home first"
        raise PaveError(f"{capture.origin}: {joint} is {off_rad[worst]:.3f} rad from where the views were taken; {how}")
    known = {}
    for name, file in reference.files.items():
        try:
            known[name] = _edges((folder / file).read_bytes())
        except InvalidFrameError as error:
            raise PaveError(f"{folder / file}: {error}") from None
    sightings = []
    for name in cameras:
        seen = _edges(capture.shots(name)[-1].image)
        matches = {other: _align(edges, seen) for other, edges in known.items()}
        (likeness, shift) = matches[name]
        best = max(matches, key=lambda other: matches[other][0])
        fault = ""
        if matches[best][0] > max(likeness + _BETTER, _RECOGNISED):
            fault = f"shows the view of {best}; the two are swapped"
        elif likeness < _RECOGNISED:
            fault = "shows something else; it is covered or far off, or the table is not clear"
        elif shift > MOVED_PERCENT:
            fault = f"has moved by {shift:.1f}% of its image"
        sightings.append(Sighting(name, round(likeness, 2), round(shift, 1), fault))
    return sightings


def _pose(capture: Capture) -> Floats:
    return np.asarray(capture.pose(capture.times_s()[-1:])[0])


def _edges(image: bytes) -> Floats:
    """Return the gradient magnitude of a small copy of an image. Edges stay where they are when the light changes."""
    grey = cv2.cvtColor(decode_image(image), cv2.COLOR_RGB2GRAY).astype(np.float32)
    size_px = round(_HEIGHT_PX * grey.shape[1] / grey.shape[0]), _HEIGHT_PX
    small = cv2.GaussianBlur(cv2.resize(grey, size_px, interpolation=cv2.INTER_AREA), (0, 0), 1)
    return np.asarray(np.hypot(*np.gradient(small)))


def _align(reference: Floats, seen: Floats) -> tuple[float, float]:
    """Align two edge images. Return their correlation, and the corners' mean shift in percent of the height."""
    if reference.shape != seen.shape:
        return 0.0, 0.0
    warp = np.eye(2, 3, dtype=np.float32)
    (height, width) = reference.shape
    try:
        for blur_px in (6, 3, 1):  # The coarse passes find a large shift, and the fine one measures it.
            first, second = (cv2.GaussianBlur(each, (0, 0), blur_px) for each in (reference, seen))
            likeness, warp = cv2.findTransformECC(first, second, warp, cv2.MOTION_EUCLIDEAN, _STOP)  # type: ignore[assignment]
    except cv2.error:  # OpenCV raises this when the images do not match.
        return 0.0, 0.0
    corners = np.array([(x, y, 1) for x in (0, width) for y in (0, height)])
    return float(likeness), float(100 * np.linalg.norm(corners @ warp.T - corners[:, :2], axis=1).mean() / height)

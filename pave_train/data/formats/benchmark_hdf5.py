"""LIBERO's and RoboTwin's own HDF5 files. Each frame becomes what the simulator shows before its action."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pave_bags.storage.records import MAX_MESSAGE_BYTES
from pave_core.arrays import Floats, Pixels
from pave_core.episode import Platform
from pave_core.errors import InvalidFrameError, PaveError
from pave_core.io.files import file_digest, key_of
from pave_core.observation import Observation
from pave_core.profile import Profile
from pave_core.sensing.images import MAX_IMAGE_SIDE_PX, check_encoded, decode_image, encode_jpeg
from pave_train.data.convert.frames import build_frames
from pave_train.data.convert.spool import Spool
from pave_train.data.convert.staging import Converted
from pave_train.data.convert.tags import Tags
from pave_train.data.convert.ticks.timeline import Tick, Timeline
from pave_train.data.formats.hdf5 import Group, member, numbers_in, opened
from pave_train.data.layout import JPEG_QUALITY, content_key

HELD_OUT = "LIBERO-Plus and RoboTwin's Random are for evaluation only, and never train"
_PERTURBED = re.compile(r"_(table|tb|light|add|language|noise|initstate)_\d|_level\d")
"""How LIBERO-Plus marks the names of its tasks."""
_MAX_JSON_BYTES = 16 << 20


class _Rows(NamedTuple):
    state: Floats
    action: Floats
    image: Callable[[str, int], Pixels]
    """A function that returns the RGB image of a camera at a frame."""


@dataclass(frozen=True)
class _Demonstration:
    """One demonstration in a benchmark's HDF5 file, as an `Input`."""

    path: Path
    inside: str
    profile: Profile
    tags: Tags
    key: str
    read: Callable[[Group, str], _Rows]

    @property
    def name(self) -> str:
        return f"{self.path.absolute()}" + (f"#{self.inside}" if self.inside else "")

    def claimed_key(self) -> str:
        return self.key

    def discard_mark(self) -> None:
        return None

    def convert(self, spool: Spool) -> Converted:
        profile = self.profile
        with opened(self.path) as file:
            state, action, image = self.read(file, self.inside)
            if not len(action):
                raise PaveError("it has too few rows for one frame")

            def observe(t: int) -> Observation:
                if not np.isfinite(state[t]).all():
                    raise InvalidFrameError("a value of the state is not finite")
                images = {camera: encode_jpeg(image(camera, t), JPEG_QUALITY) for camera in profile.cameras}
                return Observation(images=images, joints=state[t], posture=np.empty(0), state=state[t], used=())

            ticks = [Tick(t * profile.period_ns, self.tags.source, row, row) for t, row in enumerate(action)]
            timeline = Timeline(self.tags.facts("", profile), ticks)
            frames, images = build_frames(profile, timeline, observe, spool, range(len(ticks)))
        facts = self.tags.facts(content_key(frames, images), profile).model_copy(update={"platform": Platform.TWIN})
        return Converted(
            profile=profile,
            timeline=Timeline(facts, ticks),
            frames=frames,
            images=images,
            source_key=self.key,
            tags_key=key_of(self.tags),
        )


def _tags(task: str, instruction: str) -> Tags:
    return Tags(task=task, source="demonstration", outcome="success", instruction=instruction)


def libero_inputs(path: Path, profile: Profile, tasks: Sequence[str]) -> list[_Demonstration]:
    """Return an input for each demonstration in a LIBERO file; none if `tasks` is given and lacks the file's task.

    A file holds one task. The instruction comes from the file's name, as at run time, and not from its contents.
    """
    task = path.stem.removesuffix("_demo")
    with opened(path) as file:
        scene = str(member(file, "data").attrs.get("bddl_file_name", ""))
        if not hasattr(file["data"], "keys"):
            raise PaveError("/data: should be a group of demonstrations")
        names = sorted(file["data"], key=lambda name: (len(name), name))
    if _PERTURBED.search(task) or _PERTURBED.search(Path(scene).stem):
        raise PaveError(f"its task is one of LIBERO-Plus; {HELD_OUT}")
    if task == path.stem:
        raise PaveError("LIBERO's files are named TASK_demo.hdf5, and the instruction is read from that name")
    if tasks and task not in tasks:
        return []
    tags = _tags(task, re.sub(r"^[A-Z_]+SCENE\d+_", "", task).replace("_", " "))
    digest = file_digest(path)
    return [
        _Demonstration(
            path=path, inside=name, profile=profile, tags=tags, key=key_of(digest, name, tags), read=_libero_rows
        )
        for name in names
    ]


def _libero_rows(file: Group, name: str) -> _Rows:
    demo = file["data"][name]
    action = numbers_in(demo, "actions", None, 7)
    parts = (("obs/ee_states", 6), ("obs/gripper_states", 2))
    state = np.hstack([numbers_in(demo, key, len(action), size) for key, size in parts])
    cameras = {"agentview": member(demo, "obs/agentview_rgb"), "wrist": member(demo, "obs/eye_in_hand_rgb")}
    for data in cameras.values():
        whole = data.ndim == 4 and (data.shape[0], data.shape[3], data.dtype) == (len(action), 3, np.uint8)
        if not whole or not 0 < min(data.shape[1:3]) <= max(data.shape[1:3]) <= MAX_IMAGE_SIDE_PX:
            raise PaveError(f"{data.name}: has the shape {data.shape}, but should be {len(action)} RGB images")
    rows = slice(None, None, 1 if file["data"].attrs.get("macros_image_convention") in ("opencv", b"opencv") else -1)
    shift = _observed_after_acting(demo, len(action))
    return _Rows(state, action[shift:], lambda camera, t: np.ascontiguousarray(cameras[camera][t][rows, ::-1]))


def _observed_after_acting(demo: Group, rows: int) -> int:
    """Return 1 if each row was observed after its action, as in LIBERO's own files, or 0 as in OpenVLA's copies.

    Both keep the simulator's state from before each action, so the arm's joints show which row an observation is of.
    """
    width = (getattr(member(demo, "states"), "shape", None) or (0,))[-1]
    if not 8 <= width <= 10_000:
        raise PaveError(f"{demo.name}/states: its rows are no states of the simulator")
    before = numbers_in(demo, "states", rows, width)[:, 1:8]
    seen = numbers_in(demo, "obs/joint_states", rows, 7)[:-1]
    return int(np.nansum(np.abs(seen - before[1:])) < np.nansum(np.abs(seen - before[:-1])))


def robotwin_inputs(path: Path, profile: Profile, tasks: Sequence[str]) -> list[_Demonstration]:
    """Return the input for the one episode in a RoboTwin file; none if `tasks` is given and lacks the file's task.

    The file must lie in TASK/SETTING/data. The episode gets one of its `seen` instructions, chosen by the file's hash.
    """
    number = re.fullmatch(r"episode(\d+)", path.stem)
    above = path.absolute().parents
    if not number or len(above) < 3:
        raise PaveError("RoboTwin's files lie as TASK/SETTING/data/episodeN.hdf5")
    with _json(above[1] / "scene_info.json", optional=True) as scenes:
        scene = scenes.get(f"episode_{number[1]}", {})
        randomised = scene.get("cluttered_table_info") or any(scene.get("texture_info", {}).values())
    if randomised or "random" in above[1].name.lower():
        raise PaveError(f"its scene is randomised; {HELD_OUT}")
    task = above[2].name
    if tasks and task not in tasks:
        return []
    digest = file_digest(path)
    with _json(above[1] / "instructions" / f"{path.stem}.json") as wordings:
        seen = list(wordings["seen"]) if isinstance(wordings["seen"], list) else []
        tags = _tags(task, seen[int(digest, 16) % len(seen)].strip())
    return [
        _Demonstration(path=path, inside="", profile=profile, tags=tags, key=key_of(digest, tags), read=_robotwin_rows)
    ]


@contextmanager
def _json(path: Path, optional: bool = False) -> Iterator[Any]:
    """Yield a JSON file's contents, and report errors in the block as faults of that file."""
    try:
        if path.is_file() and path.stat().st_size > _MAX_JSON_BYTES:
            raise PaveError(f"{path}: larger than the limit of {_MAX_JSON_BYTES} bytes")
        yield {} if optional and not path.exists() else json.loads(path.read_bytes())
    except OSError as error:
        raise PaveError(f"{path}: {error.strerror}") from None
    except (ValueError, KeyError, TypeError, AttributeError, ZeroDivisionError, RecursionError):
        raise PaveError(f"{path}: not as RoboTwin writes it") from None


def _robotwin_rows(file: Group, _: str) -> _Rows:
    """Read a RoboTwin episode. It stores where the joints were told to go, so a frame's action is the next row."""
    first = numbers_in(file, "joint_action/left_arm", None, 6)
    parts = (("left_gripper", 1), ("right_arm", 6), ("right_gripper", 1))
    joints = np.hstack([first, *(numbers_in(file, f"joint_action/{key}", len(first), size) for key, size in parts)])
    names = {"head": "head_camera", "left_wrist": "left_camera", "right_wrist": "right_camera"}
    cameras = {camera: member(file, f"observation/{name}/rgb") for camera, name in names.items()}
    for data in cameras.values():
        if data.shape != (len(joints),) or data.dtype.kind != "S" or data.dtype.itemsize > MAX_MESSAGE_BYTES:
            raise PaveError(f"{data.name}: should be {len(joints)} JPEG images")

    def image(camera: str, t: int) -> Pixels:
        jpeg = bytes(cameras[camera][t])
        check_encoded(cameras[camera].name, jpeg)
        # RoboTwin hands RGB to OpenCV's encoder, which takes it for BGR.
        return np.ascontiguousarray(decode_image(jpeg)[..., ::-1])

    return _Rows(joints, joints[1:], image)

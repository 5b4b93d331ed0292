"""What is damaged in a dataset, and what is sound but probably not what was meant."""

from __future__ import annotations

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Literal

import cv2
import numpy as np

from pave_control.safety.command_layout import Grippers, Stride
from pave_control.safety.envelope import Ranges
from pave_core.arrays import Bools, Floats
from pave_core.episode import Kind, Platform, Source
from pave_core.errors import PaveError
from pave_core.io.files import Model
from pave_core.profile import Profile, joint_names
from pave_core.robots.rotations import rotation_matrix, rotation_vector
from pave_core.robots.tool_space import PER_ARM, rotation_parts
from pave_core.system.parallel import run_jobs
from pave_train.data.curate import ranges
from pave_train.data.curate.ranges import CONSTANT_RANGE, Spread
from pave_train.data.dataset import Dataset, Episode, image_sizes
from pave_train.data.edit_log import edits_in_force
from pave_train.data.masks import MaskSettings

FROZEN_S = IDLE_S = 1.0
BLACK_LEVEL = 16
"""An image is black if no patch of 8 x 8 pixels is brighter than this level, out of 255."""
IDLE_SHARE = 0.01
"""An action is idle while each dimension moves less than this share of its range over the dataset."""
_IMAGES_PER_S = 4
_OVER = 1.02
"""The factor by which a step may exceed its limit. One that the guard clipped is at the limit, up to rounding."""
_SWAY_M = 0.005
"""The torso sways, and carries the tools a little further than the guard moved them."""
_ECHO_SHARE = 0.9
_NOTES_SHOWN = 8

Code = Literal[
    "damaged", "frozen_camera", "black_camera", "constant_dimension", "idle_start", "idle_end", "guard_would_clip",
    "action_repeats_state", "duplicate", "too_short", "orphan_edit", "out_of_range", "spike", "other_units",
    "no_state_range",
]  # fmt: skip


class Finding(Model):
    """One thing to look at. Frames are numbered as `pave dataset edit` takes them."""

    code: Code
    episode_id: str = ""
    bag: str = ""
    message: str

    def __str__(self) -> str:
        if self.bag:
            return f"{self.episode_id} ({self.bag}): {self.message}"
        if self.episode_id and self.code != "damaged":
            return f"{self.episode_id}: {self.message}"
        return self.message


class Health(Model):
    """The output of `pave dataset check`."""

    episodes: int
    errors: tuple[Finding, ...]
    warnings: tuple[Finding, ...]


@dataclass
class _Inspection:
    """What was found in one episode by itself."""

    findings: list[tuple[Code, str]] = field(default_factory=list)
    spreads: dict[str, Spread] = field(default_factory=dict)
    """The spreads of `state` and `action`; empty if the episode trains nothing."""


@dataclass
class _Robot:
    """A profile, and its ranges, which are built once for all episodes."""

    profile: Profile

    @cached_property
    def ranges(self) -> Ranges:
        return Ranges(self.profile.portable())  # A workstation need not have the URDF.


def check_dataset(dataset: Dataset, horizon: int) -> Health:
    """Read every episode in full, and report damage as errors and anything suspect as warnings.

    Excluded episodes are checked for damage only. `horizon` is the number of actions in a chunk.
    """
    inspect = partial(_inspect, _Robot(dataset.stated_profile), every_camera=True)
    findings = _findings(dataset, list(run_jobs(inspect, dataset[:], "Checking episodes", light=True)), horizon)
    return Health(
        episodes=len(dataset),
        errors=tuple(finding for finding in findings if finding.code == "damaged"),
        warnings=tuple(finding for finding in findings if finding.code != "damaged"),
    )


def dataset_warnings(dataset: Dataset, horizon: int = MaskSettings().horizon, with_notes: bool = True) -> list[str]:
    """Say what looks wrong in a dataset, in one line for each kind of finding. A damaged episode raises nothing.

    It makes the checks of `check_dataset`, but decodes a camera's images only where their sizes give a reason to.

    Args:
        dataset: The dataset.
        horizon: The actions in a chunk.
        with_notes: Also repeat what conversion noted of the recordings, such as a missing part or a rival publisher.
            A caller that has just printed those notes leaves them out.
    """
    robot = _Robot(dataset.stated_profile)
    inspections = [_inspect(robot, episode, every_camera=False) for episode in dataset]
    by_code = defaultdict(list)
    for finding in _findings(dataset, inspections, horizon):
        by_code[finding.code].append(finding)
    lines = []
    for code, (first, *others) in by_code.items():
        more = f" (and {len(others)} more, which `pave dataset check` lists)" if others else ""
        lines.append(f"{code.replace('_', ' ')}: {first}{more}")
    if with_notes:
        lines += _notes([episode for episode, found in zip(dataset, inspections, strict=True) if found.spreads])
    return lines


def _notes(episodes: list[Episode]) -> list[str]:
    """Return one line for each kind of note, the rarest first. Notes that differ only in numbers are of one kind."""
    by_kind = defaultdict(list)
    for episode in episodes:
        for note in episode.provenance.notes:
            by_kind[re.sub(r"\d[\d.,]*", "", note)].append(f"{episode.provenance.bag}: {note}")
    kinds = sorted(by_kind.values(), key=len)
    lines = [f"{first} (and {len(others)} more like it)" if others else first for first, *others in kinds]
    if len(lines) > _NOTES_SHOWN:
        lines[_NOTES_SHOWN:] = [f"conversion made {len(lines) - _NOTES_SHOWN} more kinds of note"]
    return lines


def _findings(dataset: Dataset, inspections: list[_Inspection], horizon: int) -> list[Finding]:
    """Return the findings of every inspection, and those that show only when episodes are compared."""
    used = [(episode, found) for episode, found in zip(dataset, inspections, strict=True) if found.spreads]
    findings = _compare(dataset.profile, used, horizon) if used else []
    if not dataset.profile.state_range and any(episode.facts.kind == Kind.ROLLOUT for episode, _ in used):
        findings.append(_state_range_wanted([found.spreads["state"] for _, found in used]))
    for episode, found in zip(dataset, inspections, strict=True):
        for code, message in found.findings:
            bag = "" if code == "damaged" else episode.provenance.bag
            findings.append(Finding(code=code, episode_id=episode.path.stem, bag=bag, message=message))
    return [*findings, *_orphans(dataset)]


def _state_range_wanted(spreads: list[Spread]) -> Finding:
    covering = json.dumps(ranges.covering_range(spreads))
    message = (
        f"the critic will need the profile to state one, such as `state_range: {covering}`, which covers these "
        "episodes; add it, and convert again with --robot"
    )
    return Finding(code="no_state_range", message=message)


def _compare(profile: Profile, used: list[tuple[Episode, _Inspection]], horizon: int) -> list[Finding]:
    """Return the findings about the whole dataset, and add those about one episode to its inspection."""
    findings = []
    spans = {}
    usual = {}
    for part, names in _dimensions(profile).items():
        spreads = [found.spreads[part] for _, found in used]
        lowest = np.min([spread.lowest for spread in spreads], axis=0)
        spans[part] = np.max([spread.highest for spread in spreads], axis=0) - lowest
        usual[part] = ranges.usual_range(spreads)
        for i in np.flatnonzero(spans[part] <= CONSTANT_RANGE):
            message = f"{part} {names[i]} is constant: {lowest[i]:g} in every frame"
            findings.append(Finding(code="constant_dimension", message=message))
        for _, found in used:
            found.findings += [("spike", text) for text in ranges.spikes(found.spreads[part], part, names, usual[part])]
    for message in ranges.other_units(profile, usual["state"], usual["action"]):
        findings.append(Finding(code="other_units", message=message))
    first_with: dict[bytes, Episode] = {}
    for episode, found in used:
        found.findings += _idle_ends(episode, spans["action"], profile.rate_hz)
        if np.bincount(episode.segment[episode.valid]).max() < horizon:
            message = f"no segment has the {horizon} frames of a chunk, so it trains no action"
            found.findings.append(("too_short", message))
        motion = hashlib.sha256(episode.state.tobytes() + episode.action.tobytes()).digest()
        first = first_with.setdefault(motion, episode)
        if first is not episode:
            found.findings.append(("duplicate", f"its states and actions are those of episode {first.facts.id}"))
    return findings


def _dimensions(profile: Profile) -> dict[str, tuple[str, ...]]:
    return {"state": profile.state_names, "action": profile.action_names}


def _inspect(robot: _Robot, episode: Episode, every_camera: bool) -> _Inspection:
    profile = robot.profile
    found = _Inspection()
    try:
        episode.verify()
        if episode.facts.outcome.excluded or not episode.valid.any():
            return found
        for camera in profile.cameras:
            if every_camera or _may_be_faulty(episode, camera, profile.rate_hz):
                found.findings += _camera(episode, camera, profile.rate_hz)
    except PaveError as error:
        return _Inspection([("damaged", str(error))])
    found.findings += [*_clipped(episode, robot), *_echoes(episode, profile)]
    for part, names in _dimensions(profile).items():
        spread = found.spreads[part] = Spread.of(getattr(episode, part)[episode.valid])
        stated = ranges.stated_ranges(profile, part)
        found.findings += [("out_of_range", text) for text in ranges.far_outside(spread, part, names, stated)]
    return found


def _runs(mask: Bools) -> list[range]:
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False))
    return [range(first, end) for first, end in edges.reshape(-1, 2).tolist()]


def _frames(episode: Episode, runs: list[range]) -> str:
    spans = [f"{episode.rows[run[0]]}..{episode.rows[run[-1]]}" for run in runs[:5]]
    return f"frames {' '.join(spans)}" + (f" and {len(runs) - 5} more places" if len(runs) > 5 else "")


def _may_be_faulty(episode: Episode, camera: str, rate_hz: float) -> bool:
    """Return whether a camera's images are worth decoding, judging by their sizes and by the smallest one.

    A frozen camera's images are all of one size, and a black image is smaller than one of any scene.
    """
    valid = np.flatnonzero(episode.valid)
    sizes = image_sizes(episode, camera)[valid]
    longest = max((len(run) + 1 for run in _runs(np.diff(sizes) == 0)), default=1)
    if longest >= _least_frozen(episode, rate_hz):
        return True
    return _is_black(episode.image_bytes(camera, int(valid[sizes.argmin()])))


def _least_frozen(episode: Episode, rate_hz: float) -> float:
    """Return how many identical images in a row make a camera count as frozen.

    A real sensor's noise changes every image. The twin's cameras have none, and repeat while all is still.
    """
    frames = len(episode) if episode.facts.platform == Platform.TWIN else min(FROZEN_S * rate_hz, len(episode))
    return max(frames, 3)


def _is_black(image: bytes) -> bool:
    flags = cv2.IMREAD_REDUCED_GRAYSCALE_8 if image.startswith(b"\xff") else cv2.IMREAD_GRAYSCALE
    pixels = cv2.imdecode(np.frombuffer(image, np.uint8), flags)
    return pixels is not None and int(pixels.max()) <= BLACK_LEVEL


def _camera(episode: Episode, camera: str, rate_hz: float) -> Iterator[tuple[Code, str]]:
    repeated, black = np.zeros((2, len(episode)), bool)
    previous = None
    dark = False
    looked_at = -np.inf
    for t in np.flatnonzero(episode.valid).tolist():
        image = episode.image_bytes(camera, t)
        repeated[t] = image == previous and episode.valid[t - 1]
        previous = image
        if (dark and not repeated[t]) or t - looked_at >= rate_hz / _IMAGES_PER_S:
            dark = _is_black(image)
            looked_at = t
        black[t] = dark
    if black.any():
        yield "black_camera", f"the camera {camera} is black in {_frames(episode, _runs(black))}"
    least = _least_frozen(episode, rate_hz)
    frozen = [range(run.start - 1, run.stop) for run in _runs(repeated & ~black) if len(run) + 1 >= least]
    if frozen:
        yield "frozen_camera", f"the camera {camera} is frozen in {_frames(episode, frozen)}"


def _idle_ends(episode: Episode, span: Floats, rate_hz: float) -> Iterator[tuple[Code, str]]:
    """Yield findings for a demonstration that is idle at its start or end. `span` is each action dimension's range.

    Rollouts are not checked: there, standing still is the policy's own doing, and the critic must see it.
    """
    if episode.facts.kind != Kind.DEMONSTRATION:
        return
    valid = np.flatnonzero(episode.valid)
    actions = episode.action[valid]
    least = np.maximum(IDLE_SHARE * span, CONSTANT_RANGE)
    from_start, from_end = (np.flatnonzero((np.abs(actions - actions[i]) > least).any(axis=1)) for i in (0, -1))
    if not len(from_start) or not len(from_end):
        yield "idle_start", "it is idle throughout"
        return
    first = valid[from_start[0] - 1]
    last = valid[from_end[-1] + 1]
    if first >= IDLE_S * rate_hz:
        yield (
            "idle_start",
            f"it is idle for its first {first / rate_hz:.1f} s; the motion starts at frame {episode.rows[first]}",
        )
    rest = len(episode) - 1 - last
    if rest >= IDLE_S * rate_hz:
        yield (
            "idle_end",
            f"it is idle for its last {rest / rate_hz:.1f} s; the motion ends at frame {episode.rows[last]}",
        )


def _clipped(episode: Episode, robot: _Robot) -> Iterator[tuple[Code, str]]:
    """Yield findings for actions that the guard would clip, which the policy could learn but never execute."""
    profile = robot.profile
    if profile.limits is None or (profile.space == "joint" and profile.action_names != joint_names(profile.state)):
        return
    task = profile.tasks.get(episode.facts.task)
    stride = Stride.of(profile, task.limits if task else None)
    ranges = robot.ranges
    action = episode.action
    steps = np.diff(action, axis=0, append=action[-1:])
    steps[np.diff(episode.segment, append=-1) != 0] = 0
    if profile.space == "tool":
        tools = action.reshape(len(action), len(profile.arm_names), 7)
        moves = steps.reshape(tools.shape)
        rotations = rotation_parts(profile.action_size)
        turns = np.zeros(len(action))
        for t in np.flatnonzero(np.linalg.norm(moves[..., 3:6], axis=2).max(axis=1) > stride.turn_rad):
            between = (rotation_matrix(action[t + 1, r]) @ rotation_matrix(action[t, r]).T for r in rotations)
            turns[t] = max(float(np.linalg.norm(rotation_vector(matrix))) for matrix in between)
        outside = (tools[..., :3] < ranges.box[0] - _SWAY_M) | (tools[..., :3] > ranges.box[1] + _SWAY_M)
        past = {
            "the tool's speed": np.linalg.norm(moves[..., :3], axis=2).max(axis=1) > stride.tool_m + _SWAY_M,
            "the tool's turning speed": turns > _OVER * stride.turn_rad,
            "the gripper's speed": np.abs(moves[..., 6]).max(axis=1) > _OVER * stride.gripper,
            "the workspace": outside.any(axis=(1, 2)),
        }
    else:
        gripper = Grippers.of(profile).mask
        fast = np.abs(steps) > _OVER * np.where(gripper, stride.gripper, stride.joint_rad)
        past = {
            "a joint's speed": fast[:, ~gripper].any(axis=1),
            "the gripper's speed": fast[:, gripper].any(axis=1),
            "a joint's range": ((action < ranges.low - 0.005) | (action > ranges.high + 0.005)).any(axis=1),
        }
    for limit, mask in past.items():
        if mask.any():
            where = _frames(episode, _runs(mask))
            yield "guard_would_clip", f"the guard would clip {mask.sum()} steps that pass {limit}, in {where}"


def _echoes(episode: Episode, profile: Profile) -> Iterator[tuple[Code, str]]:
    """Yield findings for measured values that were stored as the command.

    A policy that learns them commands the robot to stay where it is.
    """
    person = episode.valid & (episode.source != Source.POLICY)
    shared = [name for name in profile.action_names if name in profile.state_names]
    state = episode.state[:, [profile.state_names.index(name) for name in shared]]
    action = episode.action[:-1, [profile.action_names.index(name) for name in shared]]
    steps = _distances(np.diff(state, axis=0), profile)
    moving = person[:-1, None] & (steps > 100 * CONSTANT_RANGE)
    moves = moving.sum(axis=0)
    for words, measured in (("the state", state[:-1]), ("the next frame's state", state[1:])):
        repeats = (moving & (_distances(action - measured, profile) <= 0.01 * steps)).sum(axis=0)
        names = [shared[i] for i in np.flatnonzero((moves >= 5) & (repeats >= _ECHO_SHARE * moves))]
        if names:
            yield "action_repeats_state", f"the action merely repeats {words} in {', '.join(names)}"


def _distances(differences: Floats, profile: Profile) -> Floats:
    """Return the magnitudes [frames, dimensions]. Each coordinate of a tool's position gets the norm of all three.

    An operator who lifts a tool straight up from where it is repeats its x and y, and still gives a real command.
    """
    distances = np.abs(differences)
    if profile.space == "tool":
        for start in range(0, profile.action_size, PER_ARM):
            position = slice(start, start + 3)
            distances[:, position] = np.linalg.norm(differences[:, position], axis=1, keepdims=True)
    return distances


def _orphans(dataset: Dataset) -> Iterator[Finding]:
    present = {episode.path.stem for episode in (*dataset.recordings, *dataset)}
    for episode_id in sorted(edits_in_force(dataset.path).keys() - present):
        yield Finding(code="orphan_edit", episode_id=episode_id, message="it has edits, but is not in the dataset")

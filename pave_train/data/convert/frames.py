"""From ticks to frames: attach each tick's observation, judge it, and number the segments."""

from __future__ import annotations

from collections.abc import Callable, Iterable

import numpy as np

from pave_core.arrays import Bools, Floats, Ints
from pave_core.episode import STEP_TOPIC, EpisodeFacts, Kind
from pave_core.errors import InvalidFrameError
from pave_core.observation import Observation, in_space
from pave_core.profile import Profile, joint_names
from pave_train.data.convert.image_check import check_image
from pave_train.data.convert.spool import Spool, SpooledImages
from pave_train.data.convert.ticks.timeline import Tick, Timeline
from pave_train.data.layout import Frames, Images

Observe = Callable[[int], Observation]
"""A function that returns the observation of the frame with a given index, or raises `InvalidFrameError`."""


def build_frames(
    profile: Profile, timeline: Timeline, observe: Observe, spool: Spool, order: Iterable[int]
) -> tuple[Frames, Images]:
    """Build one frame for every tick, visiting the ticks' indices in `order`. The images are kept in `spool`.

    A frame that cannot be built keeps its place: it is invalid, with NaN for its numbers, and has the reason.
    """
    ticks = timeline.ticks
    sizes = profile.state_size, len(joint_names(profile.state)), len(joint_names(profile.posture))
    state, joints, posture = (np.full((len(ticks), size), np.nan) for size in sizes)
    action, action_asked = np.full((2, len(ticks), profile.action_size), np.nan)
    images = {camera: SpooledImages(spool, len(ticks)) for camera in profile.cameras}
    reasons = [""] * len(ticks)
    checked = dict[str, bytes]()
    for t in order:
        tick = ticks[t]
        try:
            if tick.fault:
                raise InvalidFrameError(tick.fault)
            observation = observe(t)
            for camera, image in observation.images.items():
                if image != checked.get(camera):
                    check_image(profile.cameras[camera].topic, image)
                    checked[camera] = image
            _check_posture(observation, profile, timeline.facts)
            if timeline.actions_are_joints:
                action[t] = action_asked[t] = in_space(profile, tick.action, observation.posture)
            else:
                action[t] = _checked_action(tick.action, profile)
                if len(tick.action_asked) == profile.action_size:
                    action_asked[t] = tick.action_asked
        except InvalidFrameError as error:
            reasons[t] = str(error)
            continue
        state[t] = observation.state
        joints[t] = observation.joints
        posture[t] = observation.posture
        for camera, image in observation.images.items():
            images[camera][t] = image

    valid = np.array([not reason for reason in reasons])
    frames = Frames(
        time_ns=np.array([tick.time_ns for tick in ticks], dtype=np.int64),
        state=state,
        action=action,
        valid=valid,
        joints=joints,
        posture=posture,
        action_asked=action_asked,
        chunk_id=np.array([tick.chunk_id for tick in ticks], dtype=np.int64),
        chunk_index=np.array([tick.chunk_index for tick in ticks], dtype=np.int64),
        source=np.array([tick.source for tick in ticks], dtype=np.str_),
        policy_id=np.array([tick.policy_id for tick in ticks], dtype=np.str_),
        segment=_segments(ticks, valid),
        invalid_reason=np.array(reasons, dtype=np.str_),
    )
    return frames, images


def _check_posture(observation: Observation, profile: Profile, facts: EpisodeFacts) -> None:
    """Reject a demonstration's frame that is out of the task's posture. In a rollout, the guard stops the robot."""
    task = profile.tasks.get(facts.task)
    if facts.kind != Kind.DEMONSTRATION or task is None:
        return
    for name, measured_rad in zip(joint_names(profile.posture), observation.posture.tolist(), strict=True):
        if name in task.posture and abs(measured_rad - task.posture[name]) > task.posture_tolerance_rad:
            raise InvalidFrameError(f"{name}: more than {task.posture_tolerance_rad:g} rad from the task's posture")


def _checked_action(action: Floats, profile: Profile) -> Floats:
    if len(action) != profile.action_size:
        raise InvalidFrameError(f"{STEP_TOPIC}: the action has {len(action)} values, not {profile.action_size}")
    if not np.isfinite(action).all():
        raise InvalidFrameError(f"{STEP_TOPIC}: a value of the action is not finite")
    return action


def _segments(ticks: list[Tick], valid: Bools) -> Ints:
    segments = np.full(len(ticks), -1, dtype=np.int64)
    count = 0
    for t, tick in enumerate(ticks):
        if valid[t]:
            before = ticks[t - 1]
            same_control = (tick.source, tick.policy_id) == (before.source, before.policy_id)
            count += not (t > 0 and valid[t - 1] and same_control and not tick.breaks)
            segments[t] = count - 1
    return segments

"""Sends a recorded episode's actions through the guard and the driver."""

from __future__ import annotations

import json
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
from mcap import records

from pave_bags.layout import OWN_RECORD
from pave_bags.storage.mcap_scan import Scan, only_mcap
from pave_control.episode_state import EpisodeState
from pave_control.execution.motions import HOME_SPEED_SHARE
from pave_control.safety.command_layout import Grippers, Stride
from pave_control.teleop.takeover import Form
from pave_core.arrays import Floats
from pave_core.episode import BAG_FORMAT_VERSION, EPISODE_TOPIC, STEP_TOPIC, EpisodeFacts, EventKind
from pave_core.errors import PaveError, reason
from pave_core.io.files import Model, validate
from pave_core.messages import wire
from pave_core.messages.ros_types import typestore
from pave_core.observation import Message
from pave_core.profile import Profile
from pave_core.robots.tool_space import tools_between
from pave_nodes.clients.client import Client
from pave_nodes.clients.steering import Steering

_TARGET_PERIOD_S = 0.02


class Recorded(NamedTuple):
    """The parts of a recorded episode that a replay needs."""

    profile: Profile
    facts: EpisodeFacts
    actions: Floats
    """The actions [frames, action size], as they were sent."""


class Replayed(Model):
    """The output of `pave replay`."""

    episode_id: str
    frames: int
    duration_s: float
    clipped_ticks: int
    """The number of ticks on which the guard changed the action that was asked for."""
    tracking_error_rad: float
    """The largest distance between an arm joint and its new command."""


def read_episode(bag: Path) -> Recorded:
    """Read an episode from one of PAVE's bags, given as its folder or its MCAP file."""
    if not bag.exists():
        raise PaveError(f"{bag}: no such bag")
    store = typestore()
    topics = {}
    profile = None
    facts = None
    steps = list[Message]()
    try:
        with (only_mcap(bag) if bag.is_dir() else bag).open("rb") as file:
            for record in Scan(file):
                if isinstance(record, records.Metadata) and record.name == OWN_RECORD:
                    if record.metadata.get("format_version") != str(BAG_FORMAT_VERSION):
                        raise PaveError(f"{bag}: a later release recorded it; upgrade PAVE")
                    profile = validate(Profile, json.loads(record.metadata["profile"]), bag)
                elif isinstance(record, records.Channel):
                    topics[record.id] = record.topic
                elif isinstance(record, records.Message) and profile and topics[record.channel_id] == STEP_TOPIC:
                    steps.append(store.deserialize_cdr(record.data, "pave_msgs/msg/Step"))
                elif isinstance(record, records.Message) and profile and topics[record.channel_id] == EPISODE_TOPIC:
                    facts = wire.facts_from_message(store.deserialize_cdr(record.data, "pave_msgs/msg/Episode"))
    except OSError as error:
        raise PaveError(f"{bag}: {reason(error)}") from None
    if profile is None or facts is None:
        raise PaveError(f"{bag}: not a bag of an episode that PAVE recorded")
    frames = [step for step in steps if not step.held]
    if not frames:
        raise PaveError(f"{bag}: its episode has no frames")
    # Across a gap, the replay would follow a path that nobody demonstrated.
    if len(steps) <= steps[-1].sequence - steps[0].sequence or not all(step.action_sent.size for step in frames):
        raise PaveError(f"{bag}: some of its actions were not recorded")
    return Recorded(profile, facts, np.array([step.action_sent for step in frames]))


def replay(client: Client, profile: Profile, recorded: Recorded, speed: float) -> Replayed:
    """Move slowly to the first action, then play the rest at `speed`, a fraction of the recorded speed.

    The robot must be armed and idle. A stop or any other event that interrupts the replay raises `PaveError`.
    """
    if recorded.profile.action_names != profile.action_names:
        raise PaveError(f"its actions are those of the profile {recorded.profile.name}, not of {profile.name}")
    steering = Steering(client, profile)
    arms = ~Grippers.of(profile).mask
    posture = steering.need_idle()[1]
    nothing = np.empty(0)
    mismatch = EpisodeState(recorded.profile, recorded.facts, nothing).posture_fault(posture, nothing)
    if mismatch:
        raise PaveError(mismatch)
    path = np.vstack([client.step.action_sent, recorded.actions])
    times_s = _approach_s(profile, path[0], path[1]) + np.arange(-1, len(path) - 1) / recorded.profile.rate_hz / speed
    times_s[0] = 0
    form = Form(profile.space)
    seen = client.step
    clipped = 0
    worst_rad = 0.0
    client.call("take_over", absolute=True)
    first_sequence = client.step.sequence
    started_s = time.monotonic()
    while (elapsed_s := time.monotonic() - started_s) < times_s[-1] + 3 / profile.rate_hz:
        index, share = divmod(min(np.interp(elapsed_s, times_s, range(len(path))), len(path) - 1 - 1e-9), 1)
        start, end = path[int(index) : int(index) + 2]
        steering.send(form, tools_between(start, end, share) if form == Form.TOOL else start + share * (end - start))
        client.pause(_TARGET_PERIOD_S)
        for event in client.events:
            if event.sequence >= first_sequence and (event.kind != EventKind.TAKEOVER or event.cause):
                raise PaveError(f"ended after {elapsed_s:.1f} s by a {event.kind}: {event.cause}".removesuffix(": "))
        if client.step is not seen and (measured := steering.measured()):
            seen = client.step
            clipped += not np.allclose(seen.action_asked, seen.action_sent, atol=1e-3)
            worst_rad = max(worst_rad, np.abs(measured[0] - seen.joint_target)[arms].max())
    client.call("release")
    return Replayed(
        episode_id=recorded.facts.id,
        frames=len(recorded.actions),
        duration_s=round(elapsed_s, 2),
        clipped_ticks=clipped,
        tracking_error_rad=round(worst_rad, 4),
    )


def _approach_s(profile: Profile, start: Floats, end: Floats) -> float:
    """Return how long the slow move from the action `start` to the action `end` should take."""
    stride = Stride.of(profile).slowed(HOME_SPEED_SHARE)
    apart = end - start
    if profile.space == "tool":
        shift_m, turn_rad = np.linalg.norm(apart.reshape(-1, 7)[:, :6].reshape(-1, 2, 3), axis=2).max(axis=0)
        ticks = max(shift_m / stride.tool_m, turn_rad / stride.turn_rad)
    else:  # The tools' limits are not known here, so go slower still.
        ticks = 3 * np.abs(apart)[~Grippers.of(profile).mask].max() / stride.joint_rad
    return 1 + float(ticks) / profile.rate_hz

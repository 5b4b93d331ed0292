"""A first robot profile, guessed from what a bag holds."""

from __future__ import annotations

import json
import math
import re
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import yaml

from pave_bags.bag import Bag
from pave_bags.layout import OWN_RECORD
from pave_bags.sim_clock import CLOCK_TOPIC
from pave_core.errors import PaveError
from pave_core.profile import load_profile
from pave_core.robots import s1
from pave_core.sensing.alignment import MAX_CLOCK_LEAD_NS
from pave_train.data.bags.draft_signals import GRIPPER, Entry, action_entries, state_entries, uncommanded_joints
from pave_train.data.bags.survey import Survey

NOTE = "# Note: "
"""The prefix of each line of a draft that reports a guess or something missing."""
_USUAL_RATE_HZ = 30
_MAX_DELAY_MS = 500
"""A stamp that is further behind its arrival shows another clock rather than a delay."""
_MAX_AGE_MS = 1000
"""The largest `max_age_ms` that a draft proposes. Whether an older message still holds is for the user to say."""
_TRANSPORTS = ("compressed", "ffmpeg", "foxglove", "h264", "h265", "compressed_video")
_PLAIN_WORDS = {"image", "image_raw", "image_rect", "raw", "color", "rgb", "color_compress", *_TRANSPORTS}


def draft_profile(bag: Bag) -> str:
    """Return a profile for the bag as YAML. What cannot be guessed is left empty, with a comment that says so."""
    survey = Survey(bag)
    topics = survey.summary.topics
    own = survey.findings.metadata.get(OWN_RECORD, {}).get("profile")
    if own:
        return "# The profile that this bag was recorded with.\n" + yaml.safe_dump(
            json.loads(own), sort_keys=False, default_flow_style=None, width=120
        )
    if set(load_profile("s1").observation_topics) <= topics.keys():
        lines = ["# The bag has the S1's topics, so the built-in profile fits it.", "extends: s1"]
        if s1.part_topic("arm_left", "joint_space_command_recv") not in topics:
            lines.append("# It lacks the accepted targets, joint_space_command_recv; name its commands under `action`.")
        return "\n".join([*lines, ""])
    if not (survey.cameras or survey.signals):
        raise PaveError(f"{bag.path}: none of its topics holds images, joints, poses or arrays")

    cameras = _cameras(survey)
    state, other_measurements = state_entries(survey)
    action, repeats = action_entries(survey, state)
    lines = [
        "# A draft. Check which topics are state and which are action, and the order of cameras and joints.",
        f"name: {_text(bag.path.resolve().stem)}",
        f"rate_hz: {_rate_hz(survey, cameras, action):g}",
        *_clock_lines(survey),
        "cameras:" if cameras else "cameras: {}  # The bag has no colour images. A profile needs a camera.",
        *(f"  {_text(name)}: {{{_feed(survey, topic, 200)}}}" for name, topic in _camera_names(cameras).items()),
        "state:" if state else "state: []  # The bag has no joints or poses. Name the measured ones.",
        *(f"  - {_entry(survey, entry)}" for entry in state),
        *(f"  # - {_entry(survey, entry)}" for entry in other_measurements),
        "action:" if action else "action: []  # No topic is named like a command. Name it; never the measured state.",
        *(f"  - {_entry(survey, entry)}" for entry in action),
        *(f"  # - {_entry(survey, entry)}  # The same joints again." for entry in repeats),
        *_marker_lines(survey),
        *(NOTE + note for note in _notes(survey, cameras, state, action)),
    ]
    used = {*survey.signals, *survey.markers, *cameras, *([CLOCK_TOPIC] if survey.clock else [])}
    for topic in sorted(topics.keys() - used):
        lines.append(f"# Not used: {_text(topic)}, {_text(survey.unusable.get(topic, survey.summary.types[topic]))}")
    return "\n".join([*lines, ""])


def _text(text: str) -> str:
    """Quote a string from the bag where needed, so that YAML reads it as text on one line."""
    return text if re.fullmatch(r"(?!null\Z)[a-z/][\w/.]*", text, re.ASCII | re.IGNORECASE) else json.dumps(text)


def _rate_hz(survey: Survey, cameras: list[str], action: list[Entry]) -> float:
    """Return the rate of the slowest camera or command stream. Faster frames would only repeat its messages."""
    streams = [entry.topic for entry in action if not entry.on_change]
    rates_hz = [rate_hz for topic in (*cameras, *streams) if (rate_hz := survey.timing(topic).rate_hz)]
    rate_hz = min(min(rates_hz, default=_USUAL_RATE_HZ), 1000)
    return round(rate_hz) if rate_hz >= 5 else rate_hz


def _clock_lines(survey: Survey) -> Iterator[str]:
    if survey.clock is None or survey.clock.is_the_recorders:
        return
    if survey.clock_topic != CLOCK_TOPIC:
        yield f"clock: {_text(survey.clock_topic)}"
    yield (
        f"{NOTE}{_text(survey.clock_topic)}: a simulation ran at {survey.clock.speed:.2f} of real time; "
        "the rate and the frames go by simulated time"
    )


def _cameras(survey: Survey) -> list[str]:
    """Choose one topic for each camera, preferring compressed images to raw ones, and raw ones to video."""
    by_camera = defaultdict[str, list[str]](list)
    for topic in survey.cameras:
        base, _, transport = topic.rpartition("/")
        by_camera[base if transport in _TRANSPORTS else topic].append(topic)
    ranks = {"compressed": 0, "raw": 1}
    return [min(topics, key=lambda topic: ranks.get(survey.cameras[topic], 2)) for topics in by_camera.values()]


def _camera_names(topics: list[str]) -> dict[str, str]:
    by_name = defaultdict[str, list[str]](list)
    for topic in topics:
        words = [word for word in topic.split("/") if word and word not in _PLAIN_WORDS]
        by_name["_".join(words) or "camera"].append(topic)
    return {f"{name}_{i + 1}" if i else name: topic for name, alike in by_name.items() for i, topic in enumerate(alike)}


def _on_another_clock(survey: Survey, topic: str) -> bool:
    delay_ms = survey.timing(topic).clock_offset_ms or 0
    is_plan = topic in survey.signals and survey.signals[topic].path.endswith("points.0.positions")
    # A plan's stamp is when it is to start, which may be a little later.
    most_lead_ms = 2000 if is_plan else MAX_CLOCK_LEAD_NS / 1e6
    return not -most_lead_ms <= delay_ms <= _MAX_DELAY_MS


def _feed(survey: Survey, topic: str, default_age_ms: float) -> str:
    timing = survey.timing(topic)
    parts = [f"topic: {_text(topic)}"]
    delay_ms = timing.clock_offset_ms or 0
    if _on_another_clock(survey, topic):
        parts.append("time: arrival")
        delay_ms = 0
    needed_ms = min(delay_ms + 2e3 / (timing.rate_hz or math.inf), _MAX_AGE_MS)
    if needed_ms > default_age_ms:
        parts.append(f"max_age_ms: {math.ceil(needed_ms / 50) * 50}")
    return ", ".join(parts)


def _entry(survey: Survey, entry: Entry) -> str:
    parts = [_feed(survey, entry.topic, math.inf if entry.on_change else 100)]
    if entry.path != "position" or "," in survey.signals[entry.topic].path:
        parts.append(f"field: {entry.path}")
    if entry.on_change:
        parts.append("on_change: true")
    if entry.initial is not None:
        parts.append(f"initial: {entry.initial!r}")
    if entry.prefix:
        parts.append(f"prefix: {_text(entry.prefix)}")
    parts.append(f"names: [{', '.join(map(_text, entry.names))}]")
    return f"{{{', '.join(parts)}}}"


def _marker_lines(survey: Survey) -> Iterator[str]:
    for topic, key in survey.markers.items():
        values = ", when: [ITS_VALUES_FOR_YES]" if survey.summary.types[topic].endswith("String") else ""
        yield f"# {key}: {{topic: {_text(topic)}{values}}}"
        yield f"{NOTE}{_text(topic)}: by its name it marks {key}; to use it, uncomment `{key}`"


def _notes(survey: Survey, cameras: list[str], state: list[Entry], action: list[Entry]) -> Iterator[str]:
    for topic in cameras:
        if survey.cameras[topic] not in ("raw", "compressed"):
            yield f"{_text(topic)}: it is {survey.cameras[topic]} video, which converts, but a live policy cannot read"
    for topic in dict.fromkeys([*cameras, *(entry.topic for entry in (*state, *action))]):
        if _on_another_clock(survey, topic):
            offset_ms = abs(survey.timing(topic).clock_offset_ms or 0)
            yield f"{_text(topic)}: its stamps are {offset_ms:.0f} ms off the recorder's clock, so it goes by arrival"
    for entry in state:
        largest = np.abs(entry.values[np.isfinite(entry.values)]).max(initial=0)
        if entry.named and largest > 4 * math.pi:
            yield f"{_text(entry.topic)}: it has values up to {largest:.0f}; `scale` would turn degrees into rad"
    for entry in action:
        yield from (f"{_text(entry.topic)}: {remark}" for remark in entry.remarks)
    yield from _uncommanded_notes(survey, state, action)


def _uncommanded_notes(survey: Survey, state: list[Entry], action: list[Entry]) -> Iterator[str]:
    """Yield notes on joints that move without a command, and on ROS actions whose goals were not recorded.

    ROS 2 sends an action's goal by a service, so a bag has only its status and feedback.
    """
    uncommanded = uncommanded_joints(state, action)
    if action and uncommanded:
        names = ", ".join(_text(entry.prefix + name) for entry, name in uncommanded)
        yield f"no topic commands {names}, which moved; a policy would not learn to move them"
    servers = {topic.partition("/_action/")[0] for topic in survey.summary.topics if "/_action/" in topic}
    for server in sorted(servers):
        if not any(_same_namespace(entry.topic, server) for entry in action):
            yield (
                f"{_text(server)}: the goals of this action are not in the bag; record the controller's state, "
                "or publish each goal on a topic too"
            )
    for entry, name in uncommanded:
        if GRIPPER.search(name):
            prefix = f"prefix: {_text(entry.prefix)}, " if entry.prefix else ""
            stand_in = f"{{{_feed(survey, entry.topic, 100)}, {prefix}names: [{_text(name)}]}}"
            yield f"`- {stand_in}` under `action` would take its measured position, which lags and cannot squeeze"


def _same_namespace(topic: str, server: str) -> bool:
    namespace = server.rpartition("/")[0] or server
    return topic.startswith(f"{namespace}/")

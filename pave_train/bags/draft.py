"""A first robot profile, guessed from what a bag holds."""

from __future__ import annotations

import json
import math
import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field

import yaml

from pave_control.bags.decoding import plain_bytes
from pave_control.bags.records import Findings, Record
from pave_core import s1
from pave_core.alignment import MAX_CLOCK_LEAD_NS
from pave_core.bag_layout import OWN_RECORD
from pave_core.errors import PaveError
from pave_core.images import check_whole
from pave_core.observation import Message
from pave_core.profile import load_profile
from pave_core.signals import field_values, names_in
from pave_train.bags.bag import Bag
from pave_train.bags.decoding import decoder
from pave_train.bags.summary import BagSummary, summarise

_LOOKED_AT = 200
"""Of each topic's first messages. Publishers that share a topic all show up in these."""
_USUAL_RATE_HZ = 30
_MAX_DELAY_MS = 500
"""A stamp that is further behind its arrival shows another clock rather than a delay."""
_MAX_AGE_MS = 1000
"""Whether an older message still holds is for the user to say."""
_COMMAND = re.compile(r"command|cmd|target|desired|action|goal|leader|master|setpoint", re.IGNORECASE)
_FIELDS = ("position", "command", "points.0.positions", "pose.pose", "pose", "transform", "twist", "data")
_POSE_NAMES = ("x", "y", "z", "qx", "qy", "qz", "qw")
_PLAIN_WORDS = {"image", "image_raw", "image_rect", "raw", "compressed", "color", "rgb", "color_compress"}


@dataclass
class _Numbers:
    """What one topic offers as a signal."""

    path: str
    """The field, or two with a comma between."""
    size: int
    names: dict[str, None] = field(default_factory=dict)


class _Survey:
    """Sorts topics into cameras, signals and the rest, by their first messages."""

    def __init__(self, bag: Bag) -> None:
        self._bag, self._seen = bag, Counter[str]()
        self.cameras: dict[str, bool] = {}
        """By topic, whether its images are compressed."""
        self.signals: dict[str, _Numbers] = {}
        self.unusable: dict[str, str] = {}

    def look(self, record: Record) -> None:
        topic = record.topic.name
        self._seen[topic] += 1
        if self._seen[topic] > _LOOKED_AT or topic in self.cameras:
            return
        try:
            message = decoder(record.topic, self._bag.definitions)(plain_bytes(record))
            if hasattr(message, "format") or hasattr(message, "encoding"):
                check_whole(topic, message)
                if "depth" not in topic.lower():
                    self.cameras[topic] = hasattr(message, "format")
            elif numbers := self.signals.get(topic) or _numbers(topic, message):
                self.signals[topic] = numbers
                numbers.names.update(dict.fromkeys(names_in(message)))
        except PaveError as error:
            self.unusable[topic] = str(error).removeprefix(f"{topic}: ")


def _numbers(topic: str, message: Message) -> _Numbers | None:
    for path in _FIELDS:
        try:
            size = len(field_values(topic, path, message))
        except PaveError:
            continue
        if 0 < size <= 100:  # More is a map or a cloud.
            whole_pose = path == "position" and hasattr(message, "orientation")
            return _Numbers("position,orientation", 7) if whole_pose else _Numbers(path, size)
    return None


def draft_profile(bag: Bag) -> str:
    """The text of a profile. What could not be guessed is left empty, under a comment that says so."""
    findings, survey = Findings(), _Survey(bag)
    summary = summarise(bag, findings, survey.look)
    if own := findings.metadata.get(OWN_RECORD, {}).get("profile"):
        return "# The profile that this bag was recorded with.\n" + yaml.safe_dump(
            json.loads(own), sort_keys=False, default_flow_style=None, width=120
        )
    if set(load_profile("s1").observation_topics) <= summary.topics.keys():
        lines = ["# The bag has the S1's topics, so the built-in profile fits it.", "extends: s1"]
        if s1.part_topic("arm_left", "joint_space_command_recv") not in summary.topics:
            lines.append("# It lacks the accepted targets, joint_space_command_recv; name its commands under `action`.")
        return "\n".join([*lines, ""])

    cameras = [topic for topic in survey.cameras if not survey.cameras.get(f"{topic}/compressed")]
    actions = [topic for topic in survey.signals if _COMMAND.search(topic)]
    measured = [topic for topic in survey.signals if topic not in actions]
    joints = [topic for topic in measured if survey.signals[topic].path == "position"]
    if not (cameras or survey.signals):
        raise PaveError(f"{bag.path}: none of its topics holds images, joints, poses or arrays")
    lines = [
        "# A draft. Check which topics are state and which are action, and the order of cameras and joints.",
        f"name: {_text(bag.path.resolve().stem)}",
        f"rate_hz: {_rate_hz(summary, cameras, actions):g}",
        "cameras:" if cameras else "cameras: {}  # The bag has no colour images. A profile needs a camera.",
        *(f"  {_text(name)}: {{{_feed(summary, topic, 200)}}}" for name, topic in _camera_names(cameras).items()),
        "state:" if measured else "state: []  # The bag has no joints or poses. Name the measured ones.",
        *_entries(summary, survey, joints or measured),
        *(f"  # {line.lstrip()}" for line in _entries(summary, survey, measured) if joints and "field:" in line),
        "action:" if actions else "action: []  # No topic is named like a command. Name it; never the measured state.",
        *_entries(summary, survey, actions),
    ]
    for topic in sorted(summary.topics.keys() - survey.signals.keys() - {*cameras}):
        lines.append(f"# Not used: {_text(topic)}, {_text(survey.unusable.get(topic, summary.types[topic]))}")
    return "\n".join([*lines, ""])


def _text(text: str) -> str:
    """A bag's own text, such that YAML reads it as text on one line."""
    return text if re.fullmatch(r"(?!null\Z)[a-z/][\w/.]*", text, re.ASCII | re.IGNORECASE) else json.dumps(text)


def _rate_hz(summary: BagSummary, cameras: list[str], actions: list[str]) -> float:
    """Any faster than the slowest camera or command, frames would only repeat them."""
    rates_hz = [rate_hz for topic in (*cameras, *actions) if (rate_hz := summary.timing[topic].rate_hz)]
    rate_hz = min(min(rates_hz, default=_USUAL_RATE_HZ), 1000)
    return round(rate_hz) if rate_hz >= 5 else rate_hz


def _camera_names(topics: list[str]) -> dict[str, str]:
    by_name = defaultdict[str, list[str]](list)
    for topic in topics:
        words = [word for word in topic.split("/") if word and word not in _PLAIN_WORDS]
        by_name["_".join(words) or "camera"].append(topic)
    return {f"{name}_{i + 1}" if i else name: topic for name, alike in by_name.items() for i, topic in enumerate(alike)}


def _feed(summary: BagSummary, topic: str, default_age_ms: float) -> str:
    timing, parts = summary.timing[topic], [f"topic: {_text(topic)}"]
    delay_ms = timing.clock_offset_ms or 0
    if not -MAX_CLOCK_LEAD_NS / 1e6 <= delay_ms <= _MAX_DELAY_MS:
        parts.append("time: arrival")
        delay_ms = 0
    needed_ms = min(delay_ms + 2e3 / (timing.rate_hz or math.inf), _MAX_AGE_MS)
    if needed_ms > default_age_ms:
        parts.append(f"max_age_ms: {math.ceil(needed_ms / 50) * 50}")
    return ", ".join(parts)


def _entries(summary: BagSummary, survey: _Survey, topics: list[str]) -> list[str]:
    lines, taken = [], set[str]()
    for topic in topics:
        numbers, stem = survey.signals[topic], re.sub(r"\W+", "_", topic).strip("_")
        pose = numbers.size == 7 and re.search("pose|transform|orientation", numbers.path)
        names = list(numbers.names) or [f"{stem}_{x}" for x in (_POSE_NAMES if pose else range(1, numbers.size + 1))]
        prefix = f"prefix: {_text(stem + '_')}, " * bool(taken & set(names))
        taken.update(names)
        parts = zip(numbers.path.split(","), (names[:3], names[3:]) if "," in numbers.path else [names], strict=True)
        for path, part in parts:
            where = f"field: {path}, " * (path != "position" or "," in numbers.path)
            lines.append(f"  - {{{_feed(summary, topic, 100)}, {where}{prefix}names: [{', '.join(map(_text, part))}]}}")
    return lines

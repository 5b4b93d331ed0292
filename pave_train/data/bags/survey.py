"""What each topic of a bag could be in a profile: a camera, a measurement, a command or nothing."""

from __future__ import annotations

import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from pave_bags.bag import Bag
from pave_bags.sim_clock import CLOCK_TOPIC, CLOCK_TYPE, READING_INTERVAL_NS, SimClock
from pave_bags.storage.decoding import plain_bytes
from pave_bags.storage.records import Findings, Record
from pave_bags.timing import Timing, TopicTimes, measure
from pave_core.arrays import Floats, Ints
from pave_core.errors import InvalidFrameError, PaveError
from pave_core.observation import Message
from pave_core.sensing.images import check_whole, video_codec
from pave_core.sensing.signals import field_values, names_along
from pave_train.data.bags.decoding import decoder
from pave_train.data.bags.summary import summarise

_LOOKED_AT = 200
"""How many of a topic's first messages are examined to find out what it holds."""
_KEPT_COMMANDS = 50_000
_KEPT_MEASUREMENTS = 2000
_COMMAND = re.compile(r"command|cmd|target|desired|action|goal|leader|master|setpoint|reference", re.IGNORECASE)
_REFERENCES = ("reference.positions", "desired.positions", "dof_states.reference", "set_point")
"""The fields in which a controller's state gives the position that it is steering to."""
_ACTION_FIELDS = (
    "feedback.desired.positions",
    "request.0.goal.command.position",
    "goal.command.position",
    "goal.trajectory.points.0.positions",
)
"""The fields in which the topics of a ROS action hold a command. The rest of its feedback is measured."""
_FIELDS = ("position", "command", "points.0.positions", "values", "pose.pose", "pose", "transform", "twist", "data")
MARKER_WORDS = {
    "episodes": re.compile(r"episode|recording", re.IGNORECASE),
    "takeovers": re.compile(r"interven|take_?over|correction|override", re.IGNORECASE),
}
_MARKER_TYPES = re.compile(r"std_msgs/(msg/)?(Bool|String|Empty|U?Int\d+)")


@dataclass
class Numbers:
    """What one topic offers as a signal."""

    topic: str
    path: str
    """The path of the field that holds the numbers, or two paths separated by a comma."""
    size: int
    records: list[Record] = field(default_factory=list)
    """The records that are kept: the first commands, or measurements from all over the bag."""
    stride: int = 1

    @cached_property
    def is_reference(self) -> bool:
        return self.path in _REFERENCES

    @cached_property
    def is_command(self) -> bool:
        is_plan = self.path.endswith("points.0.positions")
        return self.is_reference or is_plan or self.path in _ACTION_FIELDS or bool(_COMMAND.search(self.topic))

    def keep(self, record: Record, number: int) -> None:
        """Keep the topic's `number`th message if it belongs in the sample, which has a bounded size."""
        if self.is_command:
            if len(self.records) < _KEPT_COMMANDS:
                self.records.append(record)
        elif number <= _LOOKED_AT or number % self.stride == 0:
            self.records.append(record)
            if len(self.records) > _KEPT_MEASUREMENTS:
                # Publishers that share a topic all show up in its first messages, and an odd stride meets them in turn.
                self.records[_LOOKED_AT:] = self.records[_LOOKED_AT::3]
                self.stride *= 3


@dataclass(frozen=True)
class Series:
    """A topic's numbers over time."""

    names: tuple[str, ...]
    """The joints' names; empty if the messages name none."""
    arrivals_ns: Ints
    values: Floats
    """[messages, numbers] The values, with NaN where a message lacks a joint."""
    messages: list[Message]


class Survey:
    """A bag that has been read for a draft."""

    def __init__(self, bag: Bag) -> None:
        self._bag = bag
        self._seen = defaultdict[str, int](int)
        self._times: dict[str, TopicTimes] = {}
        self._readings: list[tuple[int, int]] = []
        self._series: dict[str, Series] = {}
        self.cameras: dict[str, str] = {}
        """The format of each camera topic: `raw`, `compressed`, or the codec of a video."""
        self.signals: dict[str, Numbers] = {}
        self.markers: dict[str, str] = {}
        """For each topic named like a marker, the profile key that its name suggests: `episodes` or `takeovers`."""
        self.unusable: dict[str, str] = {}
        self.findings = Findings()
        self.summary = summarise(bag, self.findings, self._look)
        self.clock_topic = CLOCK_TOPIC
        self.clock = self._find_clock()
        """The simulation's clock; None unless the robot's messages are stamped in simulated time."""

    def series(self, topic: str) -> Series:
        """Return the messages that were kept of a signal, decoded and in order of arrival."""
        if topic not in self._series:
            self._series[topic] = self._decode(self.signals[topic])
        return self._series[topic]

    def arrivals_ns(self, topic: str) -> Ints:
        """Return the arrival times of all of a topic's messages, sorted, on the recorder's clock."""
        return np.sort(self._times[topic].arrivals_ns)

    def timing(self, topic: str) -> Timing:
        """Measure the timing of a topic's messages on the clock that conversion will use."""
        if self.clock is None:
            return self.summary.timing[topic]
        arrivals_ns, stamps_ns = self._arrivals_and_stamps_ns(topic)
        if self.clock.is_the_recorders:
            # A slow clock makes messages seem to arrive in bursts, and before their stamps.
            latest_ns = arrivals_ns + 2 * self.clock.period_ns
            return measure(np.where(stamps_ns <= latest_ns, np.maximum(arrivals_ns, stamps_ns), arrivals_ns), stamps_ns)
        before_reset = arrivals_ns <= self._readings[-1][0]
        if before_reset.sum() > 1:
            arrivals_ns = arrivals_ns[before_reset]
            stamps_ns = stamps_ns[before_reset]
        return measure(*self.clock.convert(arrivals_ns, stamps_ns))

    def _message(self, record: Record) -> Message:
        return decoder(record.topic, self._bag.definitions)(plain_bytes(record))

    def _look(self, record: Record) -> None:
        topic = record.topic.name
        data = plain_bytes(record)
        if topic not in self._times:
            self._times[topic] = TopicTimes(data, record.topic.encoding)
        self._times[topic].add(record.arrival_ns, data)
        self._seen[topic] += 1
        try:
            if topic == CLOCK_TOPIC and record.topic.type == CLOCK_TYPE:
                self._read_clock(record)
            elif self._seen[topic] <= _LOOKED_AT and not (topic in self.cameras or topic in self.signals):
                self._classify(record)
        except PaveError as error:
            self.unusable[topic] = str(error).removeprefix(f"{topic}: ")
        if topic in self.signals:
            self.signals[topic].keep(record, self._seen[topic])

    def _read_clock(self, record: Record) -> None:
        if not self._readings or abs(record.arrival_ns - self._readings[-1][0]) >= READING_INTERVAL_NS:
            clock = self._message(record).clock
            self._readings.append((record.arrival_ns, clock.sec * 1_000_000_000 + clock.nanosec))

    def _classify(self, record: Record) -> None:
        topic = record.topic.name
        for key, words in MARKER_WORDS.items():
            if words.search(topic) and _MARKER_TYPES.fullmatch(record.topic.type):
                self.markers[topic] = key
                return
        message = self._message(record)
        if hasattr(message, "format") or hasattr(message, "encoding"):
            codec = video_codec(message)
            if codec is None:
                check_whole(topic, message)
            if "depth" not in topic.lower() and not str(getattr(message, "format", "")).startswith("16UC1"):
                self.cameras[topic] = codec or ("compressed" if hasattr(message, "format") else "raw")
        elif numbers := _numbers(topic, message):
            self.signals[topic] = numbers

    def _decode(self, numbers: Numbers) -> Series:
        arrivals_ns = []
        messages = []
        rows: list[dict[str | int, float]] = []
        for record in sorted(numbers.records, key=lambda record: record.arrival_ns):
            with suppress(InvalidFrameError):
                message = self._message(record)
                paths = numbers.path.split(",")
                values = np.concatenate([field_values(numbers.topic, path, message) for path in paths])
                keys = names_along(paths[0], message) or range(numbers.size)
                if len(keys) == len(values):
                    rows.append(dict(zip(keys, values.tolist(), strict=True)))
                    arrivals_ns.append(record.arrival_ns)
                    messages.append(message)
        names = tuple(dict.fromkeys(key for row in rows for key in row if isinstance(key, str)))
        columns = names or range(numbers.size)
        table = np.array([[row.get(key, np.nan) for key in columns] for row in rows]).reshape(len(rows), len(columns))
        return Series(names, np.array(arrivals_ns, np.int64), table, messages)

    def _arrivals_and_stamps_ns(self, topic: str) -> tuple[Ints, Ints]:
        times = self._times[topic]
        return times.arrivals_ns, times.stamps_ns(decoder(self.findings.topics[topic], self._bag.definitions))

    def _find_clock(self) -> SimClock | None:
        measured = [topic for topic, numbers in self.signals.items() if not numbers.is_command]
        if not self._readings:
            return self._clock_of_stamps([topic for topic in measured if self.signals[topic].path == "position"])
        clock = self._first_run()
        if clock is None or clock.is_the_recorders:
            return clock
        until_ns = self._readings[-1][0]
        for topic in (*measured, *self.cameras):
            arrivals_ns, stamps_ns = self._arrivals_and_stamps_ns(topic)
            if clock.stamped(arrivals_ns[arrivals_ns <= until_ns], stamps_ns[arrivals_ns <= until_ns]):
                return clock
        return None

    def _first_run(self) -> SimClock | None:
        """Return the clock up to the simulation's first reset, and drop the readings after that."""
        arrivals_ns, times_ns = np.array(self._readings, np.int64).T
        resets = np.flatnonzero((np.diff(times_ns) < 0) | (np.diff(arrivals_ns) < 0))
        count = resets[0] + 1 if len(resets) else len(times_ns)
        del self._readings[count:]
        return SimClock(arrivals_ns[:count], times_ns[:count]) if count > 1 else None

    def _clock_of_stamps(self, topics: list[str]) -> SimClock | None:
        """Derive a simulation's clock from stamps that steadily run slower or faster than the recorder's clock.

        This is the only sign of a simulation in a bag without `/clock`.
        """
        for topic in topics:
            arrivals_ns, stamps_ns = self._arrivals_and_stamps_ns(topic)
            if len(stamps_ns) < 20 or not stamps_ns.all():
                continue
            # Over several messages, so that jitter and bursts cancel out.
            step = len(stamps_ns) // 10
            speed = np.median(np.diff(stamps_ns[::step]) / np.maximum(np.diff(arrivals_ns[::step]), 1))
            if speed > 0 and abs(speed - 1) > 0.05 and np.median(np.abs(arrivals_ns - stamps_ns)) > 1e9:
                self.clock_topic = topic
                self._readings = list(zip(arrivals_ns.tolist(), stamps_ns.tolist(), strict=True))
                return self._first_run()
        return None


def _numbers(topic: str, message: Message) -> Numbers | None:
    for path in _ACTION_FIELDS if "/_action/" in topic else (*_REFERENCES, *_ACTION_FIELDS, *_FIELDS):
        if not hasattr(message, path.partition(".")[0]):
            continue
        try:
            size = len(field_values(topic, path, message))
        except PaveError:
            continue
        if 0 < size <= 100:  # A larger array is a map or a point cloud.
            whole_pose = path == "position" and hasattr(message, "orientation")
            return Numbers(topic, "position,orientation", 7) if whole_pose else Numbers(topic, path, size)
    return None

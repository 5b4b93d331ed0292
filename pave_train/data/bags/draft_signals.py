"""Guessing a profile's state and action from the numbers in a bag."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace

import numpy as np

from pave_core.arrays import Floats, Ints
from pave_core.sensing.signals import field_at
from pave_train.data.bags.survey import Series, Survey

GRIPPER = re.compile(r"grip|finger|jaw|knuckle|claw", re.IGNORECASE)
_POSE_NAMES = ("x", "y", "z", "qx", "qy", "qz", "qw")
_NO_POSITION = re.compile(r"vel|effort|torque|twist|wrench", re.IGNORECASE)
_SLOWEST_STREAM_NS = 340_000_000
"""Commands that are usually further apart than this are events, and set no frame rate."""
_MOVES = 0.01
"""A joint counts as moving if it travels further than this, in rad or m."""


@dataclass
class Entry:
    """A signal in a draft."""

    topic: str
    path: str
    names: list[str]
    arrivals_ns: Ints
    values: Floats
    """[messages, names] The values in the messages that the survey kept."""
    named: bool
    """Whether the names are those in the messages."""
    prefix: str = ""
    on_change: bool = False
    initial: float | None = None
    remarks: list[str] = field(default_factory=list)

    @property
    def joints(self) -> list[str]:
        """The names with their prefix, as the rest of the profile refers to them."""
        return [self.prefix + name for name in self.names]


def state_entries(survey: Survey) -> tuple[list[Entry], list[Entry]]:
    """Return the entries of the state, and the other measurements that the user may want to add to it."""
    measured = [topic for topic, numbers in survey.signals.items() if not numbers.is_command]
    joints = [topic for topic in measured if survey.signals[topic].path == "position"]
    entries = [entry for topic in joints or measured for entry in _entries(survey, topic)]
    others = [entry for topic in measured if joints and topic not in joints for entry in _entries(survey, topic)]
    if not joints and (feedback := _controller_feedback(survey)):
        others = entries
        entries = feedback
    _tell_apart(entries)
    return entries, others


def action_entries(survey: Survey, state: list[Entry]) -> tuple[list[Entry], list[Entry]]:
    """Return the entries of the action, and the commands that were left out because they repeat a part of it."""
    topics = [topic for topic, numbers in survey.signals.items() if numbers.is_command]
    candidates = [part for topic in topics for entry in _entries(survey, topic) for part in _by_publisher(entry)]
    for entry in candidates:
        if entry.named:
            entry.prefix = _prefix_of_its_arm(entry, state)
        elif not _NO_POSITION.search(entry.topic + entry.path):
            _name_by_motion(entry, state)
    chosen: list[Entry] = []
    repeats: list[Entry] = []
    measured = {joint for entry in state for joint in entry.joints}
    for entry in sorted(candidates, key=lambda entry: _preference(survey, entry)):
        commanded = {joint for other in chosen for joint in other.joints}
        same_controller = any(
            _controller(other.topic) == _controller(entry.topic) and set(entry.names) <= set(other.names)
            for other in chosen
        )
        is_repeat = same_controller or set(entry.joints) <= commanded & measured
        (repeats if is_repeat else chosen).append(entry)
    place = {joint: i for i, joint in enumerate(joint for entry in state for joint in entry.joints)}
    chosen.sort(key=lambda entry: min(place.get(joint, len(place)) for joint in entry.joints))
    _tell_apart(chosen)
    for entry in (*chosen, *repeats):
        _judge_timing(survey, entry, chosen, state)
    return chosen, repeats


def uncommanded_joints(state: list[Entry], action: list[Entry]) -> list[tuple[Entry, str]]:
    """Return the entry and name of each state joint that moves although the action does not command it.

    The list is empty unless every joint of the action has been matched with one of the state.
    """
    commanded = {joint for entry in action for joint in entry.joints}
    if not commanded <= {joint for entry in state for joint in entry.joints}:
        return []
    return [
        (entry, name)
        for entry in state
        for name, column in zip(entry.names, entry.values.T, strict=True)
        if entry.prefix + name not in commanded and _travel(column) > _MOVES
    ]


def _stem(topic: str) -> str:
    return re.sub(r"\W+", "_", topic).strip("_")


def _travel(column: Floats) -> float:
    finite = column[np.isfinite(column)]
    return float(np.ptp(finite)) if len(finite) else 0


def _entries(survey: Survey, topic: str) -> list[Entry]:
    numbers = survey.signals[topic]
    series = survey.series(topic)
    if not series.messages:
        return []
    is_pose = numbers.size == 7 and re.search("pose|transform|orientation", numbers.path)
    endings = _POSE_NAMES if is_pose else range(1, numbers.size + 1)
    names = list(series.names) or [f"{_stem(topic)}_{ending}" for ending in endings]
    parts = [slice(3), slice(3, None)] if "," in numbers.path else [slice(None)]
    return [
        Entry(
            topic=topic,
            path=path,
            names=names[part],
            arrivals_ns=series.arrivals_ns,
            values=series.values[:, part],
            named=bool(series.names),
        )
        for path, part in zip(numbers.path.split(","), parts, strict=True)
    ]


def _controller_feedback(survey: Survey) -> list[Entry]:
    """Return entries for the measured joints in the state of each trajectory controller."""
    entries: list[Entry] = []
    for topic, numbers in survey.signals.items():
        path = {"reference.positions": "feedback.positions", "desired.positions": "actual.positions"}.get(numbers.path)
        if path and not any(_controller(other.topic) == _controller(topic) for other in entries):
            entries += [replace(entry, path=path) for entry in _entries(survey, topic)]
    return entries


def _tell_apart(entries: list[Entry]) -> None:
    """Give a prefix to each entry that repeats a name."""
    taken = set[str]()
    for entry in entries:
        if taken.intersection(entry.joints):
            entry.prefix = f"{_stem(entry.topic)}_"
        taken.update(entry.joints)


def _by_publisher(entry: Entry) -> list[Entry]:
    """Split a topic's joints into the groups that never share a message, such as an arm's and a gripper's."""
    present = ~np.isnan(entry.values)
    if not entry.named or not present.any():
        return [entry]
    groups: list[set[int]] = []
    for pattern in np.unique(present[present.any(axis=1)], axis=0):
        columns = set(np.flatnonzero(pattern).tolist())
        joined = columns.union(*(group for group in groups if group & columns))
        groups = [*(group for group in groups if not group & columns), joined]
    parts = []
    for group in sorted(map(sorted, groups)):
        rows = present[:, group].any(axis=1)
        names = [entry.names[column] for column in group]
        values = entry.values[rows][:, group]
        parts.append(
            Entry(
                topic=entry.topic,
                path=entry.path,
                names=names,
                arrivals_ns=entry.arrivals_ns[rows],
                values=values,
                named=True,
            )
        )
    return parts


def _prefix_of_its_arm(command: Entry, state: list[Entry]) -> str:
    """Return the prefix of the arm that a command belongs to.

    Where two arms give their joints the same names, it is the arm whose topic is most like the command's.
    """
    arms = [entry for entry in state if set(command.names) <= set(entry.names)]
    words = set(re.split(r"[/_]", command.topic))

    def shared_words(arm: Entry) -> int:
        return len(words.intersection(re.split(r"[/_]", arm.topic)))

    return max(arms, key=shared_words).prefix if arms else ""


def _held(command: Entry, times_ns: Ints) -> Floats:
    """Return the command in force at each time, as [times, names]. It is NaN before the first command."""
    rows = command.arrivals_ns.searchsorted(times_ns, "right") - 1
    return np.where(rows[:, None] >= 0, command.values[rows], np.nan)


def _name_by_motion(command: Entry, state: list[Entry]) -> None:
    """Name an array's numbers after the joints that follow them. Their order is the controller's, which no bag has."""
    from scipy.optimize import linear_sum_assignment

    joints = [joint for entry in state for joint in entry.joints]
    if len(joints) < len(command.names):
        return
    errors = np.concatenate([_following_errors(command, entry) for entry in state], axis=1)
    rows, columns = linear_sum_assignment(np.minimum(errors, 1e9))
    if np.isfinite(errors[rows, columns]).all():
        command.names = [joints[column] for column in columns]
        command.remarks.append("its numbers have no names, and were named after the joints that follow them")


def _following_errors(command: Entry, measured: Entry) -> Floats:
    """Return the mean distance [commanded, measured] of each joint from each command; inf if it does not follow."""
    errors = np.full((len(command.names), len(measured.names)), np.inf)
    held = _held(command, measured.arrivals_ns)
    # The survey may not have kept the commands that came later.
    held[measured.arrivals_ns > command.arrivals_ns[-1] + 2_000_000_000] = np.nan
    for i, targets in enumerate(held.T):
        for j, positions in enumerate(measured.values.T):
            both = np.isfinite(targets) & np.isfinite(positions)
            if both.any():
                # The first command may be all that moves a joint.
                travel = _travel(np.append(targets[both], positions[both][0]))
                error = np.abs(targets - positions)[both].mean()
                if error <= 0.25 * travel + 0.015 and _travel(positions) >= 0.25 * travel - 0.004:
                    errors[i, j] = error
    return errors


def _controller(topic: str) -> str:
    """Return the namespace of a controller's topic or action."""
    name = re.sub(r"/_action/.*|/(?:feedback|goal)$", "", topic)
    return name.rpartition("/")[0] or topic


def _preference(survey: Survey, entry: Entry) -> tuple[int, int]:
    """Return a sort key that puts the best source of commands first.

    A controller's reference is the best, because it shows what became of every command, including an action's goal.
    """
    if survey.signals[entry.topic].is_reference:
        rank = 0
    elif re.search("leader|master", entry.topic, re.IGNORECASE):
        rank = 3
    else:
        rank = 2 if entry.path.startswith("feedback.") else 1
    return rank, -len(entry.arrivals_ns)


def _judge_timing(survey: Survey, entry: Entry, action: list[Entry], state: list[Entry]) -> None:
    if survey.signals[entry.topic].is_reference or "twist" in entry.path:
        return  # A reference is published steadily, and a base stops by itself when its commands do.
    entry.on_change = not _is_stream(survey, entry, action)
    if entry.path.endswith("points.0.positions"):
        if entry.on_change or _most_points(entry, survey.series(entry.topic)) > 1:
            entry.path = entry.path.replace("points.0.", "points.")
            entry.on_change = True
            entry.remarks.append("the action follows its plans, as the trajectory controller does")
    elif entry.on_change:
        entry.remarks.append(f"its {len(entry.arrivals_ns)} commands seem to be sent on change, so each stays in force")
    measured = {joint for each in state for joint in each.joints}
    if entry.on_change and not set(entry.joints) <= measured:
        entry.initial = _initial_gripper_command(entry, state)
        if entry.initial is None:
            entry.remarks.append("frames before its first command are masked, unless you give it `initial`")
        else:
            entry.remarks.append("`initial` is a guess: the command under which the gripper is as it was at the start")


def _most_points(entry: Entry, series: Series) -> int:
    path = entry.path.removesuffix(".0.positions")
    return max(len(field_at(entry.topic, path, message)) for message in series.messages)


def _is_stream(survey: Survey, entry: Entry, action: list[Entry]) -> bool:
    """Return whether a command is repeated for as long as the robot works, so that a pause means lost messages."""
    intervals_ns = np.diff(entry.arrivals_ns)
    if not intervals_ns.any():
        return False
    speed = 1 if survey.clock is None else survey.clock.speed
    usual_ns = float(np.quantile(intervals_ns, 0.6))
    if usual_ns * speed > _SLOWEST_STREAM_NS:
        return False
    own_ns = np.ptp(survey.arrivals_ns(entry.topic))
    if len(entry.arrivals_ns) < len(survey.series(entry.topic).arrivals_ns):
        own_ns = np.ptp(entry.arrivals_ns) * own_ns / max(1, np.ptp(survey.series(entry.topic).arrivals_ns))
    working_ns = max(np.ptp(survey.arrivals_ns(other.topic)) for other in (entry, *action))
    is_short = len(intervals_ns) < 10 and own_ns < survey.summary.duration_s * 1e9 / 2
    if is_short or own_ns < 0.8 * working_ns:
        return False
    pauses = intervals_ns > max(1.6 * usual_ns, 2 * np.quantile(intervals_ns, 0.9) / 3, 20e6)
    if intervals_ns[pauses].sum() <= 0.1 * intervals_ns.sum() and intervals_ns.max() * speed < 500e6:
        return True
    # After a loss the commands have moved on, while after a rest they go on from where they were.
    steps = np.nan_to_num(np.abs(np.diff(entry.values, axis=0))).max(axis=1)
    usual_step = np.quantile(steps[~pauses], 0.9)
    few = pauses.sum() <= 0.1 * len(pauses)
    return bool(few and usual_step > 0 and np.median(steps[pauses]) > 2.5 * usual_step)


def _initial_gripper_command(command: Entry, state: list[Entry]) -> float | None:
    """Guess a gripper's initial command: the value that later keeps it where it was at the start.

    This works for a command in other units than the joint. Return None if no measured gripper follows the command.
    """
    if len(command.names) != 1 or not GRIPPER.search(command.topic + command.names[0]):
        return None
    best: tuple[float, float] | None = None
    for entry in state:
        targets = _held(command, entry.arrivals_ns)[:, 0]
        for name, positions in zip(entry.names, entry.values.T, strict=True):
            both = np.isfinite(targets) & np.isfinite(positions)
            if not GRIPPER.search(name) or not _travel(targets[both]) or not _travel(positions[both]):
                continue
            # Of two grippers, it is the one that moves with the command.
            correlation = abs(float(np.corrcoef(targets[both], positions[both])[0, 1]))
            at_start = positions[np.isfinite(positions)][0]
            alike = both & (np.abs(positions - at_start) <= 0.1 * _travel(positions))
            if correlation > 0.5 and alike.any() and (best is None or correlation > best[0]):
                best = correlation, float(np.quantile(targets[alike], 0.5, method="lower"))
    return None if best is None else best[1]

"""`JointTrajectory` messages, followed as ros2_control's trajectory controller follows them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from pave_core.arrays import Floats
from pave_core.errors import InvalidFrameError
from pave_core.observation import Message, stamp_ns
from pave_core.profile import Signal
from pave_core.sensing.signals import field_at, named_joints
from pave_train.data.convert.streams.standing import MeasuredJoints, StandingCommand, named_columns
from pave_train.data.convert.track import Track

_POINTS_FIELD = re.compile(r"(?:(?P<trajectory>.+)\.)?points\.(?:(?P<point>\d+)\.)?(?P<quantity>\w+)")
MAX_START_DELAY_S = 10
"""A plan that is to start later than this after its arrival was stamped by another clock."""

Knot = list[Floats]
"""The joints' positions at one time, and then their velocities and accelerations if those are given."""


def is_plan(signal: Signal, track: Track, period_ns: int, notes: list[str]) -> bool:
    """Return whether a signal holds trajectories that the action should follow from point to point.

    A note is added to `notes` where the profile's field names one point, and that does not describe the whole plan.
    """
    match = _POINTS_FIELD.fullmatch(signal.field)
    if match is None:
        return False
    if match["point"] is None:
        return match["quantity"] == "positions"
    most_points = 0
    longest_s = 0.0
    for points in _points_of_each(signal, track):
        most_points = max(most_points, len(points))
        longest_s = max(longest_s, _seconds(points[-1].time_from_start))
    if most_points > 1 and (match["point"], match["quantity"]) == ("0", "positions"):
        notes.append(f"{signal.topic}: its plans have up to {most_points} points, and the action follows them all")
        return True
    remedy = "`field: points.positions` follows the whole way"
    if most_points > 1:
        notes.append(f"{signal.topic}: only one of up to {most_points} points in each plan is read; {remedy}")
    elif longest_s > max(0.3, 2 * period_ns / 1e9):
        notes.append(f"{signal.topic}: a point that is due up to {longest_s:g} s later is the action at once; {remedy}")
    return False


def _trajectory(signal: Signal, message: Message) -> Message:
    """Return the `JointTrajectory` in a message, which may be an action's goal."""
    path = signal.field.rpartition("points.")[0].rstrip(".")
    return field_at(signal.topic, path, message) if path else message


def _points_of_each(signal: Signal, track: Track) -> Iterator[list[Message]]:
    for row in range(len(track)):
        with suppress(InvalidFrameError):
            points = getattr(_trajectory(signal, track.message(row)), "points", None)
            if points and hasattr(points[0], "time_from_start"):
                yield points


def _seconds(duration: Message) -> float:
    return float(duration.sec + duration.nanosec / 1e9)


@dataclass(frozen=True)
class _Plan:
    """A trajectory of some of a signal's joints, in the profile's units."""

    columns: list[int]
    arrival_ns: int
    times_s: Floats
    """The time of each knot, counted from the plan's arrival."""
    knots: list[Knot]

    def at(self, time_ns: int, derivative: int = 0) -> Floats:
        """Return the positions at a time, or the velocities if `derivative` is 1. Before the first knot, give NaN."""
        # Imported here, because it takes longer than converting a short bag.
        from scipy.interpolate import BPoly

        time_s = (time_ns - self.arrival_ns) / 1e9
        after = int(self.times_s.searchsorted(time_s + 1e-9, "right"))
        if after == len(self.knots):
            return np.zeros(len(self.columns)) if derivative else self.knots[-1][0]
        if after == 0:
            return np.full(len(self.columns), np.nan)
        # The spline is linear, cubic or quintic, depending on how many derivatives both of its ends state.
        ends = self.knots[after - 1 : after + 1]
        stated = min(map(len, ends))
        spline = BPoly.from_derivatives(self.times_s[after - 1 : after + 1], [knot[:stated] for knot in ends])
        return np.asarray(spline(time_s, derivative))


class PlannedCommand(StandingCommand):
    """A command given as trajectories. A tick's action is where the plan in force puts the joints at the next tick.

    A new plan replaces the old one when it arrives, and joints that it leaves out stop where they are.
    """

    def __init__(self, signal: Signal, track: Track, measured: MeasuredJoints, period_ns: int) -> None:
        super().__init__(signal, track, measured)
        self._period_ns = period_ns
        self._plan: _Plan | None = None

    def _in_force(self, time_ns: int) -> Floats:
        action = self._targets.copy()
        if self._plan is not None:
            planned = self._plan.at(time_ns + self._period_ns)
            if np.isnan(planned).any():
                raise InvalidFrameError(f"{self.signal.topic}: no measured joint tells where its first plan starts")
            action[self._plan.columns] = planned
        return action

    def _take(self, row: int) -> None:
        topic = self.signal.topic
        message = self.track.message(row)
        if getattr(message, "request", None) == []:
            return
        arrival_ns = int(self.track.arrivals_ns[row])
        trajectory = _trajectory(self.signal, message)
        points = field_at(topic, "points", trajectory)
        if not points:
            # Some controllers stop at an empty plan, and others ignore it.
            if self._plan is not None and (arrival_ns - self._plan.arrival_ns) / 1e9 < self._plan.times_s[-1]:
                raise InvalidFrameError(f"{topic}: an empty plan may or may not have stopped the one before")
            return
        names = named_joints(self.signal, message)
        columns, places = named_columns(self.signal, names)
        if not columns:
            return
        knots = [self._knot(point, len(names), columns, places) for point in points]
        times_s = self._times_s(row, message, trajectory)
        start = self._stop_at(arrival_ns, columns)
        if times_s[0] > 0 and not np.isnan(start[0]).any():
            times_s = np.concatenate([[0], times_s])
            knots.insert(0, start)
        self._plan = _Plan(columns, arrival_ns, times_s, knots)
        self._unknown[columns] = False

    def _knot(self, point: Message, size: int, columns: list[int], places: list[int]) -> Knot:
        topic = self.signal.topic
        stated = [field_at(topic, name, point) for name in ("positions", "velocities", "accelerations")]
        if len(stated[0]) != size or any(len(values) not in (0, size) for values in stated):
            raise InvalidFrameError(f"{topic}: a point of a plan lacks the positions of its {size} joints")
        offset = self._scaled(columns, np.zeros(len(columns)))
        knot = [self._scaled(columns, stated[0][places])]
        for derivative in stated[1:]:
            if not len(derivative):
                break
            knot.append(self._scaled(columns, derivative[places]) - offset)
        if not np.isfinite(knot).all():
            raise InvalidFrameError(f"{topic}: a value of a plan is not finite")
        return knot

    def _times_s(self, row: int, message: Message, trajectory: Message) -> Floats:
        """Return when each point is due, counted from the plan's arrival.

        A plan starts at its stamp, or at once if it has none.
        """
        topic = self.signal.topic
        start_ns = int(self.track.stamps_ns[row])
        if trajectory is not message:
            start_ns = stamp_ns(trajectory) if self.signal.time == "stamp" else 0
        delay_s = (start_ns - int(self.track.arrivals_ns[row])) / 1e9 if start_ns else 0
        times_s = delay_s + np.array([_seconds(point.time_from_start) for point in trajectory.points])
        if delay_s > MAX_START_DELAY_S or times_s[-1] < -self.signal.max_age_ms / 1e3:
            raise InvalidFrameError(
                f"{topic}: a plan had ended before it arrived, or was to start much later; "
                "if its clock is wrong, give it `time: arrival`"
            )
        if (np.diff(times_s) <= 0).any():
            raise InvalidFrameError(f"{topic}: the times of a plan's points do not rise")
        return np.asarray(times_s)

    def _stop_at(self, time_ns: int, columns: list[int]) -> Knot:
        """End the plan in force, and return the knot from which the next one takes the joints in `columns`."""
        velocities = np.zeros(len(self.signal.names))
        if self._plan is not None:
            self._targets[self._plan.columns] = self._plan.at(time_ns)
            velocities[self._plan.columns] = np.nan_to_num(self._plan.at(time_ns, derivative=1))
        self._targets[self._unknown] = np.nan
        velocities[self._unknown] = 0
        # By default, the controller starts from where the joints are measured to be.
        measured = self._measured.at(time_ns)
        positions = np.where(np.isnan(measured), self._targets, measured)
        return [positions[columns], velocities[columns], np.zeros(len(columns))]

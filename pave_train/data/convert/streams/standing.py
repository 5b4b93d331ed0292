"""Commands that stay in force until the next one, as ros2_control's controllers keep them."""

from __future__ import annotations

import re
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from itertools import takewhile

import numpy as np

from pave_core.arrays import Bools, Floats
from pave_core.errors import InvalidFrameError, PaveError, choices_hint
from pave_core.observation import Message
from pave_core.profile import Profile, Signal, joint_names
from pave_core.sensing.signals import field_values, gather, in_profile_units, named_joints
from pave_train.data.convert.track import Track

_NO_POSITION = re.compile("velocit|accel|effort|force|torque|twist|wrench|linear|angular")
_STILL_FLOOR = 0.005
"""A joint that moves less than this, in rad or m, is still. It is a little more than a cheap encoder's noise."""


def is_position(signal: Signal) -> bool:
    """Return whether a signal's field may hold positions, as far as its name tells."""
    return not _NO_POSITION.search(signal.field)


def named_columns(signal: Signal, names: tuple[str, ...]) -> tuple[list[int], list[int]]:
    """Return the indices, in the signal and in a message's `names`, of the joints that both have."""
    shared = [name for name in signal.names if name in names]
    repeated = [name for name in shared if names.count(name) > 1]
    if repeated:
        raise InvalidFrameError(f"{signal.topic}: a message names {repeated[0]} twice")
    return [signal.names.index(name) for name in shared], [names.index(name) for name in shared]


def joints_in(signal: Signal, message: Message) -> tuple[list[int], Floats]:
    """Return the indices in the signal of the joints that a message has, and their values in the message's units."""
    names = named_joints(signal, message)
    columns, places = named_columns(signal, names)
    if not columns:
        return [], np.empty(0)
    numbers = field_values(signal.topic, signal.field, message)
    if len(numbers) != len(names):
        raise InvalidFrameError(f"{signal.topic}: {signal.field} has {len(numbers)} values for {len(names)} joints")
    if not np.isfinite(numbers[places]).all():
        raise InvalidFrameError(f"{signal.topic}: a value of {signal.field} is not finite")
    return columns, numbers[places]


class MeasuredJoints:
    """The state joints that have the names of a command's joints."""

    def __init__(self, command: Signal, profile: Profile, tracks: Mapping[str, Track]) -> None:
        self._names = joint_names((command,))
        self._sources = [
            (signal, tracks[signal.topic])
            for signal in profile.state
            if is_position(signal) and is_position(command) and set(joint_names((signal,))) & set(self._names)
        ]

    def at(self, time_ns: int) -> Floats:
        """Return the positions [joints] in the profile's units; NaN for a joint with no fresh measurement then."""
        measured: dict[str, float] = {}
        for signal, track in self._sources:
            arrived = int(track.arrivals_ns.searchsorted(time_ns, "right"))
            oldest_ns = time_ns - signal.max_age_ms * 1e6
            newest_first = map(track.sample, range(arrived - 1, -1, -1))
            with suppress(InvalidFrameError):
                young = takewhile(lambda sample: sample.arrival_ns >= oldest_ns, newest_first)  # noqa: B023
                measured.update(zip(joint_names((signal,)), gather(signal, young)[0].tolist(), strict=True))
        return np.array([measured.get(name, np.nan) for name in self._names])

    @cached_property
    def travel(self) -> Floats:
        """[joints] The approximate range over which each joint moves in the whole recording."""
        arrivals_ns = self._sources[0][1].arrivals_ns
        samples = np.array([self.at(int(time_ns)) for time_ns in arrivals_ns[:: len(arrivals_ns) // 100 + 1]])
        return np.asarray(np.nan_to_num(np.fmax.reduce(samples) - np.fmin.reduce(samples)))


class StandingCommand:
    """One action signal whose latest command holds. Ask in order of time.

    A controller obeys commands in the order of their arrival, so stamps play no part. Before the first one it holds
    the joints where they are.
    """

    def __init__(self, signal: Signal, track: Track, measured: MeasuredJoints) -> None:
        self.signal = signal
        self.track = track
        self._measured = measured
        self._played = 0
        self._targets: Floats = np.full(len(signal.names), np.nan)
        """The latest targets, in the profile's units; NaN for a joint that has had no command."""
        self._unknown: Bools = np.zeros(len(signal.names), bool)
        """The joints whose latest message could not be read. `_fault` holds the reason."""
        self._fault = ""
        self._resting: Floats = np.full(len(signal.names), np.nan)
        self._guessed_frames = 0

    def at(self, time_ns: int) -> Floats:
        """Return the action [joints] at a tick, in the profile's units. Raise `InvalidFrameError` if it is unknown."""
        arrived = int(self.track.arrivals_ns.searchsorted(time_ns, "right"))
        while self._played < arrived:
            try:
                self._take(self._played)
            except InvalidFrameError as error:
                self._fault = str(error)
                self._unknown[:] = True
            self._played += 1
        if self._unknown.any():
            raise InvalidFrameError(self._fault)
        action = self._in_force(time_ns)
        waiting = np.isnan(action)
        if waiting.any():
            action[waiting] = self._before_the_first(time_ns, waiting)
            self._guessed_frames += 1
        return action

    def notes(self) -> list[str]:
        """Return notes on the actions that had to be guessed in the ticks so far."""
        if not self._guessed_frames:
            return []
        guess = "the profile's `initial`" if self.signal.initial else "the position at which the joints rested"
        return [f"{self.signal.topic}: {self._guessed_frames} frames before its first command have {guess} as action"]

    def check_names(self) -> None:
        """Refuse a joint that no message names although they name others, since it would seem to be at rest."""
        missing = set(self.signal.names)
        others = set[str]()
        for row in range(len(self.track)):
            with suppress(InvalidFrameError):
                names = named_joints(self.signal, self.track.message(row))
                missing.difference_update(names)
                others.update(names)
            if not missing:
                return
        others.difference_update(self.signal.names)
        if others and not self.signal.initial:
            name = min(missing)
            raise PaveError(f"{self.signal.topic}: no joint named {name} in its messages; {choices_hint(name, others)}")

    def _take(self, row: int) -> None:
        message = self.track.message(row)
        if getattr(message, "request", None) == []:
            return  # The events of an action's goals include the server's answers.
        columns, values = joints_in(self.signal, message)
        self._targets[columns] = self._scaled(columns, values)
        self._unknown[columns] = False

    def _in_force(self, time_ns: int) -> Floats:
        return self._targets.copy()

    def _scaled(self, columns: list[int], values: Floats) -> Floats:
        """Convert the values [..., columns] of some of the signal's joints to the profile's units."""
        whole = np.zeros((*values.shape[:-1], len(self.signal.names)))
        whole[..., columns] = values
        return in_profile_units(self.signal, whole)[..., columns]

    def _before_the_first(self, time_ns: int, waiting: Bools) -> Floats:
        signal = self.signal
        if signal.initial:
            initial = in_profile_units(signal, np.broadcast_to(signal.initial, len(signal.names)))
            return np.asarray(initial[waiting])
        measured = self._measured.at(time_ns)
        if np.isnan(measured[waiting]).any():
            raise InvalidFrameError(
                f"{signal.topic}: no command yet, and no such joint is measured; give it `initial` in the profile"
            )
        self._resting = np.where(np.isnan(self._resting), measured, self._resting)
        tolerance = _STILL_FLOOR + 0.01 * np.abs(self._resting) + 0.1 * self._measured.travel
        if (np.abs(measured - self._resting) > tolerance)[waiting].any():
            raise InvalidFrameError(
                f"{signal.topic}: the joints moved before its first command, so one was not recorded"
            )
        return np.asarray(self._resting[waiting])

"""Joining the action of another recorder's bag from its command topics."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping

import numpy as np

from pave_core.errors import InvalidFrameError
from pave_core.profile import Profile, Signal
from pave_core.sensing.alignment import Sample
from pave_core.sensing.signals import gather
from pave_train.data.convert.streams.plans import PlannedCommand, is_plan
from pave_train.data.convert.streams.standing import MeasuredJoints, StandingCommand
from pave_train.data.convert.ticks.timeline import Tick
from pave_train.data.convert.track import Track


class Actions:
    """The commands of one part of a recording. Ask in order of time."""

    def __init__(self, profile: Profile, tracks: Mapping[str, Track], source: str, notes: list[str]) -> None:
        """Set up the action's signals. `source` says who is in control; notes for the user are added to `notes`."""
        self.profile = profile
        self.source = source
        self.standing: dict[Signal, StandingCommand] = {}
        """The commands that hold until the next one."""
        for signal in profile.action:
            track = tracks[signal.topic]
            if is_plan(signal, track, profile.period_ns, notes):
                measured = MeasuredJoints(signal, profile, tracks)
                self.standing[signal] = PlannedCommand(signal, track, measured, profile.period_ns)
            elif signal.on_change:
                self.standing[signal] = StandingCommand(signal, track, MeasuredJoints(signal, profile, tracks))
        for command in self.standing.values():
            command.check_names()
        self.streamed = tuple(signal for signal in profile.action if signal not in self.standing)
        """The commands that are repeated, and so must be fresh."""
        self._in_order = [(signal, self.standing.get(signal)) for signal in profile.action]

    def tick(self, time_ns: int, offers: Callable[[str], Iterable[Sample]]) -> Tick:
        """Return the tick at `time_ns`, which is invalid if a command is missing or unusable.

        `offers` gives a topic's candidate messages, best first. Only streamed commands are taken from it.
        """
        parts = []
        try:
            for signal, standing in self._in_order:
                parts.append(standing.at(time_ns) if standing else gather(signal, offers(signal.topic))[0])
        except InvalidFrameError as error:
            return Tick.invalid(time_ns, self.source, str(error))
        joints = np.concatenate(parts)
        return Tick(time_ns, self.source, joints, joints)

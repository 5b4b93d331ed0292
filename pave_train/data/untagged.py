"""The timeline of another recorder's bag, which has command messages but no steps."""

from __future__ import annotations

import hashlib
import math
import uuid
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Literal

import numpy as np
from pydantic import NonNegativeInt

from pave_core.alignment import Sample, Stream
from pave_core.episode import EpisodeFacts, Kind, Outcome, Platform
from pave_core.errors import InvalidFrameError, PaveError
from pave_core.files import Model
from pave_core.observation import signal_values, stamp_ns
from pave_core.profile import Name, Profile, joint_names
from pave_train.data.recording import Recording
from pave_train.data.timeline import Tick, Timeline, check_length, cut_short

RATE_TOLERANCE = 0.05
"""How far the commands' median interval may be from the profile's period for them to be the ticks."""
MAX_INTERVAL_PERIODS = 1.5
"""Past this, a command is nearer to the tick after next than to the next one: one was lost."""

Commands = Mapping[str, list[Sample]]


class Tags(Model):
    """What a PAVE bag says of itself, and a user must say of any other."""

    task: Name
    """A task of the profile, which gives the step limit and posture, or any other text."""
    source: Literal["demonstration", "policy"]
    outcome: Literal["success", "failure", "unknown"]
    instruction: str = ""
    """The words that the policy is given; `task` if empty."""
    round: NonNegativeInt = 0


def untagged_timeline(recording: Recording, profile: Profile, tags: Tags) -> Timeline:
    """Frames run from the first tick at which every stream has arrived to the last command."""
    if profile.space == "tool" and joint_names(profile.action) != joint_names(profile.state):
        raise PaveError(f"profile {profile.name}: space: tool needs the same joints in action as in state")
    action_topics = list(dict.fromkeys(signal.topic for signal in profile.action))
    topics = [*profile.observation_topics, *action_topics]
    recording.require(topics)
    facts = _facts(recording, profile, tags, topics)
    commands = {
        topic: [Sample(stamp_ns(message) or time_ns, time_ns, message) for message, time_ns in recording.samples(topic)]
        for topic in action_topics
    }
    start_ns = max(recording.records(topic)[0].arrival_ns for topic in topics)
    if all(_at_rate(samples, profile.period_ns) for samples in commands.values()):
        ticks = [tick for tick in _command_ticks(commands, profile, tags.source) if tick.time_ns >= start_ns]
        check_length(facts, len(ticks))
    else:
        first_ns = min(samples[0].arrival_ns for samples in commands.values())
        last_ns = max(samples[-1].arrival_ns for samples in commands.values())
        period_ns = profile.period_ns
        times_ns = range(start_ns + (first_ns - start_ns) % period_ns, last_ns + 1, period_ns)
        check_length(facts, len(times_ns))
        streams = _streams(commands, profile)
        ticks = [_tick(time_ns, profile, tags.source, partial(_newest, streams, time_ns)) for time_ns in times_ns]
    if not ticks:
        raise PaveError("no frames: the last command came before every stream had started")
    return Timeline(facts, ticks, actions_are_joints=True)


def _facts(recording: Recording, profile: Profile, tags: Tags, topics: list[str]) -> EpisodeFacts:
    # The id comes from the messages, so that a renamed, split or recompressed copy is the same episode.
    content = hashlib.sha256()
    for topic in sorted(set(topics)):
        for record in recording.records(topic):
            content.update(str(record.arrival_ns).encode())
            content.update(record.data)
    facts = EpisodeFacts(
        id=str(uuid.uuid5(uuid.NAMESPACE_OID, content.hexdigest())),
        kind=Kind.DEMONSTRATION if tags.source == "demonstration" else Kind.ROLLOUT,
        task=tags.task,
        instruction=tags.instruction or tags.task,
        round=tags.round,
        platform=Platform.HARDWARE,
        step_limit=profile.tasks[tags.task].step_limit if tags.task in profile.tasks else 0,
        ended=True,
        outcome=Outcome(tags.outcome),
    )
    return cut_short(facts, recording.losses[0]) if recording.losses else facts


def _at_rate(samples: list[Sample], period_ns: int) -> bool:
    intervals_ns = np.diff(np.unique([sample.stamp_ns for sample in samples]))
    return len(intervals_ns) > 0 and math.isclose(np.median(intervals_ns), period_ns, rel_tol=RATE_TOLERANCE)


def _command_ticks(commands: Commands, profile: Profile, source: str) -> Iterator[Tick]:
    """One tick for each message of the first topic, when the other topics' messages of that period have arrived."""
    by_stamp = {topic: sorted(samples, key=lambda sample: sample.stamp_ns) for topic, samples in commands.items()}
    previous_ns = None
    for leader in next(iter(commands.values())):
        if leader.stamp_ns == previous_ns:
            continue
        group = {}
        for topic, samples in by_stamp.items():
            after = bisect_left(samples, leader.stamp_ns, key=lambda sample: sample.stamp_ns)
            nearest = min(samples[max(0, after - 1) : after + 1], key=partial(_distance_ns, leader))
            if _distance_ns(leader, nearest) <= profile.period_ns // 2:
                group[topic] = nearest
        tick = _tick(max(sample.arrival_ns for sample in group.values()), profile, source, partial(_member, group))
        if previous_ns is not None:
            tick.breaks = not 0 < leader.stamp_ns - previous_ns <= MAX_INTERVAL_PERIODS * profile.period_ns
        previous_ns = leader.stamp_ns
        yield tick


def _distance_ns(one: Sample, other: Sample) -> int:
    return abs(one.stamp_ns - other.stamp_ns)


def _member(group: Mapping[str, Sample], topic: str) -> Sample:
    if topic not in group:
        raise InvalidFrameError(f"{topic}: the command for this tick was not recorded")
    return group[topic]


def _streams(commands: Commands, profile: Profile) -> dict[str, Stream]:
    streams = {}
    for topic, samples in commands.items():
        max_age_ms = min(signal.max_age_ms for signal in profile.action if signal.topic == topic)
        streams[topic] = Stream(topic, round(max_age_ms * 1e6))
        for sample in samples:
            streams[topic].add(sample)
    return streams


def _newest(streams: Mapping[str, Stream], time_ns: int, topic: str) -> Sample:
    return streams[topic].at(time_ns)


def _tick(time_ns: int, profile: Profile, source: str, command: Callable[[str], Sample]) -> Tick:
    try:
        joints = np.concatenate([signal_values(signal, command(signal.topic).message) for signal in profile.action])
    except InvalidFrameError as error:
        return Tick(time_ns, source, np.empty(0), np.empty(0), fault=str(error))
    return Tick(time_ns, source, joints, joints)

"""The timeline of a bag that PAVE recorded: its frames are its steps, less the held ones."""

from __future__ import annotations

import math
import sys
from bisect import bisect_left
from typing import NamedTuple

import numpy as np

from pave_core.arrays import Floats
from pave_core.episode import (
    CHUNK_TOPIC,
    EPISODE_TOPIC,
    EVENT_TOPIC,
    STEP_TOPIC,
    EpisodeFacts,
    EventKind,
    Source,
)
from pave_core.errors import PaveError
from pave_core.io.files import validate
from pave_core.observation import Message, stamp_ns
from pave_core.profile import Profile
from pave_train.data.convert.bag_messages import Recording, check_bag_version
from pave_train.data.convert.ticks.timeline import Tick, Timeline, check_length, cut_short
from pave_train.data.layout import Event

_IN_CONTROL = (Source.DEMONSTRATION, Source.POLICY, Source.CORRECTION)
_NOTICED_LATE = ("robot", "driver")


class _Observed(NamedTuple):
    """What a chunk says of its observation."""

    used: list[tuple[str, int]]
    digest: str
    time_ns: int
    inference_ns: int
    actions: Floats
    """The chunk's actions, flattened row after row."""


def tagged_timeline(recording: Recording, profile: Profile) -> Timeline:
    """Read the facts, steps, chunks and events of a bag's episode."""
    facts = _facts(recording)
    chunks = {
        chunk.chunk_id: _Observed(
            used=list(zip(chunk.topics, chunk.stamps_ns.tolist(), strict=True)),
            digest=chunk.observation_digest,
            time_ns=stamp_ns(chunk),
            inference_ns=chunk.inference_ns,
            actions=chunk.actions,
        )
        for chunk, _ in recording.messages(CHUNK_TOPIC)
        if chunk.episode_id == facts.id and len(chunk.topics) == len(chunk.stamps_ns)
    }
    steps = {
        step.sequence: (step.source, None if step.held else _tick(step, part, chunks.get(step.chunk_id)))
        for step, part in recording.messages(STEP_TOPIC)
        if step.episode_id == facts.id
    }
    ticks: list[Tick] = []
    sequences: list[int] = []
    lost_steps = 0
    broken = False
    previous = None
    for sequence, (source, tick) in sorted(steps.items()):
        if previous is not None:
            lost_steps += sequence - previous - 1
            # The steps themselves show a takeover that left no frame, should its event be lost.
            taken_over = source == Source.CORRECTION and steps[previous][0] != Source.CORRECTION
            broken |= taken_over or sequence != previous + 1
        previous = sequence
        if tick is None:
            continue
        if ticks:
            interval_ns = tick.time_ns - ticks[-1].time_ns
            paused = interval_ns - profile.period_ns >= profile.max_hold_ms * 1e6
            tick.breaks = broken or paused or interval_ns <= 0 or tick.part != ticks[-1].part
        ticks.append(tick)
        sequences.append(sequence)
        broken = False
    check_length(facts, len(ticks))
    _place_real_time_observations(ticks, chunks)

    events = []
    stops = list[tuple[Message, int]]()
    for message, _ in sorted(recording.messages(EVENT_TOPIC), key=lambda event: event[0].sequence):
        if message.episode_id == facts.id:
            frame = bisect_left(sequences, message.sequence)
            # A controller that was started again counts its steps anew.
            if not frame and ticks and stamp_ns(message) > ticks[-1].time_ns and message.kind == EventKind.STOP:
                frame = len(ticks)
            fields = {"kind": message.kind, "cause": message.cause, "origin": message.origin, "frame": frame}
            if message.kind == EventKind.TAKEOVER and frame:
                fields["planned"] = _left_of_chunk(ticks[frame - 1], chunks, profile.action_size)
            events.append(validate(Event, fields, EVENT_TOPIC))
            if message.kind in (EventKind.STOP, EventKind.TAKEOVER) and frame < len(ticks):
                ticks[frame].breaks = True
            if message.kind == EventKind.STOP:
                stops.append((message, frame))
    _distrust(ticks, stops, profile)
    inference_ms = tuple(round(each.inference_ns / 1e6, 1) for each in chunks.values() if each.inference_ns > 0)
    return Timeline(facts=facts, ticks=ticks, events=tuple(events), lost_steps=lost_steps, inference_ms=inference_ms)


def _left_of_chunk(tick: Tick, chunks: dict[int, _Observed], action_size: int) -> list[list[float]]:
    """Return the actions that would have followed a tick of the policy's, if its chunk was recorded and is sound."""
    chunk = chunks.get(tick.chunk_id)
    if chunk is None or len(chunk.actions) % action_size or not np.isfinite(chunk.actions).all():
        return []
    return [row.tolist() for row in chunk.actions.reshape(-1, action_size)[tick.chunk_index + 1 :]]


def _place_real_time_observations(ticks: list[Tick], chunks: dict[int, _Observed]) -> None:
    """Give the policy's observation to the frame at which each real-time chunk was requested.

    A chunk that takes over at row d was requested d frames earlier, while its first rows ran as the previous chunk's.
    That frame gets the observation, unless the policy observed only after the next tick.
    """
    for t, tick in enumerate(ticks):
        asked = t - tick.chunk_index
        observed = chunks.get(tick.chunk_id)
        if observed and 0 <= asked < t and ticks[t - 1].chunk_id != tick.chunk_id:
            unbroken = not any(later.breaks for later in ticks[asked + 1 : t + 1])
            if unbroken and observed.time_ns < ticks[asked + 1].time_ns:
                ticks[asked].used = observed.used
                ticks[asked].digest = observed.digest


def _distrust(ticks: list[Tick], stops: list[tuple[Message, int]], profile: Profile) -> None:
    """Invalidate the ticks just before and all those after a stop by the robot or the driver.

    The controller goes on ticking until it learns of the failure, so their actions may not have been executed.
    """
    first_ns = min((stamp_ns(stop) for stop, _ in stops), default=0)
    for stop, frame in stops:
        if stop.origin in _NOTICED_LATE:
            since_ns = first_ns - profile.stop_margin_ms * 1e6 if stamp_ns(stop) == first_ns else math.inf
            for t, tick in enumerate(ticks):
                if t >= frame or tick.time_ns > since_ns:
                    tick.fault = f"at a stop by the {stop.origin}, so perhaps not executed"


def _facts(recording: Recording) -> EpisodeFacts:
    recording.require([EPISODE_TOPIC])
    messages = [message for message, _ in recording.messages(EPISODE_TOPIC)]
    ids = {recording.episode_id} if recording.episode_id else {message.id for message in messages}
    if len(ids) > 1:
        raise PaveError(f"it holds {len(ids)} episodes, and a bag must hold one")
    own = [message for message in messages if message.id in ids]
    if not own:
        raise PaveError(f"no message on {EPISODE_TOPIC} is about its episode, {recording.episode_id}")
    check_bag_version(own[-1].format_version)
    facts = validate(EpisodeFacts, {name: getattr(own[-1], name) for name in EpisodeFacts.model_fields}, EPISODE_TOPIC)
    if recording.discard_mark is not None:
        facts = recording.discard_mark.applied_to(facts)
    if not facts.ended:
        # The operator gives the verdict on corrections at the end, so these were never verified.
        facts = cut_short(facts, "the episode's end was not recorded").model_copy(update={"corrections_kept": False})
    return cut_short(facts, recording.losses[0]) if recording.losses else facts


def _tick(step: Message, part: int, observed: _Observed | None) -> Tick:
    tick = Tick(
        time_ns=stamp_ns(step),
        source=sys.intern(step.source),
        action=step.action_sent,
        action_asked=step.action_asked,
        part=part,
        policy_id=sys.intern(step.policy_id),
        chunk_id=step.chunk_id,
        chunk_index=step.chunk_index,
    )
    if step.fault:
        tick.fault = step.fault
    elif step.source not in _IN_CONTROL:
        tick.fault = f"{STEP_TOPIC}: the source is {step.source!r}"
    elif step.chunk_id and step.chunk_index == 0:
        if observed is None:
            tick.fault = f"{CHUNK_TOPIC}: the chunk that names the observation was not recorded"
        else:
            tick.used = observed.used
            tick.digest = observed.digest
    return tick

"""Episodes and takeovers, as a topic of another recorder's bag marks them."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pave_core.episode import EventKind, Outcome, Source
from pave_core.errors import PaveError
from pave_core.profile import EpisodeMarker, Marker
from pave_core.sensing.signals import field_at, field_names
from pave_train.data.convert.ticks.timeline import Tick
from pave_train.data.convert.track import Track
from pave_train.data.layout import Event

_AS_NUMBERS = {"true": "1", "false": "0"}
_USUAL_NOES = Marker.model_fields["unless"].default


class Change(NamedTuple):
    """A message in which a marker has another value than before."""

    part: int
    time_ns: int
    value: str
    on: bool


class Span(NamedTuple):
    """The ticks of one episode, and the changes that start and end it."""

    ticks: slice
    start: Change
    end: Change | None
    """The change that ends the episode; None if it runs to the bag's end."""


def changes_of(marker: Marker, tracks: Sequence[Track]) -> list[Change]:
    """Return the changes of a marker, given its track in each part of the recording.

    A message that cannot be read fails the whole bag, since it could hide a change.
    """
    noes = list(marker.unless)
    if isinstance(marker, EpisodeMarker):
        noes += marker.success + marker.failure
    changes: list[Change] = []
    for part, track in enumerate(tracks):
        for row in range(len(track)):
            message = track.message(row)
            time_ns = int(track.arrivals_ns[row])
            if field_names(message) in ([], ["structure_needs_at_least_one_member"]):
                # An empty message says only "now".
                changes.append(Change(part, time_ns, "", on=True))
                continue
            value = _value(marker, field_at(marker.topic, marker.field, message))
            if not changes or value != changes[-1].value:
                on = _among(value, marker.when) if marker.when else not _among(value, noes)
                changes.append(Change(part, time_ns, value, on))
    return changes


def _value(marker: Marker, value: object) -> str:
    if isinstance(value, int | float | np.number | np.bool_):
        return f"{float(value):.15g}"
    if not isinstance(value, str):
        raise PaveError(f"{marker.topic}: {marker.field} is not one number, truth value or text")
    if not marker.when and marker.unless == _USUAL_NOES:
        raise PaveError(
            f"{marker.topic}: it holds text, such as {value[:40]!r}, so list the values that mean yes under `when`, "
            "or those that mean no under `unless`"
        )
    return _spelt(value)


def _spelt(word: str) -> str:
    word = word.strip().lower()
    return _AS_NUMBERS.get(word, word)


def _among(value: str, words: Sequence[str]) -> bool:
    return value in map(_spelt, words)


def _first_tick(ticks: Sequence[Tick], change: Change) -> int:
    """Return the index of the first tick by which a change had arrived."""
    return bisect_left(ticks, (change.part, change.time_ns), key=lambda tick: (tick.part, tick.time_ns))


def episode_spans(changes: Sequence[Change], ticks: Sequence[Tick]) -> list[Span]:
    """Return one span for each change that turns the marker on, lasting until the next change."""
    spans = []
    for start, end in zip(changes, [*changes[1:], None], strict=False):
        if start.on:
            stop = len(ticks) if end is None else _first_tick(ticks, end)
            spans.append(Span(slice(_first_tick(ticks, start), stop), start, end))
    return spans


def marked_outcome(marker: EpisodeMarker, span: Span) -> Outcome | None:
    """Return the outcome that the marker's value at an episode's end stands for, or None if it stands for none."""
    if span.end is not None and _among(span.end.value, marker.success):
        return Outcome.SUCCESS
    if span.end is not None and _among(span.end.value, marker.failure):
        return Outcome.FAILURE
    return None


def mark_takeovers(topic: str, changes: Sequence[Change], ticks: list[Tick]) -> tuple[Event, ...]:
    """Turn an episode's ticks into corrections, in place, while the marker is on. Return the resulting events."""
    events = []
    first = (ticks[0].part, ticks[0].time_ns)
    switches = [change for i, change in enumerate(changes) if change.on != (i > 0 and changes[i - 1].on)]
    for takeover, release in zip(switches[::2], [*switches[1::2], None], strict=False):
        start = _first_tick(ticks, takeover)
        stop = len(ticks) if release is None else _first_tick(ticks, release)
        if start == len(ticks) or (release is not None and (release.part, release.time_ns) <= first):
            continue
        # A takeover that is too short to leave a frame still ends a segment.
        ticks[start].breaks = True
        events.append(Event(kind=EventKind.TAKEOVER, cause=topic, origin="operator", frame=start))
        for tick in ticks[start:stop]:
            tick.source = Source.CORRECTION.value
        if stop < len(ticks):
            events.append(Event(kind=EventKind.RELEASE, cause=topic, origin="operator", frame=stop))
    return tuple(events)

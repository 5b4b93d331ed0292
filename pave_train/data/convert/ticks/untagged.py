"""The episodes of another recorder's bag: all of it, or the stretches that a topic marks."""

from __future__ import annotations

import numpy as np

from pave_core.errors import PaveError
from pave_core.profile import EpisodeMarker, Feed, Marker, Profile
from pave_train.data.convert.bag_messages import Recording
from pave_train.data.convert.streams.markers import (
    Change,
    Span,
    changes_of,
    episode_spans,
    mark_takeovers,
    marked_outcome,
)
from pave_train.data.convert.tags import Tags
from pave_train.data.convert.ticks.timeline import Tick, Timeline, cut_short
from pave_train.data.convert.ticks.untagged_ticks import untagged_ticks

_HOLE_NS = 500_000_000
"""In a bag that has lost a part, a silence of this long may be that part."""


def untagged_timelines(recording: Recording, profile: Profile, tags: Tags) -> list[Timeline]:
    """Return a timeline for each episode, in order of time. One that ended before its first frame has no ticks."""
    facts = tags.facts(recording.content_key, profile)
    # The task's step limit is for each episode, and not for a bag of several.
    limited = facts.model_copy(update={"step_limit": 0}) if profile.episodes else facts
    ticks = untagged_ticks(recording, profile, tags.source, limited)
    if profile.episodes is not None:
        timelines = _marked_episodes(recording, profile, profile.episodes, tags, ticks)
    else:
        if recording.losses:
            facts = cut_short(facts, recording.losses[0])
        timelines = [Timeline(facts, ticks, actions_are_joints=True)]
    if profile.takeovers is None or tags.source != "policy":
        return timelines
    return _with_takeovers(recording, profile.takeovers, timelines)


def _changes(recording: Recording, marker: Marker) -> list[Change]:
    feed = Feed(topic=marker.topic, max_age_ms=1, time="arrival")
    return changes_of(marker, [recording.track(feed, part) for part in recording.parts])


def _marked_episodes(
    recording: Recording, profile: Profile, marker: EpisodeMarker, tags: Tags, ticks: list[Tick]
) -> list[Timeline]:
    recording.require([marker.topic])
    changes = _changes(recording, marker)
    spans = episode_spans(changes, ticks)
    if not spans:
        values = ", ".join(list(dict.fromkeys(repr(change.value[:40]) for change in changes))[:10])
        raise PaveError(f"{marker.topic}: it marks no episode; its values are {values}")
    timelines = []
    for span in spans:
        facts = tags.facts(f"{recording.content_key} {span.start.part} {span.start.time_ns}", profile)
        outcome = marked_outcome(marker, span)
        if outcome:
            facts = facts.model_copy(update={"outcome": outcome})
        cause = _why_cut(recording, profile, marker, changes, span)
        if cause:
            facts = cut_short(facts, cause)
        timelines.append(Timeline(facts, ticks[span.ticks], actions_are_joints=True))
    outside = len(ticks) - sum(len(timeline.ticks) for timeline in timelines)
    recording.notes.append(
        f"{marker.topic}: it marks {len(spans)} episodes; {outside} frames outside them are left out"
    )
    return timelines


def _why_cut(recording: Recording, profile: Profile, marker: EpisodeMarker, changes: list[Change], span: Span) -> str:
    """Return why an episode's recording is incomplete, or an empty string if it is complete."""
    # A counter never says no, so its last episode does end with the bag.
    says_no = marker.when or marker.success or marker.failure or not all(change.on for change in changes)
    if span.end is None and says_no:
        return f"{marker.topic}: the bag ends before the episode does"
    if not recording.losses:
        return ""
    if span.end is None or span.start is changes[0] or span.end.part != span.start.part:
        return recording.losses[0]
    arrivals_ns = recording.track(profile.state[0], span.start.part).arrivals_ns
    first = max(0, int(arrivals_ns.searchsorted(span.start.time_ns - _HOLE_NS)) - 1)
    around_ns = arrivals_ns[first : arrivals_ns.searchsorted(span.end.time_ns) + 1]
    return recording.losses[0] if (np.diff(around_ns) > _HOLE_NS).any() else ""


def _with_takeovers(recording: Recording, marker: Marker, timelines: list[Timeline]) -> list[Timeline]:
    recording.require([marker.topic], may_be_silent=True)
    changes = _changes(recording, marker)
    if any(change.on and not change.value for change in changes):
        raise PaveError(f"{marker.topic}: an empty message cannot say when a takeover ends")
    marked = []
    for timeline in timelines:
        events = mark_takeovers(marker.topic, changes, timeline.ticks) if timeline.ticks else ()
        marked.append(Timeline(timeline.facts, timeline.ticks, events, actions_are_joints=True))
    corrections = sum(tick.source == "correction" for timeline in marked for tick in timeline.ticks)
    recording.notes.append(f"{marker.topic}: it marks {corrections} frames as corrections")
    return marked

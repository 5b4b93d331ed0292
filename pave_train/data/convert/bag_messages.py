"""One bag's messages, by topic and in order of arrival, as conversion needs them."""

from __future__ import annotations

import hashlib
import json
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import pairwise

import numpy as np

from pave_bags.bag import Bag
from pave_bags.checksums import verified_key
from pave_bags.layout import OWN_RECORD
from pave_bags.sim_clock import CLOCK_TOPIC, CLOCK_TYPE
from pave_bags.storage.decoding import plain_bytes
from pave_bags.storage.records import Findings, Topic
from pave_bags.timing import TopicTimes
from pave_core.arrays import Ints
from pave_core.episode import BAG_FORMAT_VERSION, CHUNK_TOPIC, EPISODE_TOPIC, EVENT_TOPIC, STEP_TOPIC
from pave_core.errors import InvalidFrameError, PaveError, choices_hint
from pave_core.io.files import key_of, validate
from pave_core.observation import Message, stamp_ns
from pave_core.profile import Camera, Feed, Profile
from pave_core.sensing.alignment import MAX_CLOCK_LEAD_NS
from pave_train.data.bags.decoding import decoder
from pave_train.data.convert.spool import Spool
from pave_train.data.convert.streams.sim_time import Readings, Retiming, retiming
from pave_train.data.convert.streams.video import codec_of, decoded_video
from pave_train.data.convert.ticks.clock_jumps import MAX_JUMPS, MIN_JUMP_NS, StepBack, clock_jumps
from pave_train.data.convert.track import Track

_PAVE_TOPICS = (STEP_TOPIC, CHUNK_TOPIC, EPISODE_TOPIC, EVENT_TOPIC)


class _Index:
    """Where one topic's messages are in the spool."""

    def __init__(self, topic: Topic, first: bytes) -> None:
        self.topic = topic
        self.times = TopicTimes(first, topic.encoding)
        self.starts = array("q")
        self.sizes = array("i")


class Recording:
    """A bag that has been read and checked.

    It has one part, and one more each time that a clock was set back. Within a part, time runs forward.
    """

    def __init__(self, bag: Bag, profile: Profile | None, spool: Spool) -> None:
        """Read the bag into `spool`, keeping the topics of `profile`, or of the bag's own profile if that is None."""
        self._bag = bag
        self.spool = spool
        self._findings = Findings()
        self._indexes: dict[str, _Index] = {}
        self._tracks: dict[str, Track] = {}
        self._prepared: dict[tuple[str, int, str, float], Track] = {}
        self._retimings: dict[int, Retiming] = {}
        findings = self._findings
        steps_back, self.content_key = self._read(None if profile is None else _topics(profile))
        """A hash of the messages, whatever files hold them. It is not computed for a PAVE bag."""
        self.key = verified_key(bag, findings)
        self.losses = findings.losses
        self.notes = [f"{topic}: the recorder missed {count} messages" for topic, count in findings.dropped.items()]
        self.notes += findings.notes
        self.discard_mark = bag.discard_mark()
        self.own_profile = _own_profile(findings)
        self.episode_id = findings.metadata.get(OWN_RECORD, {}).get("episode_id", "")
        self.tagged = bool(self.episode_id or EPISODE_TOPIC in self._indexes)
        """Whether PAVE recorded the bag."""
        topics = self._indexes.keys() - {CLOCK_TOPIC}
        jumps = clock_jumps(steps_back, [self._whole(topic) for topic in topics]) if steps_back else []
        self.notes += [f"the recorder's clock was set back by {jump.back_ns / 1e9:.2f} s" for jump in jumps]
        self._end = spool.size + 1
        self._bounds = list(pairwise([0, *(jump.start for jump in jumps), self._end]))
        clock = self._indexes.get(CLOCK_TOPIC)
        has_clock = clock is not None and clock.topic.type == CLOCK_TYPE
        if profile is not None and not self.tagged and (has_clock or profile.clock):
            self._follow_simulation(profile)
        self.parts = range(len(self._bounds))

    def _follow_simulation(self, profile: Profile) -> None:
        topic = profile.clock or CLOCK_TOPIC
        self.require([*profile.observation_topics, topic])
        readings = Readings.of(self._whole(topic))
        resets = readings.resets()
        if resets:
            self.notes.append(f"{topic}: the simulation was reset {len(resets)} times, and each reset is a gap")
            self._bounds = list(pairwise(sorted({*resets, *(start for start, _ in self._bounds), self._end})))
        for part, bounds in enumerate(self._bounds):
            clock = readings.clock(*bounds)
            observed = [self._part(feed.topic, part).on_clock(feed) for feed in profile.observed]
            if clock is not None and (found := retiming(clock, observed)):
                self._retimings[part] = found
                self.notes.append(f"{topic}: {found.note}")

    def _read(self, wanted: set[str] | None) -> tuple[list[StepBack], str]:
        findings = self._findings
        indexes = self._indexes
        spool = self.spool
        hashes = defaultdict[str, "hashlib._Hash"](hashlib.sha256)
        steps_back = list[StepBack]()
        last_ns = 0
        for record in self._bag.read(findings):
            topic, arrival_ns, _ = record
            name = topic.name
            data = plain_bytes(record)
            if OWN_RECORD not in findings.metadata:
                content = hashes[name]
                content.update(b"%d" % arrival_ns)
                content.update(data)
            elif wanted is None and (own := _own_profile(findings)):
                wanted = _topics(own)
            if wanted is not None and name not in wanted:
                continue
            index = indexes.get(name)
            if index is None:
                index = indexes[name] = _Index(topic, data)
            elif topic is not index.topic and topic.type != index.topic.type:
                raise PaveError(f"{name}: holds both {index.topic.type} and {topic.type} messages")
            if last_ns - arrival_ns >= MIN_JUMP_NS and len(steps_back) <= MAX_JUMPS:
                steps_back.append(StepBack(spool.size, arrival_ns, last_ns - arrival_ns))
            last_ns = arrival_ns
            index.times.add(arrival_ns, data)
            index.starts.append(spool.add(data))
            index.sizes.append(len(data))
        return steps_back, key_of({name: each.hexdigest() for name, each in hashes.items()})

    def require(self, topics: Iterable[str], may_be_silent: bool = False) -> None:
        """Raise `PaveError` unless each of `topics` has a message, or with `may_be_silent` is at least declared."""
        for topic in topics:
            known = self._findings.topics
            if topic in self._indexes or (may_be_silent and topic in known):
                continue
            if topic in known and not self.losses:
                raise PaveError("; ".join([f"the topic {topic} has no messages", *self._findings.notes]))
            missing = f"no topic {topic}; {choices_hint(topic, known.keys() - {topic})}"
            if not self.losses:
                raise PaveError(missing)
            lost = f"{self.losses[0]}, and no message on {topic} is left"
            raise PaveError(lost if topic in known else f"{lost} ({missing})")

    def track(self, feed: Feed, part: int) -> Track:
        """Return a feed's messages in one part of the recording, in order of arrival.

        A PAVE bag keeps its stamps, since the live policy went by them. In any other bag, times are corrected as the
        profile and the simulation's clock require, and video is decoded.
        """
        key = _track_key(feed, part)
        if key not in self._prepared:
            track = self._part(feed.topic, part)
            if not self.tagged:
                track = track.on_clock(feed)
                if part in self._retimings:
                    track = self._retimings[part].apply(track).by_arrival()
                if isinstance(feed, Camera) and (codec := codec_of(track)):
                    track = decoded_video(track, codec, self.notes)
            self._prepared[key] = track
        return self._prepared[key]

    def leave_out(self, feed: Feed, part: int, rows: Ints) -> None:
        """Drop some rows of a track, as if they had not been recorded."""
        track = self.track(feed, part)
        self._prepared[_track_key(feed, part)] = track.select(np.delete(np.arange(len(track)), rows))

    def messages(self, topic: str) -> Iterator[tuple[Message, int]]:
        """Yield each message on one of PAVE's own topics, with the number of its part.

        A damaged message fails the whole bag, because it could hide a stop.
        """
        if topic not in self._indexes:
            return
        for part in self.parts:
            track = self._part(topic, part)
            yield from ((track.message(row), part) for row in range(len(track)))

    def clock_notes(self, feeds: Iterable[Feed]) -> dict[str, str]:
        """Return, by topic, a note on what is wrong with its stamps. Topics with sound stamps are left out."""
        notes = {}
        for feed in feeds:
            tracks = [self.track(feed, part) for part in self.parts]
            arrivals_ns = np.concatenate([track.arrivals_ns for track in tracks])
            stamps_ns = np.concatenate([track.stamps_ns for track in tracks])
            stamped = stamps_ns != 0
            if not stamped.all() and (self.tagged or feed.time == "stamp"):
                notes[feed.topic] = f"{feed.topic}: messages without a stamp were given their arrival time"
            offsets_ms = (arrivals_ns - stamps_ns)[stamped] / 1e6
            astray = (offsets_ms > feed.max_age_ms) | (offsets_ms < -MAX_CLOCK_LEAD_NS / 1e6)
            if astray.sum() > len(stamped) / 20:
                offset_ms = float(np.median(offsets_ms[astray]))
                remedy = "; if its clock is wrong, give it `time: arrival` or a `stamp_offset_ms` in the profile"
                notes[feed.topic] = (
                    f"{feed.topic}: {astray.sum() / len(stamped):.0%} of its stamps are about {abs(offset_ms):.0f} ms "
                    f"{'behind' if offset_ms > 0 else 'ahead of'} the recorder's clock{'' if self.tagged else remedy}"
                )
        return notes

    def _part(self, topic: str, part: int) -> Track:
        whole = self._whole(topic)
        return whole.select(slice(*whole.starts.searchsorted(self._bounds[part]))).by_arrival()

    def _whole(self, topic: str) -> Track:
        if topic not in self._indexes:
            none = np.empty(0, np.int64)
            return Track(topic, bytes, self.spool, arrivals_ns=none, stamps_ns=none, starts=none, sizes=none)
        if topic not in self._tracks:
            index = self._indexes[topic]
            known = decoder(index.topic, self._bag.definitions)
            starts = np.frombuffer(index.starts, np.int64)
            sizes = np.frombuffer(index.sizes, np.int32)
            track = Track(
                topic=topic,
                decoder=known,
                spool=self.spool,
                arrivals_ns=index.times.arrivals_ns,
                stamps_ns=index.times.stamps_ns(known),
                starts=starts,
                sizes=sizes,
            )
            if known.has_header and not known.header_first:
                for row in range(len(track)):
                    with suppress(InvalidFrameError):
                        track.stamps_ns[row] = stamp_ns(track.message(row))
            elif index.topic.type.endswith("/CompressedVideo"):
                for row in range(len(track)):
                    with suppress(InvalidFrameError, AttributeError):
                        stamp = track.message(row).timestamp
                        track.stamps_ns[row] = stamp.sec * 1_000_000_000 + stamp.nanosec
            self._tracks[topic] = track
        return self._tracks[topic]


def profile_in(bag: Bag) -> Profile | None:
    """Return the profile that a bag was recorded with, if any. Read no further than the first message."""
    findings = Findings()
    next(bag.read(findings), None)
    return _own_profile(findings)


def check_bag_version(version: object) -> None:
    """Refuse a bag that a later release wrote."""
    if str(version) not in map(str, range(1, BAG_FORMAT_VERSION + 1)):
        raise PaveError(f"this release reads bag formats up to {BAG_FORMAT_VERSION}, not {version}; upgrade PAVE")


def _topics(profile: Profile) -> set[str]:
    others = (*profile.action, profile.episodes, profile.takeovers)
    clock = profile.clock or CLOCK_TOPIC
    return {*_PAVE_TOPICS, clock, *profile.observation_topics, *(each.topic for each in others if each)}


def _track_key(feed: Feed, part: int) -> tuple[str, int, str, float]:
    return feed.topic, part, feed.time, feed.stamp_offset_ms


def _own_profile(findings: Findings) -> Profile | None:
    metadata = findings.metadata.get(OWN_RECORD, {})
    check_bag_version(metadata.get("format_version", BAG_FORMAT_VERSION))
    return _parse_profile(metadata["profile"]) if "profile" in metadata else None


@lru_cache(16)
def _parse_profile(text: str) -> Profile:
    try:
        return validate(Profile, json.loads(text), "the profile in the bag")
    except ValueError as error:
        raise PaveError(f"the profile in the bag is not valid JSON ({error})") from None

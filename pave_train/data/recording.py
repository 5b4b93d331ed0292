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

from pave_control.bags.decoding import plain_bytes
from pave_control.bags.records import Findings, Topic
from pave_core.alignment import MAX_CLOCK_LEAD_NS
from pave_core.bag_layout import OWN_RECORD
from pave_core.episode import BAG_FORMAT_VERSION, CHUNK_TOPIC, EPISODE_TOPIC, EVENT_TOPIC, STEP_TOPIC
from pave_core.errors import InvalidFrameError, PaveError, choices_hint
from pave_core.files import key_of, validate
from pave_core.observation import Message, stamp_ns
from pave_core.profile import Feed, Profile
from pave_train.bags.bag import Bag
from pave_train.bags.checksums import verified_key
from pave_train.bags.decoding import decoder
from pave_train.bags.timing import TopicTimes
from pave_train.data.clock_jumps import MAX_JUMPS, MIN_JUMP_NS, StepBack, clock_jumps
from pave_train.data.spool import Spool
from pave_train.data.track import Track

_PAVE_TOPICS = (STEP_TOPIC, CHUNK_TOPIC, EPISODE_TOPIC, EVENT_TOPIC)


class _Index:
    """Where one topic's messages are in the spool."""

    def __init__(self, topic: Topic, first: bytes) -> None:
        self.topic, self.times = topic, TopicTimes(first, topic.encoding)
        self.starts, self.sizes = array("q"), array("i")


class Recording:
    """A bag that has been read and checked.

    It has one part, and one more each time the recorder's clock was set back. Within a part, time runs forward.
    """

    def __init__(self, bag: Bag, profile: Profile | None, spool: Spool) -> None:
        """Keep the topics of `profile`, or of the profile in the bag if that is None."""
        self._bag, self.spool, self._findings = bag, spool, Findings()
        self._indexes: dict[str, _Index] = {}
        self._tracks: dict[str, Track] = {}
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
        """Whether PAVE recorded it."""
        jumps = clock_jumps(steps_back, [self._whole(name) for name in self._indexes]) if steps_back else []
        self.notes += [f"the recorder's clock was set back by {jump.back_ns / 1e9:.2f} s" for jump in jumps]
        self._bounds = list(pairwise([0, *(jump.start for jump in jumps), spool.size + 1]))
        self.parts = range(len(self._bounds))

    def _read(self, wanted: set[str] | None) -> tuple[list[StepBack], str]:
        findings, indexes, spool = self._findings, self._indexes, self.spool
        hashes = defaultdict[str, "hashlib._Hash"](hashlib.sha256)
        steps_back, last_ns = list[StepBack](), 0
        for record in self._bag.read(findings):
            (topic, arrival_ns, _), data = record, plain_bytes(record)
            if OWN_RECORD not in findings.metadata:
                hashes[topic.name].update(b"%d%b" % (arrival_ns, data))
            elif wanted is None and (own := _own_profile(findings)):
                wanted = _topics(own)
            if wanted is not None and topic.name not in wanted:
                continue
            if (index := indexes.get(topic.name)) is None:
                index = indexes[topic.name] = _Index(topic, data)
            elif topic.type != index.topic.type:
                raise PaveError(f"{topic.name}: holds both {index.topic.type} and {topic.type} messages")
            if last_ns - arrival_ns >= MIN_JUMP_NS and len(steps_back) <= MAX_JUMPS:
                steps_back.append(StepBack(spool.size, arrival_ns, last_ns - arrival_ns))
            last_ns = arrival_ns
            index.times.add(arrival_ns, data)
            index.starts.append(spool.add(data))
            index.sizes.append(len(data))
        return steps_back, key_of({name: each.hexdigest() for name, each in hashes.items()})

    def require(self, topics: Iterable[str]) -> None:
        """Refuse a bag that has no message on one of `topics`."""
        for topic in topics:
            if topic in self._indexes:
                continue
            known = self._findings.topics
            if topic in known and not self.losses:
                raise PaveError("; ".join([f"the topic {topic} has no messages", *self._findings.notes]))
            missing = f"no topic {topic}; {choices_hint(topic, known.keys() - {topic})}"
            if not self.losses:
                raise PaveError(missing)
            lost = f"{self.losses[0]}, and no message on {topic} is left"
            raise PaveError(lost if topic in known else f"{lost} ({missing})")

    def track(self, feed: Feed, part: int) -> Track:
        """A required topic's messages in one part. A PAVE bag keeps its stamps, since the live policy went by them."""
        track = self._part(feed.topic, part)
        return track if self.tagged else track.on_clock(feed)

    def messages(self, topic: str) -> Iterator[tuple[Message, int]]:
        """One of PAVE's own topics, each message with its part. A damaged one fails the bag: it could hide a stop."""
        if topic not in self._indexes:
            return
        for part in self.parts:
            track = self._part(topic, part)
            yield from ((track.message(row), part) for row in range(len(track)))

    def clock_notes(self, feeds: Iterable[Feed]) -> dict[str, str]:
        """By topic, what is wrong with its stamps."""
        notes = {}
        for feed in feeds:
            track = self._whole(feed.topic) if self.tagged else self._whole(feed.topic).on_clock(feed)
            stamped = track.stamps_ns != 0
            if not stamped.all() and (self.tagged or feed.time == "stamp"):
                notes[feed.topic] = f"{feed.topic}: messages without a stamp were given their arrival time"
            offsets_ms = (track.arrivals_ns - track.stamps_ns)[stamped] / 1e6
            astray = (offsets_ms > feed.max_age_ms) | (offsets_ms < -MAX_CLOCK_LEAD_NS / 1e6)
            if astray.sum() > len(track) / 20:
                offset_ms = float(np.median(offsets_ms[astray]))
                remedy = "; if its clock is wrong, give it `time: arrival` or a `stamp_offset_ms` in the profile"
                notes[feed.topic] = (
                    f"{feed.topic}: {astray.sum() / len(track):.0%} of its stamps are about {abs(offset_ms):.0f} ms "
                    f"{'behind' if offset_ms > 0 else 'ahead of'} the recorder's clock{remedy * (not self.tagged)}"
                )
        return notes

    def _part(self, topic: str, part: int) -> Track:
        whole = self._whole(topic)
        return whole.select(slice(*whole.starts.searchsorted(self._bounds[part]))).by_arrival()

    def _whole(self, topic: str) -> Track:
        if topic not in self._tracks:
            index = self._indexes[topic]
            known = decoder(index.topic, self._bag.definitions)
            starts, sizes = np.frombuffer(index.starts, np.int64), np.frombuffer(index.sizes, np.int32)
            track = Track(
                topic, known, self.spool, index.times.arrivals_ns, index.times.stamps_ns(known), starts, sizes
            )
            if known.has_header and not known.header_first:
                for row in range(len(track)):
                    with suppress(InvalidFrameError):
                        track.stamps_ns[row] = stamp_ns(track.message(row))
            self._tracks[topic] = track
        return self._tracks[topic]


def profile_in(bag: Bag) -> Profile | None:
    """The profile that a bag was recorded with. It reads no further than the first message."""
    findings = Findings()
    next(bag.read(findings), None)
    return _own_profile(findings)


def check_bag_version(version: object) -> None:
    """Refuse a bag that a later release wrote."""
    if str(version) not in map(str, range(1, BAG_FORMAT_VERSION + 1)):
        raise PaveError(f"this release reads bag formats up to {BAG_FORMAT_VERSION}, not {version}; upgrade PAVE")


def _topics(profile: Profile) -> set[str]:
    return {*_PAVE_TOPICS, *profile.observation_topics, *(signal.topic for signal in profile.action)}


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

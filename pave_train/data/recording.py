"""One bag's messages, sorted by topic and arrival, as conversion needs them."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NoReturn

from pave_core.bag_layout import OWN_RECORD
from pave_core.episode import BAG_FORMAT_VERSION, CHUNK_TOPIC, EPISODE_TOPIC, EVENT_TOPIC, STEP_TOPIC
from pave_core.errors import InvalidFrameError, PaveError, choices_hint
from pave_core.files import validate
from pave_core.observation import Message, stamp_ns
from pave_core.profile import Profile
from pave_train.bags.bag import Bag
from pave_train.bags.checksums import verified_key
from pave_train.bags.decoding import decode
from pave_train.bags.records import Findings, Record

_PAVE_TOPICS = (STEP_TOPIC, CHUNK_TOPIC, EPISODE_TOPIC, EVENT_TOPIC)


class _Damaged:
    """Takes the place of a message that cannot be decoded, so that the frames that would use it are invalid."""

    header = None

    def __init__(self, reason: str) -> None:
        self._reason = reason

    def __getattr__(self, name: str) -> NoReturn:
        raise InvalidFrameError(self._reason)


class Recording:
    """A bag that has been read and checked."""

    def __init__(self, bag: Bag, profile: Profile | None) -> None:
        """Keep the topics of `profile`, or of the profile in the bag if that is None."""
        findings = Findings()
        self._records: dict[str, list[Record]] = defaultdict(list)
        wanted = None if profile is None else _topics(profile)
        for record in bag.read(findings):
            if wanted is None and OWN_RECORD in findings.metadata and (own := _own_profile(findings)):
                wanted = _topics(own)
            if wanted is None or record.topic.name in wanted:
                self._records[record.topic.name].append(record)
        for records in self._records.values():
            records.sort(key=lambda record: record.arrival_ns)
        self.key = verified_key(bag, findings)
        self.losses = findings.losses
        self.notes = [f"{topic}: the recorder missed {count} messages" for topic, count in findings.dropped.items()]
        self.discard_mark = bag.discard_mark()
        self.own_profile = _own_profile(findings)
        self.episode_id = findings.metadata.get(OWN_RECORD, {}).get("episode_id", "")
        self.tagged = bool(self.episode_id or self._records[EPISODE_TOPIC])
        """Whether PAVE recorded it."""
        self._topic_names = findings.topics.keys()

    def require(self, topics: Iterable[str]) -> None:
        """Refuse a bag that has no message on one of `topics`."""
        for topic in topics:
            if self._records[topic]:
                continue
            if self.losses:
                raise PaveError(f"{self.losses[0]}, and no message on {topic} is left")
            if topic in self._topic_names:
                raise PaveError(f"the topic {topic} has no messages")
            raise PaveError(f"no topic {topic}; {choices_hint(topic, self._topic_names)}")

    def records(self, topic: str) -> list[Record]:
        """A topic's serialised messages, in order of arrival."""
        return self._records[topic]

    def messages(self, topic: str) -> list[Message]:
        """The messages of one of PAVE's own topics. A damaged one fails the bag, since it could hide a stop."""
        return [decode(record) for record in self._records[topic]]

    def samples(self, topic: str) -> Iterator[tuple[Message, int]]:
        """A sensor's or command's messages, each with its arrival time in ns."""
        damaged = unstamped = 0
        for record in self._records[topic]:
            try:
                message = decode(record)
                unstamped += not stamp_ns(message)
            except InvalidFrameError as error:
                message = _Damaged(str(error))
                damaged += 1
            yield message, record.arrival_ns
        if unstamped:
            self.notes.append(f"{topic}: messages without a stamp were given their arrival time")
        if damaged:
            self.notes.append(f"{topic}: some messages cannot be decoded")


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

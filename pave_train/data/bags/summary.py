"""What a bag holds, counted by reading all of it rather than by trusting its metadata."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress

from pave_bags.bag import Bag
from pave_bags.checksums import verified_key
from pave_bags.layout import CHECKSUMS
from pave_bags.storage.decoding import plain_bytes
from pave_bags.storage.records import Findings, Record
from pave_bags.timing import Timing, TopicTimes, measure
from pave_core.episode import EPISODE_TOPIC
from pave_core.errors import PaveError
from pave_core.io.files import Model
from pave_train.data.bags.decoding import decode, decoder


class BagSummary(Model):
    """The output of `pave bag info`."""

    messages: int
    topics: dict[str, int]
    complete: bool
    types: dict[str, str]
    timing: dict[str, Timing]
    duration_s: float
    losses: tuple[str, ...]
    """Why the bag is not complete."""
    dropped: dict[str, int]
    """By topic, the messages that PAVE's recorder knows it never received."""


def summarise(bag: Bag, findings: Findings | None = None, look: Callable[[Record], None] | None = None) -> BagSummary:
    """Read a bag to its end, and summarise its topics. `look` is called with every record."""
    findings = findings or Findings()
    times = dict[str, TopicTimes]()
    last_episode = None
    try:
        for record in bag.read(findings):
            name = record.topic.name
            data = plain_bytes(record)
            if name not in times:
                times[name] = TopicTimes(data, record.topic.encoding)
            times[name].add(record.arrival_ns, data)
            if name == EPISODE_TOPIC:
                last_episode = record
            if look is not None:
                look(record)
        if (bag.path / CHECKSUMS).is_file():
            verified_key(bag, findings)
        if last_episode is not None and not getattr(decode(last_episode), "ended", False):
            findings.losses.append("the episode's end was not recorded")
    except PaveError as error:
        raise PaveError(f"{bag.path}: {error}") from None
    names = sorted(findings.topics)
    counts = {name: len(times[name].arrivals_ns) if name in times else 0 for name in names}
    ends_ns = [int(end) for each in times.values() for end in (each.arrivals_ns.min(), each.arrivals_ns.max())]
    timing = dict.fromkeys(names, Timing())
    for name, each in times.items():
        stamps_ns = None
        with suppress(PaveError):  # A type that is not known still has its arrivals.
            known = decoder(findings.topics[name], bag.definitions)
            if known.header_first:
                stamps_ns = each.stamps_ns(known)
        timing[name] = measure(each.arrivals_ns, stamps_ns)
    return BagSummary(
        messages=sum(counts.values()),
        topics=counts,
        complete=not findings.losses,
        types={name: findings.topics[name].type for name in names},
        timing=timing,
        duration_s=(max(ends_ns, default=0) - min(ends_ns, default=0)) / 1e9,
        losses=tuple(findings.losses),
        dropped=findings.dropped,
    )

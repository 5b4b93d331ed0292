"""What a bag holds, counted by reading all of it rather than by trusting its metadata."""

from __future__ import annotations

from collections import Counter

from pave_core.bag_layout import CHECKSUMS
from pave_core.episode import EPISODE_TOPIC
from pave_core.errors import PaveError
from pave_core.files import Model
from pave_train.bags.bag import Bag
from pave_train.bags.checksums import verified_key
from pave_train.bags.decoding import decode
from pave_train.bags.records import Findings


class BagSummary(Model):
    """The output of `pave bag info`."""

    messages: int
    topics: dict[str, int]
    complete: bool
    types: dict[str, str]
    duration_s: float
    losses: tuple[str, ...]
    """Why the bag is not complete."""
    dropped: dict[str, int]
    """By topic, the messages that PAVE's recorder knows it never received."""


def summarise(bag: Bag) -> BagSummary:
    """Read a bag to its end."""
    findings, counts = Findings(), Counter[str]()
    first_ns, last_ns, last_episode = 1 << 64, 0, None
    try:
        for record in bag.read(findings):
            counts[record.topic.name] += 1
            first_ns, last_ns = min(first_ns, record.arrival_ns), max(last_ns, record.arrival_ns)
            if record.topic.name == EPISODE_TOPIC:
                last_episode = record
        if (bag.path / CHECKSUMS).is_file():
            verified_key(bag, findings)
        if last_episode is not None and not getattr(decode(last_episode), "ended", False):
            findings.losses.append("the episode's end was not recorded")
    except PaveError as error:
        raise PaveError(f"{bag.path}: {error}") from None
    names = sorted(findings.topics)
    return BagSummary(
        messages=counts.total(),
        topics={name: counts[name] for name in names},
        complete=not findings.losses,
        types={name: findings.topics[name].type for name in names},
        duration_s=max(0, last_ns - first_ns) / 1e9,
        losses=tuple(findings.losses),
        dropped=findings.dropped,
    )

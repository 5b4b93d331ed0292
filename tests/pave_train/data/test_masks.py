"""The masks, against a plain statement of their rules, the paper's Table 8, and each kind of recording."""

from collections import Counter
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from pave_core.episode import EpisodeFacts, EventKind, Kind, Outcome, Platform, Source
from pave_train.data.curate.inventory import take_inventory
from pave_train.data.dataset import Episode
from pave_train.data.layout import Frames, Provenance, write_episode
from pave_train.data.masks import MaskSettings, episode_masks


def stored(path, runs, kind=Kind.DEMONSTRATION, outcome=Outcome.SUCCESS, kept=True):
    """An episode file with one segment for each (source, frames) of `runs`; a source of None is invalid frames."""
    segment = np.concatenate([np.full(frames, i if source else -1) for i, (source, frames) in enumerate(runs)])
    source = np.concatenate([np.full(frames, str(source or Source.POLICY)) for source, frames in runs])
    numbers, rows, words = np.arange(len(segment)), np.zeros((len(segment), 1)), np.full(len(segment), "")
    frames = Frames(
        numbers, rows, rows, segment >= 0, rows, rows, rows, numbers, numbers, source, words, segment, words
    )
    facts = EpisodeFacts(
        id="e", kind=kind, task="t", instruction="t", platform=Platform.TWIN, step_limit=0, ended=True,
        outcome=outcome, corrections_kept=kept,
    )  # fmt: skip
    made = Provenance(bag="", bag_key="", converter_version=1, profile_key="", own_profile=True, tags_key="")
    write_episode(path, facts, [], frames, {}, made)
    return Episode(path)


def by_the_rules(episode, options, t):
    """What frame t trains, one rule at a time."""
    facts, last, horizon = episode.facts, len(episode) - 1, options.horizon
    trains = facts.kind != Kind.EVALUATION and facts.outcome not in (Outcome.INVALID, Outcome.DISCARDED)

    def together(other):
        span = range(min(t, other), max(t, other) + 1)
        return 0 <= other <= last and all(episode.valid[i] and episode.segment[i] == episode.segment[t] for i in span)

    start = end = t
    while together(start - 1):
        start -= 1
    while together(end + 1):
        end += 1
    known = facts.kind == Kind.ROLLOUT and facts.outcome in (Outcome.SUCCESS, Outcome.FAILURE)
    whole = trains and together(t + horizon - 1)
    learnt = {
        "demonstration": facts.outcome == Outcome.SUCCESS,
        "policy": known,
        "correction": facts.corrections_kept,
    }[episode.source[t]]
    later = min(t + options.local_offset, last) if options.keep_clipped_local else t + options.local_offset
    local = trains and together(later)
    remaining = (end if options.anchors_end_with_segment else last) - t
    anchors = [round(t + Fraction(fraction) * remaining) for fraction in options.fractions]
    if options.anchors == "offsets":
        anchors = [min(t + offset, t + remaining) for offset in options.offsets]
    ranked, reached = whole and learnt and episode.source[t] == "policy", t + (options.advantage_horizon or horizon)
    kept = [whole and anchor != t and together(anchor) for anchor in anchors]
    return {
        "chunk": whole and learnt,
        "ranked": ranked,
        "scored": ranked and together(min(reached, last)),
        "local_index": later if local else t,
        "local": local,
        "relative_index": [anchor if keep else t for anchor, keep in zip(anchors, kept, strict=True)],
        "relative_weight": [keep / Counter(anchors)[anchor] for anchor, keep in zip(anchors, kept, strict=True)],
        "value": trains and known and episode.valid[t],
        "critic_pair": trains and facts.kind == Kind.ROLLOUT and together(t + horizon),
        "segment_start": start,
        "remaining": remaining if whole else 0,
        "reach": end - t,
    }


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(
    runs=st.lists(
        st.tuples(st.sampled_from([Source.POLICY, Source.CORRECTION, Source.DEMONSTRATION, None]), st.integers(1, 12)),
        min_size=1,
        max_size=4,
    ),
    kind=st.sampled_from([Kind.ROLLOUT, Kind.ROLLOUT, *Kind]),
    outcome=st.sampled_from(Outcome),
    kept=st.booleans(),
    options=st.builds(
        MaskSettings,
        horizon=st.integers(1, 6),
        local_offset=st.integers(1, 9),
        fractions=st.lists(st.integers(1, 8).map(lambda eighths: eighths / 8), min_size=1, max_size=5).map(tuple),
        advantage_horizon=st.none() | st.integers(1, 9),
        anchors=st.sampled_from(["fractions", "offsets"]),
        offsets=st.lists(st.integers(1, 20), min_size=1, max_size=4).map(tuple),
        keep_clipped_local=st.booleans(),
        anchors_end_with_segment=st.booleans(),
    ),
)
def test_masks_follow_the_rules(tmp_path_factory, runs, kind, outcome, kept, options):
    episode = stored(tmp_path_factory.mktemp("masks") / "e.arrow", runs, kind, outcome, kept)
    masks = episode_masks(episode, options)
    for t in range(len(episode)):
        assert {name: values[t].tolist() for name, values in vars(masks).items()} == by_the_rules(episode, options, t)


@pytest.mark.parametrize(
    ("frames", "counts"), [(36_418, (34_138, 32_698, 136_552)), (32_852, (30_572, 29_132, 122_288))]
)
def test_the_counts_of_table_8(tmp_path, frames, counts):
    lengths = 32 + np.random.default_rng(0).multinomial(frames - 120 * 32, np.arange(120) / np.arange(120).sum())
    episodes = [stored(tmp_path / f"{i}.arrow", [(Source.DEMONSTRATION, n)]) for i, n in enumerate(lengths)]
    found = take_inventory(episodes, MaskSettings())
    assert (found.episodes, found.frames) == (120, frames)
    assert (found.actor_chunks, found.local_pairs, found.relative_pairs) == counts


ACTS = "run", "hold", "long hold", "take over", "hand back", "stop", "new policy", "lose a step", "bad image"


@settings(max_examples=60, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(st.lists(st.tuples(st.sampled_from(ACTS), st.integers(1, 5)), min_size=1, max_size=8))
def test_no_chunk_of_a_recorded_rollout_spans_a_break(take, converted, script):
    """From the bag on, so that segments are checked too. `cuts` holds the frames that nothing may lead into."""
    bag, control, frames, cuts = take().run(1), {"source": Source.POLICY, "policy_id": "p1"}, [True], set()
    for act, ticks in script:
        before = dict(control)
        if act in ("hold", "long hold"):
            bag.run(20 if act == "long hold" else 2, held=True, **control)
        elif act == "stop":
            bag.event(EventKind.STOP)
        elif act == "lose a step":
            bag.run(1, lost=True)
        elif act == "bad image":
            bag.sense(head=b"text")
            bag.step(**control)
            frames.append(False)
        elif act == "take over":
            control = {"source": Source.CORRECTION, "policy_id": ""}
        elif act != "run":
            control = {"source": Source.POLICY, "policy_id": f"p{len(frames)}" if act == "new policy" else "p1"}
        if control != before or act in ("long hold", "stop", "lose a step"):
            cuts.add(len(frames))
        bag.run(ticks, **control)
        frames += [True] * ticks
    episode = converted(bag.end())
    assert episode.valid.tolist() == frames
    assert episode_masks(episode, MaskSettings(horizon=3)).chunk.tolist() == [
        frames[t : t + 3] == [True] * 3 and not cuts & {t + 1, t + 2} for t in range(len(frames))
    ]


def test_anchors_round_half_to_even_and_repeated_ones_share_one_weight(tmp_path):
    masks = episode_masks(stored(tmp_path / "e.arrow", [(Source.DEMONSTRATION, 4)]), MaskSettings(horizon=1))
    assert masks.relative_index.tolist() == [[1, 2, 2, 3], [2, 2, 2, 3], [2, 2, 3, 3], [3, 3, 3, 3]]
    assert np.allclose(masks.relative_weight, [[1, 0.5, 0.5, 1], [1 / 3] * 3 + [1], [0, 0, 0.5, 0.5], [0] * 4])


CLEAN = [(None, 40)]
RESCUED = [(Source.POLICY, 35), (Source.CORRECTION, 25), (Source.POLICY, 21)]


@pytest.mark.parametrize(
    ("kind", "runs", "outcome", "facts", "positive", "ranked", "local", "value", "critic_pairs"),
    [
        pytest.param(Kind.DEMONSTRATION, CLEAN, Outcome.SUCCESS, {}, 21, 0, 9, 0, 0, id="demonstration"),
        pytest.param(Kind.DEMONSTRATION, CLEAN, Outcome.FAILURE, {}, 0, 0, 9, 0, 0, id="failed demonstration"),
        pytest.param(Kind.DEMONSTRATION, CLEAN, Outcome.UNKNOWN, {}, 0, 0, 9, 0, 0, id="aborted demonstration"),
        pytest.param(Kind.ROLLOUT, CLEAN, Outcome.SUCCESS, {}, 0, 21, 9, 40, 20, id="success"),
        pytest.param(Kind.ROLLOUT, CLEAN, Outcome.FAILURE, {}, 0, 21, 9, 40, 20, id="failure"),
        pytest.param(Kind.ROLLOUT, RESCUED, Outcome.SUCCESS, {}, 6, 18, 4, 81, 21, id="rescue"),
        pytest.param(
            Kind.ROLLOUT, RESCUED, Outcome.SUCCESS, {"corrections_kept": False}, 0, 18, 4, 81, 21, id="rejected rescue"
        ),
        pytest.param(Kind.ROLLOUT, RESCUED, Outcome.UNKNOWN, {"reason": "stop"}, 6, 0, 4, 0, 21, id="stop"),
        pytest.param(Kind.ROLLOUT, CLEAN, Outcome.FAILURE, {"reason": "stop"}, 0, 21, 9, 40, 20, id="stop as failure"),
        pytest.param(Kind.ROLLOUT, RESCUED, Outcome.INVALID, {}, 0, 0, 0, 0, 0, id="hardware-invalid"),
        pytest.param(Kind.EVALUATION, RESCUED, Outcome.SUCCESS, {}, 0, 0, 0, 0, 0, id="evaluation"),
    ],
)
def test_what_each_kind_of_recording_trains(
    take, converted, kind, runs, outcome, facts, positive, ranked, local, value, critic_pairs
):
    bag = take(kind=kind)
    for source, frames in runs:
        bag.run(frames, source=source or bag.source)
    if "reason" in facts:
        bag.event(EventKind.STOP).run(3, held=True)
    masks = episode_masks(converted(bag.end(outcome, **facts)), MaskSettings())
    found = (masks.chunk & ~masks.ranked, masks.ranked, masks.local, masks.value, masks.critic_pair)
    assert [mask.sum() for mask in found] == [positive, ranked, local, value, critic_pairs]
    assert masks.relative_weight.any() == bool(local)

"""Batches by source, and chunks that are cut short."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pave_core.episode import EventKind, Kind, Source
from pave_core.errors import PaveError
from pave_train.data.data_use.by_source import MOST_REPEATS, BySource
from pave_train.data.data_use.rule import Frames
from pave_train.models.vocabulary import make_tokenizer
from pave_train.presets import load_preset
from pave_train.training.interface import fit_interface
from pave_train.training.samples.pool import Pool

H = 4
SIZE = 2000
SHARES = {"demonstrations": 0.4, "corrections": 0.3, "positive": 0.2, "negative": 0.1}
PRESET = load_preset("tiny").changed(
    [
        f"masks={{horizon: {H}, local_offset: 4}}",
        "max_delay=2",
        "committed_stray=0",
        "condition_dropout=0",
        "demonstration_share=0.4",
        "rollout_shares={corrections: 3, positive: 2, negative: 1}",
    ]
)


@pytest.fixture
def pool_of(take, converted, profile):
    """A demonstration, and a rollout whose frames 10 to 12 are a correction. Its first five frames are positive."""
    demonstration = converted(take(kind=Kind.DEMONSTRATION).run(12).end())
    rollout = converted(take(round=1).run(10).run(3, source=Source.CORRECTION).run(2).end())
    labels = {rollout.facts.id: np.array(["positive"] * 5 + ["negative"] * 5 + [""] * 5)}

    def make(*changes):
        preset = PRESET.changed(changes)
        tokenizer, prompt = make_tokenizer(preset.language, ["tidy up"])
        interface = fit_interface(profile, [demonstration], preset, prompt)
        return Pool([demonstration, rollout], [False, False], labels, preset, interface, tokenizer), interface

    return make


def lead_ins(draw):
    """Mark the chunks that start before the takeover and go on past it."""
    return (draw.episode == 1) & (draw.t < 10) & (draw.t + draw.step_mask.sum(1) > 10)


def test_a_correction_also_trains_from_before_its_takeover_with_the_policys_actions_committed(pool_of):
    pool, interface = pool_of()
    draw = pool.draw(SIZE, np.random.default_rng(0))
    before = lead_ins(draw)
    assert set(draw.t[before]) == {8, 9}
    assert (draw.committed[before].sum(1) == 10 - draw.t[before]).all()
    assert (draw.condition[before] == 0).all()
    assert not draw.weights[before].any()
    sent = interface.action_normaliser.restore(draw.actions[before])[..., 0]
    np.testing.assert_allclose(sent, draw.t[before, None] + np.arange(H) + 0.5, atol=1e-4)
    assert not lead_ins(pool_of("max_delay=0")[0].draw(SIZE, np.random.default_rng(0))).any()


def test_each_source_gets_its_share_and_its_condition(pool_of):
    pool = pool_of()[0]
    draw = pool.draw(SIZE, np.random.default_rng(0))
    source = np.where(draw.episode == 0, 0, np.array([2, 3, 1])[draw.t // 5])
    source[lead_ins(draw)] = 1
    assert (np.bincount(source) / SIZE).tolist() == pytest.approx(list(SHARES.values()))
    assert pool.source_shares(SIZE) == pytest.approx(SHARES)
    assert ((draw.condition == 1) == (source == 3)).all()
    assert len(np.unique(draw.token_ids, axis=0)) == 1


def test_every_frame_of_a_correction_trains_on_the_steps_that_it_has(pool_of):
    pool, interface = pool_of()
    draw = pool.draw(SIZE, np.random.default_rng(0))
    corrected = (draw.episode == 1) & (draw.t >= 10)
    assert set(draw.t[corrected]) == {10, 11, 12}
    assert (draw.step_mask[corrected].sum(1) == 13 - draw.t[corrected]).all()
    assert (draw.step_mask & ~draw.committed).any(1).all()
    sent = interface.action_normaliser.restore(draw.actions[corrected])[..., 0]
    np.testing.assert_allclose(sent, np.minimum(draw.t[corrected, None] + np.arange(H), 12) + 0.5, atol=1e-4)


def test_the_chunks_before_a_takeover_run_on_into_the_plan_that_never_ran(take, converted, profile):
    demonstration = converted(take(kind=Kind.DEMONSTRATION).run(12).end())
    recording = take(round=1).run(6)
    recording.sense()
    recording.infer(actions=100.0 + np.arange(10))
    recording.step(chunk_id=1, chunk_index=0)
    recording.run(1, chunk_id=1, chunk_index=1).event(EventKind.TAKEOVER)
    rollout = converted(recording.run(3, source=Source.CORRECTION).end())
    assert rollout.events[0].planned == ((104, 105), (106, 107), (108, 109))

    tokenizer, prompt = make_tokenizer(PRESET.language, ["tidy up"])
    interface = fit_interface(profile, [demonstration], PRESET, prompt)
    labels = {rollout.facts.id: np.array(["negative"] * 8 + [""] * 3)}
    pool = Pool([demonstration, rollout], [False, False], labels, PRESET, interface, tokenizer)
    draw = pool.draw(SIZE, np.random.default_rng(0))
    for t, expected in ((4, [4.5, 5.5, 6.5, 7.5]), (6, [6.5, 7.5, 104, 106]), (7, [7.5, 104, 106, 108])):
        rows = (draw.condition == 1) & (draw.t == t)
        assert draw.step_mask[rows].all()
        sent = interface.action_normaliser.restore(draw.actions[rows])[..., 0]
        np.testing.assert_allclose(np.unique(sent, axis=0), [expected], atol=1e-3)


def test_without_short_chunks_a_correction_shorter_than_a_chunk_trains_nothing(pool_of):
    shares = pool_of("short_chunks=false")[0].source_shares(SIZE)
    assert shares == pytest.approx({"demonstrations": 0.4, "corrections": 0, "positive": 0.4, "negative": 0.2})


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.integers(1, 3000), st.lists(st.integers(0, 400), min_size=4, max_size=4))
def test_sources_never_overlap_and_a_small_one_is_not_learnt_by_heart(demonstrated, sizes):
    kind = np.repeat(range(5), [demonstrated, *sizes])
    every = np.ones(len(kind), bool)
    frames = Frames(
        demonstrated=kind == 0,
        corrected=(kind == 1) | (kind == 2),
        onset=kind == 1,
        succeeded=every,
        negative=kind == 4,
        has_chunk=every,
        has_pair=every,
    )
    sources = BySource().select(frames, SHARES).sources
    assert [source.frames.tolist() for source in sources] == [(kind == i).tolist() for i in range(5)]
    assert sum(source.share for source in sources) <= 1 + 1e-9
    for source, wanted in zip(sources[1:], [0.1, 0.2, 0.2, 0.1], strict=True):
        most = MOST_REPEATS * source.frames.mean()
        assert min(wanted, most) - 1e-9 <= source.share <= most + 1e-9


def test_a_rule_of_ones_own_is_named_by_its_module(pool_of, monkeypatch, request):
    monkeypatch.syspath_prepend(request.config.rootpath / "examples")
    shares = pool_of("data_use=good_corrections:RULE")[0].source_shares(SIZE)
    assert shares == pytest.approx({"demonstrations": 0.5, "corrections": 0.5, "positive": 0, "negative": 0})
    assert PRESET.changed(["data_use=Positives-Only"]).data_use == "positives_only"
    for name, cause in (("os:RULE", "cannot be imported"), ("os:path", "is no DataUse"), ("mine", "by_source")):
        with pytest.raises(PaveError, match=cause):
            pool_of(f"data_use={name}")


def test_updates_follow_the_square_root_of_the_frames_unless_they_are_given():
    preset = PRESET.changed(["base={steps: 0, scaled_steps: {steps: 100, frames: 900}}"])
    assert [preset.base.for_frames(frames).steps for frames in (225, 900, 3600)] == [50, 100, 200]
    assert preset.changed(["base.steps=7"]).base.for_frames(3600).steps == 7
    with pytest.raises(PaveError, match="unless scaled_steps"):
        load_preset("paper").changed(["base.steps=0"])

"""Whether a round will help, on figures whose answers are known."""

from dataclasses import replace

import numpy as np
import pytest

from pave_core.episode import Source
from pave_train.evaluation.offline.record import OfflineEvaluation
from pave_train.evaluation.outlook.figures import (
    Correction,
    Figures,
    kept_corrections,
    neighbour_agreement,
    round_agreement,
)
from pave_train.evaluation.outlook.verdict import outlook


def offline(**changes):
    usual = {"policy_id": "p", "error": 0.04, "hold_still_error": 0.2, "spread": 0.02, "condition_shift": 0.02}
    return OfflineEvaluation.model_construct(**usual | changes)


LONG = Correction(seconds=3, handed_back=True)
SHORT = Correction(seconds=0.5, handed_back=True)
SOUND = Figures(
    number=2,
    offline=offline(),
    collector=offline(),
    corrections=[LONG] * 30,
    correction_share=0.4,
    neighbour_agreement=0.8,
    round_agreement=0.6,
)


def test_a_sound_round_will_probably_help_and_a_correction_that_ends_its_episode_is_never_short():
    found = outlook(replace(SOUND, corrections=[replace(SHORT, handed_back=False)] * 30))
    assert found.answer == "Probably. Its corrections can teach recovery. Its labels can steer the policy."
    assert {finding.grade for finding in found.findings} == {"good"}
    assert len(found.next_steps) == 1


@pytest.mark.parametrize(
    ("changes", "question", "answer", "step"),
    [
        ({"offline": offline(error=0.3)}, "learnt", "Not yet", "more demonstrations"),
        ({"corrections": [], "correction_share": 0}, "takeovers", "corrections will teach little", "after a setback"),
        ({"corrections": [LONG] * 19 + [SHORT]}, "takeovers", "Perhaps", "take over after a setback"),
        ({"corrections": [LONG] * 30 + [SHORT] * 11}, "takeovers", "Perhaps", "longer takeovers"),
        ({"correction_share": 0.015}, "count in training", "Perhaps", "data_use=by_source"),
        ({"collector": offline(spread=0.001)}, "different things", "labels will change little", "varies too little"),
        ({"neighbour_agreement": 0.1}, "steady", "labels will change little", "less noisy"),
        ({"round_agreement": 0.1}, "steady", "labels will change little", "less noisy"),
        ({"offline": offline(condition_shift=0.005)}, "condition", "labels will change little", "guidance"),
        ({"offline": offline(spread=1e-5, condition_shift=1e-4)}, "condition", "change little", "guidance"),
    ],
)
def test_each_weakness_is_named_alone_with_its_remedy(changes, question, answer, step):
    found = outlook(replace(SOUND, **changes))
    (weak,) = (finding for finding in found.findings if finding.grade == "weak")
    assert question in weak.question
    assert answer in found.answer
    assert any(step in each for each in found.next_steps)


def test_what_was_not_measured_is_neither_good_nor_weak():
    unmeasured = replace(SOUND, offline=None, collector=None, correction_share=None)
    assert outlook(unmeasured).answer.startswith("It is too early to tell")
    assert outlook(replace(unmeasured, corrections=[], neighbour_agreement=0)).answer.startswith("Probably not")


def rows(*conditions, key="as labelled"):
    return {str(i): {"condition": list(labels), "episode_key": key} for i, labels in enumerate(conditions)}


def test_labels_agree_by_nothing_when_shuffled_and_fully_when_they_come_in_runs():
    runs = ["positive"] * 600 + [""] + ["negative"] * 1400
    shuffled = np.random.default_rng(0).permutation(runs).tolist()
    assert neighbour_agreement(rows(runs, ["positive"])) == pytest.approx(1)
    assert neighbour_agreement(rows(shuffled)) == pytest.approx(0, abs=0.06)
    assert neighbour_agreement(rows(["negative"] * 9)) == 0
    assert neighbour_agreement(rows([""] * 9)) is None
    assert round_agreement(rows(shuffled, runs), rows(shuffled)) == pytest.approx(1)
    assert round_agreement(rows(runs), rows(shuffled)) == pytest.approx(0, abs=0.06)
    assert round_agreement(rows(runs), rows(runs[1:], key="before a trim")) is None


def test_corrections_are_measured_from_a_recording_unless_they_were_rejected(take, converted, one_core):
    def rollout(**ending):
        recording = take().run(5).run(4, source=Source.CORRECTION).run(5).run(15, source=Source.CORRECTION)
        return converted(recording.end(**ending))

    assert kept_corrections(rollout(), rate_hz=10) == [Correction(0.4, True), Correction(1.5, False)]
    assert kept_corrections(rollout(corrections_kept=False), rate_hz=10) == []

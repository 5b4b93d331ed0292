import json
from collections import Counter
from datetime import datetime, timezone

import pytest

from pave_core.episode import EpisodeFacts
from pave_core.errors import PaveError
from pave_core.evidence.trials import read_trials
from pave_core.io.files import write_json
from pave_ops.evaluation.attempts import Attempt, Ledger, claimed
from pave_ops.evaluation.plan import Configuration, Entrant, Plan, draw_order

SCENES = [Configuration(layout=f"{g}{n}", group=g, task="t", instruction="") for g in "ABCDE" for n in range(20)]
ENTRANTS = [Entrant(path=name, policy_id=name, method=name, training_seed="0", tasks=["t"]) for name in "xyz"]


def attempt(trial=1, episode="e", outcome="success", takeovers=0, stopped=False):
    given = {"id": episode, "kind": "evaluation", "task": "t", "instruction": "", "platform": "twin", "step_limit": 9}
    begun = Attempt(trial=trial, episode=episode, started=datetime.now(timezone.utc), session="s")
    return begun.judged(EpisodeFacts(**given, outcome=outcome), takeovers, stopped, 1)


def test_the_order_follows_from_its_seed_pairs_every_scene_and_favours_no_place():
    order = draw_order(SCENES, ENTRANTS, 7)
    assert order == draw_order(SCENES, ENTRANTS, 7) != draw_order(SCENES, ENTRANTS, 8)
    assert sorted(order) == [(scene, entrant) for scene in range(100) for entrant in range(3)]
    assert all(len({scene for scene, _ in order[i : i + 3]}) == 1 for i in range(0, 300, 3))
    assert {SCENES[scene].group for scene, _ in order[:90]} == set("ABCDE")
    firsts = Counter(entrant for seed in range(30) for _, entrant in draw_order(SCENES, ENTRANTS, seed)[::3])
    assert all(900 < firsts[entrant] < 1100 for entrant in range(3))


@pytest.mark.parametrize(
    ("outcome", "takeovers", "stopped", "expected"),
    [
        ("success", 0, False, "success"),
        ("failure", 0, False, "failure"),
        ("success", 1, False, "rescue"),
        ("failure", 0, True, "safety_stop"),
        ("unknown", 0, True, "invalid"),
        ("unknown", 1, True, "rescue"),
        ("invalid", 1, False, "invalid"),
        ("discarded", 0, False, "invalid"),
    ],
)
def test_trials_are_judged_as_in_appendix_a5(outcome, takeovers, stopped, expected):
    assert attempt(1, "e", outcome, takeovers, stopped).outcome == expected


def test_a_struck_trial_is_due_again_and_only_a_finished_evaluation_has_a_sheet_of_evidence(tmp_path):
    fields = {"seed": 0, "platform": "hardware", "robot": "s1", "entrants": ENTRANTS, "configurations": SCENES}
    write_json(tmp_path / "plan.json", Plan(**fields, order=[(0, 0), (0, 1)]))
    attempts = [attempt(1, "a"), attempt(2, "b", "failure")]
    with claimed(tmp_path) as ledger:
        ledger.save(attempts)
        with pytest.raises(PaveError, match="being run already"), claimed(tmp_path):
            pass
    assert [trial.outcome for trial in read_trials([tmp_path / "trials.csv"])] == ["success", "failure"]

    Ledger(tmp_path).save([attempts[0], attempts[1].discarded("=wrong button")])
    assert (Ledger(tmp_path).due(), (tmp_path / "trials.csv").exists()) == ([2], False)
    line = (tmp_path / "exclusions.csv").read_text().splitlines()[1]
    assert (",'=wrong button," in line, line.endswith(",failure")) == (True, True)

    plan = json.loads((tmp_path / "plan.json").read_text())
    del plan["checksum"]
    for change, words in (
        ({"order": [(0, 1), (0, 0)]}, "changed since its trials began"),
        ({"order": [(0, 3)]}, "that the plan does not have"),
        ({"format_version": 2}, "upgrade PAVE"),
    ):
        (tmp_path / "plan.json").write_text(json.dumps(plan | change))
        with pytest.raises(PaveError, match=rf"plan\.json: .*{words}"):
            Ledger(tmp_path)

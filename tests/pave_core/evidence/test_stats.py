import json

import numpy as np
import pytest
from scipy import stats
from typer.testing import CliRunner

from pave_core.commands.stats import app
from pave_core.errors import PaveError
from pave_core.evidence.comparison import compare
from pave_core.evidence.trials import TrialRow, read_trials, write_trials

TABLE_4 = {
    ("Tabletop organization", "Local+QC"): ((80, 79, 81), 80.0, 1.0),
    ("Tabletop organization", "PAVE"): ((86, 89, 82), 85.7, 3.5),
    ("Beaker pouring", "Local+QC"): ((85, 86, 83), 84.7, 1.5),
    ("Beaker pouring", "PAVE"): ((94, 90, 92), 92.0, 2.0),
}
HEADER = "task,method,seed,outcome,layout,seconds,takeovers\n"


def run(path, *options):
    return CliRunner().invoke(app, [str(path), *options], catch_exceptions=False).stdout


def trials(method, successes, seed=0):
    outcomes = ("success" if each else "failure" for each in successes)
    return [TrialRow(task="t", method=method, seed=str(seed), outcome=o, layout=str(i)) for i, o in enumerate(outcomes)]


def test_the_papers_table_4_with_every_kind_of_failure_and_invalid_trials(tmp_path):
    rows = ["task,method,seed,outcome"]
    for (task, method), (rates, _, _) in TABLE_4.items():
        for seed, rate in enumerate(rates, 1):
            outcomes = ["success"] * rate + ["rescue", "safety_stop"] + ["failure"] * (98 - rate) + ["invalid"] * seed
            rows += [f"{task},{method},{seed},{outcome}" for outcome in outcomes]
    (tmp_path / "t.csv").write_text("\n".join(rows))
    found = json.loads(run(tmp_path / "t.csv", "--json"))
    assert {
        (r["task"], r["method"]): (
            tuple(s["rate"] for s in r["seeds"].values()),
            round(r["mean"], 1),
            round(r["sd"], 1),
        )
        for r in found
    } == TABLE_4
    assert [round(row["comparison"]["difference"], 1) for row in found[1::2]] == [5.7, 7.3]
    assert [row["comparison"]["verdict"] for row in found[1::2]] == ["unresolved", "better"]
    assert "86, 89, 82" in run(tmp_path / "t.csv")


def test_seeds_count_alike_whatever_their_trials_and_times_and_takeovers_add_up(tmp_path):
    rows = (
        "t,a,1,success,1,600,\nt,a,2,success,1,1200,0\nt,a,2,rescue,2,900,\nt,a,2,rescue,3,900,2\nt,a,2,failure,4,,\n"
    )
    (tmp_path / "t.csv").write_text(HEADER + rows + "t,b,1,invalid,1,9,9\nt,c,1,success,,,\n")
    first, second, third = json.loads(run(tmp_path / "t.csv", "--json", "--against", "C"))
    assert (first["mean"], first["pooled"]["rate"], first["median_seconds"]) == (62.5, 40, 900)
    assert (first["takeovers_per_hour"], first["comparison"]["baseline"]) == (3, "c")
    assert (first["pooled"]["low"], first["pooled"]["high"]) == pytest.approx((11.76, 76.93), abs=0.01)
    assert (second["mean"], second["comparison"], third["sd"]) == (None, None, None)


def test_pairing_resolves_what_the_two_rates_alone_cannot():
    old = [True] * 70 + [False] * 30
    new = [True] * 78 + [False] * 22
    paired = compare(trials("new", new), trials("old", old, seed=5))
    assert (paired.pairs, paired.only_this, paired.only_baseline, paired.verdict) == (100, 8, 0, "better")
    assert paired.p == pytest.approx(2 / 2**8)
    assert compare(trials("old", old), trials("new", new)).verdict == "worse"
    unnamed = [trial.model_copy(update={"layout": ""}) for trial in trials("new", new)]
    assert compare(unnamed, trials("old", old)).verdict == "unresolved"


def test_one_lucky_seed_does_not_resolve_a_comparison_of_methods():
    rates = {"new": (90, 50, 50), "old": (50, 50, 50)}
    new, old = ([t for s, n in enumerate(own) for t in trials(m, np.arange(100) < n, s)] for m, own in rates.items())
    found = compare(new, old)
    assert (found.interval[0] > 0, found.verdict) == (True, "unresolved")
    assert found.seed_interval == pytest.approx(stats.ttest_rel(*rates.values()).confidence_interval())


def test_no_seed_is_left_out_to_pair_the_others_and_equal_seeds_are_not_certain():
    def method(name, rates, count=100):
        return [trial for seed, rate in rates.items() for trial in trials(name, np.arange(count) < rate, seed)]

    found = compare(method("b", {2: 70, 3: 30}), method("a", {1: 95, 2: 50}))
    assert (found.difference, found.pairs, found.verdict) == (-22.5, 0, "unresolved")
    found = compare(method("b", {1: 13, 2: 14}, 20), method("a", {1: 10, 2: 11}, 20))
    assert (found.p < 0.05, found.verdict) == (True, "unresolved")


def test_the_twins_trials_are_neither_pooled_with_a_robots_nor_counted_twice(tmp_path):
    for name in ("a", "copy"):
        (tmp_path / name).write_text(
            "task,method,seed,outcome,layout,platform\nt,a,0,success,1,twin\nt,a,0,failure,1,hardware"
        )
    found = json.loads(run(tmp_path / "a", "--json"))
    assert [(row["task"], row["mean"]) for row in found] == [("t (twin)", 100), ("t (hardware)", 0)]
    with pytest.raises(PaveError, match=r"copy: line 2: .*a has this trial too"):
        read_trials([tmp_path / "a", tmp_path / "copy"])


def test_the_paired_interval_holds_the_true_difference_about_95_times_in_100():
    rng = np.random.default_rng(0)
    draws = (rng.choice(4, 60, p=[0.1, 0.12, 0.04, 0.74]) for _ in range(150))
    intervals = (compare(trials("a", kinds % 2 == 1), trials("b", kinds >= 2)).interval for kinds in draws)
    assert 0.92 <= np.mean([low <= 8 <= high for low, high in intervals]) < 1


def test_a_sheet_from_a_spreadsheet_reads_like_a_clean_one(tmp_path):
    (tmp_path / "clean.csv").write_text(HEADER + "t,a,1,safety_stop,900000001,12.5,0\nt,a,1,success,2,75,0\n")
    typed = "Trials;;\r\n\r\nOutcome;Notes;Task;Method;Seed;Layout;Seconds;Notes\r\n"
    typed += 'Safety stop;"a;b";t;a;1,0;900.000.001;1,25E+01;\r\n;;;;;;;\r\nSUCCESS;;\uff34 ;A;01;2;0:01:15;x\r\n'
    (tmp_path / "typed.csv").write_bytes(typed.encode("utf-16"))
    assert read_trials([tmp_path / "typed.csv"]) == read_trials([tmp_path / "clean.csv"] * 2)


def test_text_stays_text_in_a_written_sheet(tmp_path):
    write_trials(tmp_path / "t.csv", [{"task": "=1+1", "method": "a", "seed": 0, "outcome": "success"}])
    assert "\n'=1+1," in (tmp_path / "t.csv").read_text()
    assert read_trials([tmp_path / "t.csv"])[0].task == "=1+1"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (HEADER, "holds no trial"),
        ("task,method,outcome\nt,a,success", "line 1: no column seed"),
        (HEADER + "t,a,1,sucess", "line 2: outcome: 'sucess' is not known; did you mean success"),
        (HEADER + "t,a,1,success\n,,1,failure", "line 3: task: is empty"),
        (HEADER + "t,a,1,success,1,5,1", "a takeover is a rescue"),
        (HEADER + 't,a,1,success,1,"1,250"', "two ways"),
        (HEADER + "t,a,1,success,1,nan", "is no time"),
        (HEADER + "t,a,1,success,9.00E+08", "rounded by the spreadsheet"),
    ],
)
def test_a_faulty_sheet_is_refused_with_its_line(tmp_path, text, cause):
    (tmp_path / "t.csv").write_text(text)
    with pytest.raises(PaveError, match=rf"t\.csv: .*{cause}"):
        read_trials([tmp_path / "t.csv"])

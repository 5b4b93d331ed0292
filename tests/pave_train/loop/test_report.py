"""The report's decision, what it calls out of date, its agreement with the review page, and damaged files."""

import json
import re
import shlex
import shutil
from datetime import datetime, timezone

import numpy as np
import pytest
from playwright.sync_api import expect
from scipy import stats

from pave_core.episode import Platform
from pave_core.errors import PaveError
from pave_core.evidence.comparison import compare
from pave_core.evidence.trials import TrialRow, write_trials
from pave_core.io.files import write_json
from pave_core.seeds import Split
from pave_ops.evaluation.attempts import Attempt, Ledger
from pave_ops.evaluation.plan import Configuration, Entrant, Plan, draw_order
from pave_train import open_dataset
from pave_train.data.curate.edit_requests import plan_undo
from pave_train.data.edit_log import Request, add_edits
from pave_train.data.edits import Change
from pave_train.report import freshness
from pave_train.report.decision import decide
from pave_train.report.page import write_report
from pave_train.report.recordings import read_recordings
from pave_train.report.rounds import read_rounds
from pave_train.report.sample_size import trials_needed
from pave_train.report.situation import read_planned, situation_of
from pave_train.workspace.folders import Workspace
from pave_train.workspace.results import Evaluation, Trial, read_actor_record

SPLIT = Split.EVALUATION


@pytest.fixture
def work(demo, tmp_path, monkeypatch):
    """A copy of the quick demo without its bags, on a computer where nothing has been promoted."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    unneeded = shutil.ignore_patterns("bags", "features")
    return Workspace(shutil.copytree(demo.path, tmp_path / "my work", ignore=unneeded))


@pytest.fixture
def report(work, browser):
    """Writes the report, and opens it."""

    def open_report():
        page = browser.new_page(viewport={"width": 1280, "height": 800})
        page.goto(write_report(work).as_uri())
        return page

    return open_report


def store_trials(work, number, successes, trials=40, mishap=False):
    """Give a round trials of which the first so many succeeded."""
    folder = work.round(number)
    policy_id = read_actor_record(folder.actor).policy_id
    outcomes = ["success"] * successes + ["failure"] * (trials - successes)
    rest = {"instruction": "", "frames": 1, "reason": "", "arrangement": {}}
    records = [Trial(layout=layout, outcome=outcome, **rest) for layout, outcome in enumerate(outcomes)]
    path = folder.trials_file(SPLIT, mishap)
    write_json(path, Evaluation(inputs_key="", policy_id=policy_id, task="t", condition="positive", trials=records))
    shared = {"task": "t", "method": policy_id, "seed": 0, "platform": "twin"}
    write_trials(path.with_suffix(".csv"), [shared | {"layout": r.layout, "outcome": r.outcome} for r in records])


def change_lineage(folder, **changes):
    record = read_actor_record(folder.actor)
    lineage = record.lineage.model_copy(update=changes)
    write_json(folder.actor / "actor.json", record.model_copy(update={"lineage": lineage}))


def store_blind_trials(work, name, successes, scenes=20, unfinished=0):
    """Run an evaluation of both rounds on hardware, in two groups. Each succeeds in its first so many scenes."""
    ids = [read_actor_record(folder.actor).policy_id for folder in work.rounds()]
    entrants = [Entrant(path="", policy_id=each, method=each, training_seed="0", tasks=("t",)) for each in ids]
    layouts = [Configuration(layout=f"s{n}", group=f"g{n % 2}", task="t", instruction="") for n in range(scenes)]
    order = draw_order(layouts, entrants, 0)
    plan = Plan(seed=0, platform="hardware", robot="s1", entrants=entrants, configurations=layouts, order=order)
    write_json(work.evaluations / name / "plan.json", plan)
    attempts = []
    for trial, (scene, entrant) in enumerate(order[: len(order) - unfinished], 1):
        outcome = "success" if scene < successes[entrant] else "failure"
        now = datetime.now(timezone.utc)
        attempts.append(Attempt(trial=trial, episode=str(trial), started=now, session="", outcome=outcome))
    Ledger(work.evaluations / name).save(attempts)


def decision_on(work, against=None):
    rounds = read_rounds(work, SPLIT, [])
    return decide(situation_of(work, SPLIT, rounds, read_planned(work, rounds, []), against, []))


def outdated_actors(work):
    found = freshness.outdated_actors(work, read_rounds(work, SPLIT, []), read_recordings(work.dataset, []), [])
    return {number: each.sentence for number, each in found.items()}


def cut(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def rollouts(work):
    return [episode for episode in open_dataset(work.dataset) if episode.facts.kind == "rollout"]


def test_it_opens_with_a_dated_decision_whose_command_promotes_without_a_question(work, report, pave):
    store_trials(work, 0, 30)
    store_trials(work, 1, 31)
    store_trials(work, 0, 10, mishap=True)
    store_trials(work, 1, 25, mishap=True)
    assert pave("promote", work.path, "--round", 0, "--sim").returncode == 0
    started = datetime.now(timezone.utc).replace(microsecond=0)
    page = report()
    expect(page.locator("h2").first).to_have_text("Promote round 1")
    expect(page.locator("#decision")).to_be_in_viewport(ratio=1)
    expect(page.locator("#decision")).to_contain_text("Round 0 is the one in use")
    expect(page.locator("#reason")).to_contain_text("mishap in every trial it succeeded in 25 of 40 trials, against 10")
    expect(page.locator("#outdated")).to_have_count(0)
    assert datetime.fromisoformat(page.get_attribute("time", "datetime")) >= started
    assert "unresolved" not in page.inner_text("body")

    promoted = pave(*shlex.split(page.inner_text("#next"))[1:])
    assert promoted.returncode == 0, promoted.stderr
    assert decision_on(work).headline == "Keep round 1"
    assert decision_on(work, against=0).headline == "Promote round 1"
    with pytest.raises(PaveError, match="has no round 7"):
        decision_on(work, against=7)


@pytest.mark.parametrize(
    ("plain", "with_mishap", "reason", "command"),
    [
        ((30, 15), (5, 30), "Round 1 is worse: on the twin it succeeded in 15 of 40", "collect"),
        ((40, 40), (32, 35), "not shown to be better: with a mishap in every trial it succeeded in 35 of 40", "eval"),
        ((20, 24), (0, 0), "not shown to be better: on the twin it succeeded in 24 of 40", "eval"),
        ((0, 0), (0, 0), "Neither it nor round 1 has succeeded", "collect"),
    ],
)
def test_the_round_in_use_is_kept_unless_the_new_one_is_shown_better(work, plain, with_mishap, reason, command):
    for number in (0, 1):
        store_trials(work, number, plain[number])
        store_trials(work, number, with_mishap[number], mishap=True)
    decision = decision_on(work)
    assert decision.headline == "Keep round 0"
    assert reason in decision.reason
    assert decision.commands[0].startswith(f"pave {command} ")


def test_a_bag_that_is_not_converted_is_out_of_date_until_the_advised_command_has_run(work, demo, report, pave):
    kept, lost = [episode for episode in rollouts(work) if not episode.facts.outcome.excluded][:2]
    for episode in (kept, lost):
        shutil.copytree(demo.bags / "round-1" / episode.provenance.bag, work.bags / episode.provenance.bag)
    lost.path.unlink()
    expect(report().locator("#outdated")).to_contain_text("1 episode has been recorded, but not converted.")
    (found,) = freshness.unconverted_bags(work, read_recordings(work.dataset, []), [])
    assert pave(*shlex.split(found.command)[1:]).returncode == 0
    assert not freshness.unconverted_bags(work, read_recordings(work.dataset, []), [])


def test_trials_with_a_mishap_that_only_one_round_has_had_come_first(work):
    for number in (0, 1):
        store_trials(work, number, 40)
    store_trials(work, 0, 10, mishap=True)
    work.round(1).trials_file(SPLIT, mishap=True).unlink()
    assert decision_on(work).commands == [f"pave eval '{work.path}' --round 1 --trials 40 --mishap"]


def test_the_advised_trials_settle_it_whether_or_not_the_lead_lasts(work):
    store_trials(work, 0, 20)
    store_trials(work, 1, 24)
    decision = decision_on(work)
    total = 40 + int(re.match(r"About (\d+) more trials of each", decision.trials)[1])
    assert decision.commands == [f"pave eval '{work.path}' --round {n} --trials {total}" for n in (0, 1)]
    store_trials(work, 0, total // 2, total)
    store_trials(work, 1, total * 6 // 10, total)
    assert decision_on(work).promote

    for mishap in (False, True):
        for number in (0, 1):
            store_trials(work, number, 200, 400, mishap)
    assert decision_on(work).trials.startswith("No more trials are needed.")


@pytest.mark.parametrize(("only_new", "only_old"), [(4, 0), (10, 5), (25, 15), (12, 2)])
def test_the_trials_needed_give_mcnemars_exact_test_a_power_of_at_least_four_in_five(only_new, only_old):
    def trials(successes):
        outcomes = ["success" if layout in successes else "failure" for layout in range(60)]
        return [TrialRow(task="t", method="m", seed="0", layout=str(n), outcome=o) for n, o in enumerate(outcomes)]

    differing = only_new + only_old
    needed = trials_needed(compare(trials(range(only_new)), trials(range(only_new, differing))), mean_rate=0.5)
    pairs = np.arange(needed + 1)
    most_lost = stats.binom.ppf(0.025, pairs, 0.5) - 1
    power = stats.binom.pmf(pairs, needed, differing / 60) @ stats.binom.cdf(most_lost, pairs, only_old / differing)
    assert 0.8 <= power < 0.95


def test_the_last_round_is_held_against_the_best_earlier_one(work):
    shutil.copytree(work.round(1).actor, work.round(2).actor)
    change_lineage(work.round(2), round=2)
    assert decision_on(work).commands[0] == f"pave export '{work.path}' --round 2"
    for number, successes in enumerate((10, 30, 28)):
        store_trials(work, number, successes)
    assert decision_on(work).headline == "Keep round 1"
    store_trials(work, 1, 11)
    assert decision_on(work).headline == "Promote round 2"

    shutil.rmtree(work.round(2).path)
    shutil.rmtree(work.round(1).path)
    assert decision_on(work).headline == "Promote round 0"
    store_trials(work, 0, 0)
    assert decision_on(work).headline == "Do not promote round 0 yet"


def test_a_damaged_earlier_round_does_not_leave_the_last_one_unopposed(work):
    store_trials(work, 1, 35)
    cut(work.round(0).actor / "actor.json")
    decision = decision_on(work)
    assert not decision.promote
    assert decision.reason == "The actor of round 0 cannot be read."


def test_for_hardware_only_the_newest_finished_blind_evaluation_counts(work):
    change_lineage(work.round(1), platforms=(Platform.HARDWARE,))
    store_trials(work, 0, 0)
    store_trials(work, 1, 40)
    assert "not been tried beside it on the hardware" in decision_on(work).reason
    assert decision_on(work).commands[0].startswith("pave protocol plan")

    store_blind_trials(work, "z", (5, 18), unfinished=1)
    assert not decision_on(work).promote
    assert decision_on(work).commands[0].endswith("evaluations/z'")
    store_blind_trials(work, "z", (5, 18))
    assert decision_on(work).commands == [
        f"pave promote '{work.path}' --round 1 --trials '{work.evaluations}/z/trials.csv'"
    ]

    store_blind_trials(work, "a", (10, 13))
    decision = decision_on(work)
    needed = int(re.match(r"About (\d+) more trials of each, in a new blind evaluation", decision.trials)[1])
    assert decision.commands[0].endswith(f"--trials {(needed + 1) // 2}")

    page = write_report(work).read_text()
    assert "Blind evaluation on the hardware: z" in page
    assert "round 1: +65.0 points against round 0" in page

    sheet = work.evaluations / "a" / "trials.csv"
    sheet.write_text("\n".join(sheet.read_text().splitlines()[:-2]))
    assert "The blind evaluation a cannot be read" in decision_on(work).reason


def test_an_edit_of_what_trained_puts_the_actor_out_of_date_under_the_decision(work, report):
    first, second = rollouts(work)[:2]
    add_edits(work.dataset, [Request(first.facts.id, Change(spill=True))])
    assert outdated_actors(work) == {}
    changes = [Request(first.facts.id, Change(instruction="other")), Request(second.facts.id, Change(exclude=True))]
    edits = add_edits(work.dataset, changes)
    shutil.copy(work.round(0).offline, work.round(1).offline)
    box = report().locator("#outdated")
    expect(box).to_be_in_viewport()
    expect(box.locator("li")).to_have_text(
        [
            re.compile(r"actor of round 1 is out of date.* 1 episode has been edited.* 1 episode has been excluded"),
            re.compile(r"offline evaluation of round 1 came from an earlier actor.* --round 1 --offline"),
        ]
    )

    with_manifest = outdated_actors(work)
    work.round(1).manifest.unlink()
    assert outdated_actors(work) == with_manifest
    for edit in edits:
        add_edits(work.dataset, [plan_undo(open_dataset(work.dataset), edit.number)])
    assert outdated_actors(work) == {}


def test_labels_and_rollouts_that_wait_for_their_actor_are_named(work, report):
    shutil.rmtree(work.round(1).actor)
    add_edits(work.dataset, [Request(rollouts(work)[0].facts.id, Change(exclude=True))])
    waiting = len(rollouts(work)) - 1
    expect(report().locator("#outdated li")).to_contain_text(
        ["labels of round 1 are out of date", f"{waiting} episodes have been collected for round 1"]
    )


def test_its_counts_are_those_of_the_review_page_and_each_thing_has_one_name(work, report, serve, visit):
    rescued = next(each for each in rollouts(work) if each.rescued)
    unknown, failed = [each for each in rollouts(work) if not each.rescued][:2]
    requests = [Request(each.facts.id, Change(exclude=True)) for each in (rescued, failed)]
    add_edits(work.dataset, [*requests, Request(unknown.facts.id, Change(outcome="unknown", cause=("sequencing",)))])
    page = report()

    def cells(rows):
        return [row.locator("th, td").all_inner_texts() for row in page.locator(rows).all()]

    data = cells("#data tr")
    counts = dict(zip(data[0], data[-1], strict=True))
    failures = {row[0]: row[-1] for row in cells("#failures tr")}
    counts["Failed, or rescued"] = failures["Failed, or rescued"]
    counts["With a stop"] = cells("#stops tr")[-1][1]
    assert failures["sequencing"] == "1"
    assert counts["Excluded"] == "2"
    assert int(counts["With a takeover"]) == sum(each.rescued for each in rollouts(work)) - 1
    review = visit(serve("review", work.path).url)
    for name in ("Failures", "Failed, or rescued", "With a takeover", "With a stop", "Outcome unknown", "Excluded"):
        expect(review.locator("#filter")).to_contain_text(f"{name} ({counts[name]})")

    text = page.inner_text("body")
    ids = [read_actor_record(folder.actor).policy_id for folder in work.rounds()]
    assert re.findall(r"round\d+-\w+", text) == ids == [row[1] for row in cells("#lineage tr")[1:]]
    assert not re.search(r"\bbase\b", text)
    headings = page.locator("th").all_inner_texts()
    assert [headings.count(name) for name in ("Mean absolute error", "With a takeover")] == [1, 1]
    assert text.count("With a stop") == 1
    page.set_viewport_size({"width": 768, "height": 1024})
    assert page.evaluate("[...document.querySelectorAll('html, table')].every(e => e.scrollWidth <= e.clientWidth)")


def test_damaged_results_are_named_cost_only_their_own_part_and_decide_nothing(work, report):
    store_trials(work, 0, 5)
    store_trials(work, 1, 35)
    last = work.round(1)
    damaged = [last.checks, last.trials_file(SPLIT, mishap=True), last.offline, last.film, last.manifest]
    damaged += [last.labels / "labels.arrow", work.round(0).trials_file(SPLIT, mishap=True).with_suffix(".csv")]
    for path in damaged:
        cut(path)
    page = report()
    named = page.locator("#unreadable li").all_inner_texts()
    assert sorted(line.partition(": ")[0] for line in named) == sorted(map(str, damaged))
    headings = set(page.locator("h2").all_inner_texts())
    assert headings >= {"Keep what is in use", "Will this round help?", "Critics", "Data", "Stops", "Lineage"}
    assert headings.isdisjoint({"Labels", "Does round 1 use pixels and words?"})
    expect(page.locator("tr", has_text="35 of 40")).to_contain_text("cannot be read")
    expect(page.locator("#next")).to_contain_text("--round 1 --trials 8 --mishap")
    assert json.loads((work.path / "summary.json").read_text())["rounds"][1]["successes"] == 35


def test_a_damaged_dataset_and_a_damaged_actor_still_leave_a_report(work, report):
    cut(work.dataset / "dataset.json")
    cut(work.round(1).actor / "actor.json")
    page = report()
    expect(page.locator("#unreadable li")).to_contain_text(["actor.json", "dataset.json"])
    expect(page.locator("#reason")).to_have_text("The actor of round 1 cannot be read.")
    expect(page.locator("#lineage")).to_contain_text("round 0")
    expect(page.locator("#data")).to_have_count(0)


def test_eval_writes_a_cut_sheet_again_from_its_record(work, pave):
    sheet = work.round(1).trials_file(SPLIT).with_suffix(".csv")
    whole = sheet.read_bytes()
    cut(sheet)
    (command,) = decision_on(work).commands
    assert pave(*shlex.split(command)[1:]).returncode == 0
    assert sheet.read_bytes() == whole

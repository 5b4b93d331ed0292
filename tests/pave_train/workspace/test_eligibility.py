"""Which episodes are held out of training."""

from itertools import compress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pave_core.episode import EpisodeFacts, Kind, Outcome, Platform
from pave_train.workspace.eligibility import BaseSplit, group_of, held_out_episodes, set_aside


def episodes(count, prefix="demo", **changes):
    usual = {"kind": Kind.DEMONSTRATION, "task": "tidy", "instruction": "tidy up", "outcome": Outcome.SUCCESS}
    usual |= {"platform": Platform.TWIN, "step_limit": 100}
    return [EpisodeFacts(id=f"{prefix}{number}", **usual | changes) for number in range(count)]


def held_ids(facts, share, base=None):
    return {each.id for each in compress(facts, held_out_episodes(facts, share, base))}


def split(facts, held):
    return BaseSplit(trained=frozenset(each.id for each in facts) - held, held_out=frozenset(held))


@pytest.mark.parametrize(("count", "held"), [(1, 0), (2, 0), (3, 1), (10, 1), (20, 2), (30, 3), (200, 3)])
def test_a_dataset_that_the_lots_miss_still_holds_some_demonstrations_out(count, held):
    assert len(held_ids(episodes(count), 1e-9)) == held


def test_a_share_of_zero_holds_nothing_out():
    facts = episodes(30)
    assert held_ids(facts, 0) == set()
    assert held_ids(facts, 0, split(facts, {"demo1"})) == set()


def test_a_large_dataset_is_split_by_the_lots_alone():
    facts = episodes(300)
    assert held_ids(facts, 0.05) == {each.id for each in facts if set_aside(each, "validation", 0.05)}


def test_neither_a_failure_nor_a_tasks_only_demonstration_nor_most_of_the_data_makes_up_the_number():
    spared = episodes(20, "failed", outcome=Outcome.FAILURE) + episodes(7, "day", group="one scene")
    spared += [episodes(1, f"only{number}-", task=f"task {number}")[0] for number in range(4)]
    assert held_ids(spared, 1e-9) == set()
    assert held_ids(spared + episodes(1), 1e-9) == {"demo0"}


def test_a_base_that_trained_on_everything_keeps_it_all_in_later_rounds():
    demonstrations = episodes(12)
    held = held_ids(demonstrations + episodes(40, "rollout", kind=Kind.ROLLOUT), 0.5, split(demonstrations, set()))
    assert held
    assert all(name.startswith("rollout") for name in held)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.lists(st.tuples(st.sampled_from("ab"), st.integers(0, 25)), min_size=1, max_size=40),
    st.integers(0, 20),
    st.sampled_from([0.01, 0.05, 0.3]),
    st.sampled_from([0.01, 0.05, 0.6]),
)
def test_later_rounds_keep_the_bases_split_whatever_is_added(starts, added, share, later_share):
    first = [episodes(1, f"first{n}-", task=task, group=f"{task}{scene}")[0] for n, (task, scene) in enumerate(starts)]
    held = held_ids(first, share)
    assert held == held_ids(first[::-1], share)
    assert {each.task for each in first if each.id not in held} == {each.task for each in first}

    later = first + episodes(added, "late", task="a") + episodes(added, "rollout", task="a", kind=Kind.ROLLOUT)
    later += episodes(1, "again", task=first[0].task, group=first[0].group, kind=Kind.ROLLOUT)
    later_held = held_ids(later, later_share, split(first, held))
    assert later_held & {each.id for each in first} == held
    held_groups = {group_of(each) for each in later if each.id in later_held}
    assert held_groups.isdisjoint(group_of(each) for each in later if each.id not in later_held)

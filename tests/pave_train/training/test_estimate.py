"""What `pave round` says before its long work."""

import itertools

import pytest

from pave_core.episode import Kind
from pave_train.estimate.announcement import announce_round, describe
from pave_train.estimate.stages import Cost, actor_cost
from pave_train.labelling.label import label_round
from pave_train.rounds import convert_new_bags
from pave_train.training.actor import train_actor
from pave_train.training.cache_needs import cache_needs


def test_the_estimate_comes_only_before_work_stores_nothing_and_changes_no_result(
    new_workspace, preset, record, capsys
):
    def said(number, settings=preset):
        capsys.readouterr()
        files = set(workspace.path.rglob("*"))
        announce_round(workspace, number, settings)
        assert set(workspace.path.rglob("*")) == files
        return capsys.readouterr().err

    unannounced = train_actor(new_workspace("plain"), 0, preset)
    workspace = new_workspace("announced")
    first, second = said(0).splitlines()
    assert first.startswith("Round 0: on ")
    assert "expect about" in second
    assert "critics" not in second
    assert train_actor(workspace, 0, preset).digest == unannounced.digest
    assert said(0) == ""
    assert "actor" in said(0, preset.changed(["base.steps=7"]))

    assert "critics" in said(1)
    label_round(workspace, 1, preset)
    assert "critics" not in said(1)
    train_actor(workspace, 1, preset)
    assert said(1) == ""
    record(workspace, "another", kind=Kind.DEMONSTRATION)
    convert_new_bags(workspace)
    assert "expect about" in said(0)


def test_the_estimate_scales_its_timed_steps_to_the_schedule_and_to_what_is_not_cached(workspace, preset, monkeypatch):
    def cost(*changes):
        dataset, episodes = workspace.training_episodes(0)
        with monkeypatch.context() as patch:
            # Whatever lies between two readings of this clock takes a second.
            patch.setattr(f"{actor_cost.__module__}.time", Clock())
            patch.setattr("pave_train.estimate.encoding.time", Clock())
            return actor_cost(workspace, 0, preset.changed(changes), dataset.profile, episodes)

    class Clock:
        def __init__(self):
            self.perf_counter = itertools.count().__next__

    needs = cache_needs(workspace, 0, preset, encode=False, tidy=False).actor
    empty = cost()
    assert empty.updates_s == 6 * 8 / 4
    assert empty.encoding_s == pytest.approx(needs.items)
    assert cost("base.steps=600").updates_s == 100 * empty.updates_s
    assert cost("cache.budget_gb=0").encoding_s > empty.encoding_s
    cache_needs(workspace, 0, preset, encode=True, tidy=False)
    full = cost()
    assert full.encoding_s == 0
    assert empty.gigabytes - full.gigabytes == pytest.approx(needs.adding_gb)


def test_days_of_work_and_a_full_disk_are_warned_of():
    (line,) = describe(Cost(encoding_s=600, updates_s=3 * 3600, gigabytes=2), Cost(), "paper", free_gb=50)
    assert line.startswith("expect about 3.2 hours (encoding 10 minutes, actor 3.0 hours), and 2.0 GB of the 50.0 GB")
    long = Cost(updates_s=20 * 3600, gigabytes=30)
    estimate, disk, days = describe(long, long, "paper", free_gb=50)
    assert "1.7 days" in estimate
    assert "the disk may fill up" in disk
    assert "--preset compact" in days
    assert "--preset compact" not in describe(long, long, "compact", free_gb=50)[-1]

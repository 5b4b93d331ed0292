"""After its first load, the list reads only the episodes that have changed."""

import json
import os
import urllib.request

import pytest

from pave_core.episode import Outcome
from pave_train import open_dataset
from pave_train.data import mapping
from pave_train.data.convert.conversion import convert
from pave_train.data.edit_log import Request, add_edits
from pave_train.data.edits import Change, Span


@pytest.fixture
def files_read(monkeypatch):
    """The names of the episode files that are asked for, whether or not they are still mapped."""
    names = set()
    mapped = mapping.mapped

    def counted(path, *options):
        names.add(path.stem)
        return mapped(path, *options)

    monkeypatch.setattr(mapping, "mapped", counted)
    return names


def fetch(url):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as answer:
        return json.load(answer)


def listed(url):
    return {row["id"]: row for row in fetch(f"{url}episodes")["episodes"]}


def age(dataset):
    """A file that was written a moment ago has no stamp yet, and is read every time."""
    for file in dataset.glob("episodes/*"):
        os.utime(file, (1, 1))


def test_a_second_listing_reads_no_file_and_an_edit_costs_only_its_own(dataset, review_url, files_read):
    age(dataset)
    url = review_url(dataset)
    first = listed(url)
    assert len(files_read) == 4
    files_read.clear()
    assert listed(url) == first
    assert files_read == set()

    add_edits(dataset, [Request("unjudged", Change(outcome="failure"))])
    files_read.clear()
    assert "failure" in listed(url)["unjudged"]["groups"]
    assert files_read == {"unjudged"}


def test_opening_a_rollout_that_derives_its_step_limit_reads_no_other_file(dataset, review_url, files_read):
    age(dataset)
    add_edits(dataset, [Request("failed", Change(task="stack", step_limit=0))])
    url = review_url(dataset)
    listed(url)
    files_read.clear()
    assert fetch(f"{url}episodes/failed")["task"] == "stack"
    assert files_read == {"failed"}


def test_the_list_follows_new_split_damaged_and_deleted_episodes(dataset, review_url, take):
    age(dataset)
    url = review_url(dataset)
    listed(url)
    convert([take(id="later").run(5).end(Outcome.FAILURE)], None, dataset).check()
    episodes = {episode.facts.id: episode for episode in open_dataset(dataset)}
    times = episodes["helped"].time_ns.tolist()
    parts = Span(first=0, first_ns=times[0], last=3, last_ns=times[3]), Span(first=4, first_ns=times[4])
    add_edits(dataset, [Request("helped", Change(split=parts))])
    episodes["shown"].path.unlink()
    episodes["failed"].path.write_bytes(b"")
    rows = listed(url)
    assert rows.keys() == {"later", "unjudged", "helped@0", "helped@4"}
    assert [rows[part]["rescued"] for part in ("helped@0", "helped@4")] == [False, True]
    assert "failed.arrow" in fetch(f"{url}episodes")["unreadable"][0]

    add_edits(dataset, [Request("helped", Change(exclude=True))])
    assert listed(url)["helped@4"]["groups"] == ["excluded"]

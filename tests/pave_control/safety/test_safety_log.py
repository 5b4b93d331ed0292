"""The safety log, its command, and the latch on disk."""

import csv
import io
import json
import os
import threading
import time
from datetime import datetime

import pytest
from typer.testing import CliRunner

from pave_control.safety import safety_log
from pave_control.safety.journal import Journal
from pave_control.state_folder import StateFolder
from pave_core.episode import Platform
from pave_core.errors import PaveError
from pave_ops.commands.safety_log import app

NASTY = '=HYPERLINK("x")\n\x1b[2Jforged line'


@pytest.fixture
def state(rig, tmp_path):
    """A folder that has seen a takeover and a stop in an episode, and a stop after it."""
    folder = StateFolder(tmp_path)
    rig.controller.operator = "Operator Ä"
    rig.start().controller.take_over()
    rig.controller.stop(NASTY)
    rig.controller.reset(True)
    rig.controller.stop("between episodes")
    journal = Journal(folder, Platform.TWIN)
    for event in rig.events:
        journal.log(event)
    journal.keep(rig.controller.latch)
    assert journal.close() == []
    return folder


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def listed(*arguments):
    return json.loads(run(*arguments, "--json").stdout)


def test_every_event_is_a_line_with_who_what_and_where(rig, state):
    entries = listed(state.path)
    assert [entry["kind"] for entry in entries] == ["arm", "takeover", "stop", "reset", "stop"]
    stop = entries[2]
    assert (stop["id"], stop["cause"], stop["source"]) == (rig.events[2].id, NASTY, "operator")
    assert (stop["operator"], stop["policy_id"], stop["in_control"]) == ("Operator Ä", "a-policy", "correction")
    assert (stop["episode_id"], stop["joints"]) == (rig.announced[0].id, rig.joints.tolist())
    assert Journal(state, Platform.TWIN).read_latch().stop_cause == "between episodes"


def test_filters(rig, state):
    today = datetime.now().date()
    for arguments, count in [
        (("--kind", "STOP", "--kind", "reset"), 3),
        (("--episode", rig.announced[0].id[:6], "--kind", "stop"), 1),
        (("--cause", "BETWEEN"), 1),
        (("--source", "guard"), 0),
        (("--operator", "operator ä", "--policy", "a-"), 3),
        (("--since", "5m", "--until", today), 5),
        (("--until", "2020-01-01T10:00Z"), 0),
    ]:
        assert len(listed(state.log, *arguments)) == count, arguments
    with pytest.raises(PaveError, match="--since 5: not a time"):
        run(state.path, "--since", "5")


def test_text_stays_text_in_the_terminal_and_in_a_sheet(state):
    shown = run(state.path).stdout
    assert (len(shown.splitlines()), "\x1b" in shown) == (5, False)
    run(state.path, "--kind", "stop", "--out", sheet := state.path / "stops.csv")
    rows = list(csv.DictReader(io.StringIO(sheet.read_text("utf-8-sig"))))
    assert [row["cause"] for row in rows] == [f"'{NASTY}", "between episodes"]


def test_a_torn_line_is_named_and_costs_no_other(rig, state):
    state.log.write_bytes(state.log.read_bytes()[:-20])
    safety_log.append(state.log, safety_log.Entry.of(rig.events[-1], Platform.TWIN))
    done = run(state.path, "--json")
    assert len(json.loads(done.stdout)) == 5
    assert "line 5: not valid JSON, or cut short" in done.stderr


def test_a_damaged_latch_is_a_stop(state):
    state.latch.write_bytes(b"\0" * 40)
    assert "latch.json: not valid JSON" in Journal(state, Platform.TWIN).read_latch().stop_cause


@pytest.mark.parametrize(("damaged", "logged"), [(True, ["stop", "reset"]), (False, ["reset"])])
def test_a_restart_logs_the_stop_for_a_damaged_latch_and_no_stop_twice(state, make_rig, damaged, logged):
    if damaged:
        state.latch.write_text('{"format_version": 1, "armed": fal')
    restarted = make_rig().controller
    restarted.drain()
    restarted.restore(Journal(state, Platform.TWIN).read_latch())
    restarted.reset()
    assert [event.kind for event in restarted.drain()] == logged


def test_logging_does_not_wait_for_the_disk(rig, state, monkeypatch):
    disk = threading.Event()
    monkeypatch.setattr(os, "fsync", lambda _: disk.wait(60))
    journal, latch = Journal(state, Platform.TWIN), rig.controller.latch
    journal.log(rig.events[0])
    journal.keep(latch)
    assert journal.saved is None
    disk.set()
    assert (journal.close(), journal.saved) == ([], latch)


def test_a_line_that_cannot_be_written_is_a_fault_and_is_kept(rig, state):
    state.log.unlink()
    state.log.mkdir()
    journal = Journal(state, Platform.TWIN)
    journal.log(rig.events[2])
    deadline_s = time.monotonic() + 30
    while not journal.fault and time.monotonic() < deadline_s:
        time.sleep(0.01)
    assert "safety.jsonl: cannot be written" in journal.fault
    state.log.rmdir()
    assert journal.close() == []
    assert [entry["cause"] for entry in listed(state.path)] == [NASTY]


def test_state_is_never_kept_where_a_rebuild_would_delete_it(tmp_path):
    (tmp_path / ".colcon_install_layout").touch()
    with pytest.raises(PaveError, match="rebuild"):
        StateFolder(tmp_path / "share/state").prepare()

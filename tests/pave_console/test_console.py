"""Orders of events that a browser cannot be made to hit, on a stack that only answers."""

import asyncio
import time
from concurrent.futures import Future
from contextlib import closing
from dataclasses import replace

import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from pave_console.blind_trials import Evaluation
from pave_console.collection.running import Collection
from pave_console.console import Console
from pave_console.feedback.notice import SHOWN_S, Notice
from pave_console.messages import Beat, Command, Settings
from pave_console.page import server
from pave_console.page.hosting import Server
from pave_console.seat import Viewer
from pave_console.stack import Snapshot
from pave_core.episode import EpisodeFacts, Platform
from pave_core.errors import PaveError
from pave_core.io.files import write_json
from pave_core.messages.values import Activity, Episode
from pave_core.profile import load_profile
from pave_ops.access import Address
from pave_ops.evaluation.attempts import Ledger
from pave_ops.evaluation.plan import Configuration, Entrant, Plan


class Answering:
    profile, platform, mode = load_profile("s1_demo"), Platform.HARDWARE, "command"

    def __init__(self):
        self.snapshot, self.records, self.refusal = Snapshot(Activity.IDLE, policy_id="p"), [], ""

    def news(self):
        records, self.records = self.records, []
        return records

    def call(self, service, fields):
        future = Future()
        future.set_exception(PaveError(self.refusal)) if self.refusal else future.set_result({"policy_id": "p"})
        return future

    def steer(self, *_):
        pass

    def set_gamepad_episode(self, fields):
        pass


def episode(key, layout="a", **ending):
    shared = {"kind": "evaluation", "task": "tabletop", "instruction": "go", "platform": "hardware", "step_limit": 9}
    facts = EpisodeFacts(id=key, group=f"tabletop-{layout}", policy_id="p", ended=bool(ending), **shared, **ending)
    return Episode(0, facts)


def evaluation(folder):
    scenes = [Configuration(layout=name, group="g", task="tabletop", instruction="go") for name in "ab"]
    entrant = Entrant(path="/p", policy_id="p", method="m", training_seed="0", tasks=["tabletop"])
    fields = {"seed": 0, "platform": "hardware", "robot": "s1_demo", "order": [(0, 0), (1, 0)]}
    write_json(folder / "plan.json", Plan(entrants=[entrant], configurations=scenes, **fields))
    return Evaluation(stack := Answering(), ledger := Ledger(folder)), stack, ledger


async def keep_until(trials, objection):
    for _ in range(1000):
        await trials.keep(supervised=True)
        await asyncio.sleep(0.01)
        if trials.progress().objection == objection:
            return
    raise AssertionError(trials.progress())


def test_nothing_starts_just_after_an_episode_has_ended_by_itself(tmp_path, monkeypatch):
    monkeypatch.setattr(time, "monotonic", lambda: now_s)
    now_s, stack, page = 100, Answering(), Viewer()
    console = Console(stack, tmp_path, 10)
    console.hear(page, Beat(type="beat", at_ms=now_s * 1e3))
    console.hear(page, Command(type="command", at_ms=now_s * 1e3, action="take_command"))
    stack.snapshot = replace(stack.snapshot, supervision=console.seat.supervision().token, taken_s=now_s + 10)
    stack.records.append(episode("e", outcome="failure"))
    console.hear(page, Command(type="command", at_ms=now_s * 1e3, action="start"))
    assert console.notice.text == "cannot start: an episode has only just ended"
    now_s += 2.5
    assert console.objections()["home"] == ""


def test_a_trial_that_starts_while_the_one_before_is_struck_is_still_counted(tmp_path):
    trials, _, ledger = evaluation(tmp_path)

    async def run():
        for key in "ab":
            await keep_until(trials, "")
            await trials.start("")
            if key == "b":
                trials.hear(episode("a", outcome="discarded", reason="wrong button"))
            trials.hear(episode(key, key))
            trials.hear(episode(key, key, outcome="success"))

    asyncio.run(run())
    assert [(each.trial, each.outcome) for each in ledger.attempts.values()] == [(1, "invalid"), (2, "success")]
    assert ledger.due() == [1]


def test_a_policy_that_was_lost_between_trials_is_loaded_again_and_never_named(tmp_path):
    trials, stack, _ = evaluation(tmp_path)

    async def run():
        await keep_until(trials, "")
        stack.snapshot, stack.refusal = replace(stack.snapshot, policy_id=""), "/p: gone"
        await keep_until(trials, "/p: gone")
        stack.snapshot, stack.refusal = replace(stack.snapshot, policy_id="p"), ""
        await keep_until(trials, "")

    asyncio.run(run())
    assert trials.hide("/p: gone") == "this trial's bundle: gone"


@pytest.mark.parametrize(("action", "outcome"), [("discard", "success"), ("undo", "discarded")])
def test_an_answer_that_comes_after_another_episode_changes_nothing(tmp_path, action, outcome):
    stack = Answering()
    page = Viewer()
    console = Console(stack, tmp_path, 10)
    # From the future, so that no stall of this test makes anything stale.
    stack.snapshot = replace(stack.snapshot, taken_s=time.monotonic() + 1000)
    at_ms = stack.snapshot.taken_s * 1e3
    console.hear(page, Command(type="command", at_ms=at_ms, action="take_command"))
    stack.records += [episode("named", outcome=outcome), episode("newer", outcome=outcome)]
    console.hear(page, Command(type="command", at_ms=at_ms, action=action, episode="named"))
    assert console.notice.text == f"cannot {action}: another episode has begun since the page named it"


def test_a_refusal_expires_but_word_of_a_broken_off_start_waits_for_the_next_press(monkeypatch):
    monkeypatch.setattr(time, "monotonic", lambda: now_s)
    now_s = 0
    refusal = Notice()
    broken_off = Notice()
    refusal.post("no")
    broken_off.post("broken off", lasting=True)
    assert refusal.text == "no"
    now_s = SHOWN_S + 1
    broken_off.clear(keep_lasting=True)
    assert refusal.text == ""
    assert broken_off.text == "broken off"
    broken_off.clear()
    assert broken_off.text == ""


def test_a_chosen_round_holds_for_its_policy_and_gives_way_to_the_next(tmp_path):
    stack = Answering()
    collection = Collection(stack, tmp_path)
    collection.configure(Settings(kind="rollout", task="tabletop", round=5, target=3))
    collection.close()
    collection = Collection(stack, tmp_path)
    assert collection.settings.round == 5
    assert "for round 1, not 5" in collection.progress().warning
    stack.snapshot = replace(stack.snapshot, policy_id="next", policy_round=2)
    assert collection.settings == Settings(kind="rollout", task="tabletop", round=3, target=3)
    assert collection.progress().warning == ""


def test_a_damaged_set_up_is_named_and_a_damaged_bag_is_shown_as_unreadable(tmp_path):
    (tmp_path / ".console.json").write_text('{"format_version": 1, "plat')
    (bag := tmp_path / "round-1/bag").mkdir(parents=True)
    (bag / "checksums.json").write_text("{}")
    (bag / "bag_0.mcap").write_text("no bag")
    collection = Collection(Answering(), tmp_path)
    asyncio.run(collection.keep(supervised=False))
    assert f"{tmp_path / '.console.json'}: not valid JSON" in collection.progress().warning
    assert collection.progress().note == "1 unreadable"


def test_a_set_up_never_makes_the_folder_of_bags(tmp_path):
    collection = Collection(Answering(), tmp_path / "unplugged/bags")
    collection.configure(Settings(task="tabletop"))
    collection.close()
    assert "will not outlast the console" in collection.progress().warning
    assert not (tmp_path / "unplugged").exists()


class Busy(Console):
    """Each turn of its loop is slow, as on a loaded computer. It notes the turn in which it hears each message."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.turn = 0
        self.heard_in = []

    async def run(self):
        while True:
            time.sleep(0.01)
            self.turn += 1
            await asyncio.sleep(0)

    def hear(self, viewer, message):
        self.heard_in.append(self.turn)


@pytest.fixture
def busy(tmp_path):
    console = Busy(Answering(), tmp_path, 10)
    with closing(Server(server.console_app(console), Address.parse("0"))) as serving:
        yield console, f"ws://127.0.0.1:{serving.address.port}/socket"


def test_a_busy_console_does_not_leave_a_stop_waiting_behind_the_beats_before_it(busy):
    console, url = busy
    with connect(url) as page:
        for _ in range(200):
            page.send('{"type": "beat", "at_ms": 0}')
        page.send('{"type": "stop"}')
        while len(console.heard_in) < 201:
            page.recv(timeout=60)
    assert console.heard_in[-1] - console.heard_in[0] < 100


@pytest.mark.parametrize("beats", [0, server.MAX_MESSAGES + 1], ids=["silent", "flooding"])
def test_a_page_that_is_silent_or_floods_is_hung_up_on(busy, monkeypatch, beats):
    monkeypatch.setattr(server, "_ABANDONED_S", 600 if beats else 0.2)
    monkeypatch.setattr(server, "_WINDOW_S", 600)
    console, url = busy

    def talk(page):
        for _ in range(beats):
            page.send('{"type": "beat", "at_ms": 0}')
        for _ in range(300):
            page.recv(timeout=60)

    with connect(url) as page, pytest.raises(ConnectionClosed):
        talk(page)
    assert not console.viewers

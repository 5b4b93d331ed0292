"""`pave console --sim`: the console on the twin without ROS."""

import json
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.request import urlopen

import cv2
import numpy as np
import pytest
from playwright.sync_api import expect
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from pave_control.safety import safety_log
from pave_sim.looks.look import Look
from pave_train import open_dataset
from pave_train.experiments.twin.look import store_look
from pave_train.workspace.folders import Workspace

EARS = """
window.notes = [];
const start = OscillatorNode.prototype.start;
OscillatorNode.prototype.start = function (at) { notes.push(this.frequency.value); start.call(this, at); };
"""
PAD = """
window.pad = { mapping: "standard", axes: [0, 0, 0, 0], buttons: Array.from({ length: 17 }, () => ({ value: 0 })) };
navigator.getGamepads = () => [null, pad];
"""
OPENS = """url => new Promise((say) => {
  Object.assign(new WebSocket(url), { onopen: () => say(1), onerror: () => say(0) });
})"""
HIDE = """() => {
  Object.defineProperty(document, "hidden", { value: true });
  document.dispatchEvent(new Event("visibilitychange"));
}"""


def logged(tmp_path, kind):
    return [entry for entry in safety_log.read(tmp_path / "state/safety.jsonl", []) if entry.kind == kind]


def test_keys_a_pedal_and_a_gamepad_record_a_demonstration(console, operator_at, pave, tmp_path):
    server = console(PAVE_TOKEN="a-token-for-the-tablet")
    operator = operator_at(server.url, EARS + PAD).takes_command()
    page, keyboard = operator.page, operator.page.keyboard
    assert "token" not in page.url
    page.click("#open-keys")
    for action in ("Start", "Success"):
        page.click(f"#bindings >> text={action}")
        keyboard.press("PageDown")
    page.click("#keys .close")

    operator.presses("start", "PageDown").sees("Episode on hold").sees("Take over to demonstrate", "detail")
    operator.takes_over()
    for key in "cw":
        keyboard.down(key)
    page.wait_for_timeout(600)
    keyboard.up("Shift")
    operator.sees("Episode on hold")
    page.evaluate("pad.axes[3] = -1")
    operator.takes_over(lambda down: page.evaluate("down => pad.buttons[5].pressed = down", down))
    page.evaluate("pad.buttons[5].pressed = false")
    operator.sees("Episode on hold").presses("success", "PageDown").sees("1 of 120", "count")
    page.wait_for_timeout(800)
    keyboard.press("Space")
    operator.sees("Stopped").presses("reset").sees("Disarmed")
    notes = page.evaluate("notes")
    assert all(str(tune)[1:-1] in str(notes) for tune in ([988], [523, 659, 784, 1047], [880, 440, 880]))

    for size in ((1920, 1080), (1366, 768), (1024, 768), (768, 1024)):
        page.set_viewport_size({"width": size[0], "height": size[1]})
        for button in page.locator("nav button, #stop").all():
            expect(button).to_be_in_viewport(ratio=0.99)
    server.end()
    operator.sees("Contact lost")

    assert pave("convert", tmp_path / "bags", "--out", tmp_path / "dataset").returncode == 0
    (episode,) = open_dataset(tmp_path / "dataset")
    assert (episode.facts.kind, episode.facts.outcome, episode.valid.all()) == ("demonstration", "success", True)
    moved = episode.action[-1] - episode.action[0]
    assert (moved[0] > 0.01, episode.action[-1, 6] > 20, moved[9] > 0.01) == (True, True, True)
    np.testing.assert_allclose(moved[[1, 2, 7, 8, 13]], 0, atol=5e-3)


def test_a_brief_correction_is_called_too_short_to_teach(console, demo, operator_at, slow_robot):
    server = console("--bundle", demo.round(1).bundle, "--robot", slow_robot)
    operator = operator_at(server.url).takes_command().sets_up("rollout", round=2)
    page = operator.page
    operator.presses("start").sees("Policy in control")
    # On a busy computer a tap may be missed, or last a whole second.
    for _ in range(10):
        page.keyboard.press("Shift", delay=300)
        page.wait_for_timeout(1000)
        if page.inner_text("#coaching"):
            break
        if page.inner_text("#headline") == "Episode on hold":
            operator.presses("resume").sees("Policy in control")
    operator.sees("too short to teach", "coaching")
    operator.sees("Take over again", "coaching").presses("failure").sees("1 of 50", "count")
    expect(page.locator("#coaching")).to_be_empty()


def test_a_double_press_or_a_held_key_starts_nothing_and_a_hidden_page_stops_the_twin(console, operator_at, tmp_path):
    operator = operator_at(console().url).takes_command().presses("arm").sees("Armed")
    page = operator.page
    # Arm takes the key of Disarm, so that a second press of it would arm again.
    page.click("#open-keys")
    page.click("#bindings >> text=Arm")
    page.keyboard.press("8")
    page.click("#keys .close")
    page.evaluate("""() => {
      const press = () => dispatchEvent(new KeyboardEvent("keydown", { code: "Digit8" }));
      const [arm, now] = [document.querySelector("[data-action=arm]"), performance.now() + 1000];
      new MutationObserver(press).observe(arm, { attributes: true });
      performance.now = () => now;  // So that it is a double press on however slow a computer.
      press();
    }""")
    operator.sees("Disarmed").page.wait_for_timeout(1500)
    assert len(logged(tmp_path, "arm")) == 1

    page.reload()
    operator.takes_command().can("arm")
    page.evaluate('dispatchEvent(new KeyboardEvent("keydown", { code: "Digit8", repeat: true }))')
    page.wait_for_timeout(1000)
    assert len(logged(tmp_path, "arm")) == 1
    operator.presses("arm", "8").sees("Armed")
    page.evaluate(HIDE)
    operator.sees("Stopped").sees("the operator's page was hidden", "detail")


def test_only_the_commanding_page_commands_and_nonsense_loses_it_the_seat(console, browser, tmp_path):
    server = console()
    url = f"ws{server.url[4:]}socket"

    def until(link, key, words, ask=None, age_ms=0):
        """Beats, and asks once."""
        for _ in range(1000):
            state = json.loads(link.recv())
            link.send(json.dumps({"type": "beat", "at_ms": state["time_ms"]}))
            if ask:
                link.send(json.dumps({"type": "command", "at_ms": state["time_ms"] - age_ms, "action": ask}))
                ask = None
            elif words in str(state[key]):
                return
        raise AssertionError(state)

    with connect(url) as first:
        until(first, "notice", "only watching", "arm")
        until(first, "enabled", "arm", "take_command")
        until(first, "notice", "too long on its way", "arm", age_ms=2000)
        until(first, "headline", "Armed", "arm")
        with connect(url) as second:
            until(second, "notice", "commands the armed robot", "take_command")
            first.send('{"type": "beat", "at_ms": NaN}')
            until(second, "detail", "lost contact")
            with pytest.raises(ConnectionClosed):  # noqa: PT012
                for _ in range(1001):
                    second.send('{"type": "beat", "at_ms": 0}')
                until(second, "headline", "never")

    (tmp_path / "site").mkdir()
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path / "site")) as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        page = browser.new_page()
        for origin, expected in ((f"http://127.0.0.1:{site.server_port}/", 0), (server.url, 1)):
            page.goto(origin)
            assert page.evaluate(OPENS, url) == expected
        site.shutdown()
    server.end()


def test_the_twin_has_the_look_of_the_bags_workspace_unless_another_is_given(console, tmp_path):
    def head_camera(*options):
        server = console(*options)
        with connect(f"ws{server.url[4:]}socket") as link:
            while not json.loads(link.recv(60))["cameras"]["head"]:
                pass
        with urlopen(f"{server.url}camera?name=head") as response:
            jpeg = np.frombuffer(response.read(), np.uint8)
        server.end()
        return cv2.imdecode(jpeg, cv2.IMREAD_COLOR).astype(float)

    store_look(Workspace(tmp_path), Look.CLUTTERED)
    assert np.abs(head_camera() - head_camera("--look", "plain")).mean() > 5


def test_a_plan_is_begun_at_the_console_and_finished_unattended(console, copy, operator_at, pave, tmp_path):
    folder, bundles = copy.evaluations / "first", [copy.round(number).bundle for number in (0, 1)]
    options = "--sim", "--trials", 1, "--layouts", "validation", "--seed", 3
    assert pave("protocol", "plan", folder, f"base={bundles[0]}", bundles[1], *options).returncode == 0
    assert "a plan is never changed" in pave("protocol", "plan", folder, *bundles, *options).stderr
    plan = json.loads((folder / "plan.json").read_text())
    assert len({scene["group"] for scene in plan["configurations"]}) == 5

    server = console("--evaluation", folder)
    operator = operator_at(server.url).takes_command()
    operator.presses("start").sees("Policy in control").page.keyboard.press("Space")
    operator.answers(policy_at_fault=True).sees("1 of 10", "count").presses("discard")
    operator.page.keyboard.press("4")
    operator.page.keyboard.press("n")
    operator.presses("discard").sees("1 of 10", "count").page.keyboard.press("d")
    operator.sees("0 of 10", "count").sees("1 invalid", "note")
    operator.presses("start").sees("Policy in control").page.keyboard.press("Space")
    operator.answers(policy_at_fault=True).sees("1 of 10", "count")
    assert "being run already" in pave("protocol", "run", folder).stderr
    server.end()
    assert "Results stay hidden" in pave("protocol", "show", folder).stdout

    shown = json.loads(pave("protocol", "run", folder, "--json").stdout)
    assert (shown["done"], shown["excluded"], len(shown["results"])) == (10, 1, 10)
    stats = json.loads(pave("stats", folder / "trials.csv", "--against", "base", "--json").stdout)
    assert sorted((row["comparison"] or {"pairs": 0})["pairs"] for row in stats) == [0, 5]
    promoted = pave("promote", copy.path, "--sim", "--state", tmp_path / "state")
    assert (str(folder / "trials.csv") in promoted.stderr, " of 5 " in promoted.stderr) == (True, True)
    assert pave("report", copy.path).returncode == 0
    report = (copy.path / "report.html").read_text()
    assert ("Blind evaluation on the twin: first" in report, "against base" in report) == (True, True)

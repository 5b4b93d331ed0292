"""The console in Chromium, before the real nodes and the twin."""

import csv
import json
import re
import select
import signal
import socket
import threading
from contextlib import suppress
from datetime import datetime, timezone

import pytest
from playwright.sync_api import expect
from rcl_interfaces.srv import GetParameters

from pave_control.safety import commissioning
from pave_core.episode import Platform
from pave_core.io.files import write_json
from pave_core.policy import Policy
from pave_core.profile import load_profile

TOKEN = "a-token-for-the-tablet"
MARKUP = '=1+1 <img src=x onerror="document.title=1">'


class Cable:
    """Between the browser and the console. Pulled, it carries nothing and closes nothing, as a lost network does."""

    def __init__(self, address):
        host, port = address.split(":")
        self._console, self._listener = (host, int(port)), socket.create_server(("127.0.0.1", 0))
        self.url, self.plugged = f"http://127.0.0.1:{self._listener.getsockname()[1]}/", threading.Event()
        self.plugged.set()
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        while True:
            threading.Thread(target=self._carry, args=(self._listener.accept()[0],), daemon=True).start()

    def _carry(self, page):
        with suppress(OSError), page, socket.create_connection(self._console) as console:
            while data := (source := select.select([page, console], [], [])[0][0]).recv(65536):
                self.plugged.wait()
                (console if source is page else page).sendall(data)


def rows(sheet):
    return list(csv.DictReader(sheet.read_text(encoding="utf-8-sig").splitlines()))


def test_a_round_with_a_takeover_and_a_stop_is_collected_and_then_reviewed(
    stack, bundle, crawl, free_address, operator_at, serve, visit
):
    stack.environment["PAVE_TOKEN"] = TOKEN
    stack.launch(bundle, limits=crawl, console=free_address)
    client, url = stack.ready(), f"http://{free_address}/?token={TOKEN}"
    stranger = operator_at(f"http://{free_address}/").page
    expect(stranger.locator("body")).to_contain_text("with its token")
    stranger.close()
    operator = operator_at(url).sees("Disarmed").can("start", False).takes_command("Operator 1")
    operator.sees("Round 2: rollouts", "title").sets_up("rollout", target=3).sees("0 of 3", "count")
    expect(operator.page.locator(".camera:not(.blank)")).to_have_count(3)
    expect(operator.page.locator("#health li:not(.bad)")).to_have_count(13)
    operator.sees(" ms", "inference").sees(" GB", "disk")

    operator.presses("start").sees("Policy in control").sees("block on the", "instruction")
    stack.moves()
    operator.takes_over().page.keyboard.down("e")
    client.wait("the correction", lambda: client.step.source == "correction")
    heights = client.step.action_sent[2], client.step.action_sent[9]
    client.wait("the left hand to rise", lambda: client.step.action_sent[2] > heights[0] + 0.005)
    assert client.step.action_sent[9] == pytest.approx(heights[1], abs=1e-3)
    operator.page.keyboard.up("Shift")
    operator.sees("Episode on hold").presses("resume").sees("Policy in control")
    operator.presses("success").sees("1 of 3", "count")
    bag = stack.closed_bags(1)[-1]
    operator.discards(f"rollout {bag.name[-8:]} of round 2").sees("0 of 3", "count")
    client.wait("the mark", (bag / "discarded.json").exists)
    operator.presses("undo").sees("Last episode: success", "detail").sees("1 of 3", "count")
    operator.presses("home").sees("Going home").sees("Armed")

    viewer = operator_at(url).sees("Operator 1 commands", "seat")
    expect(viewer.page.locator("#take")).to_be_hidden()
    operator.presses("start").sees("Policy in control")
    stack.moves()
    viewer.sees("Policy in control").can("success", False).page.click("#stop")
    operator.sees("Stopped").sees("A viewer pressed the console's stop", "detail")
    stack.rests()
    viewer.page.close()
    operator.answers(policy_at_fault=True).sees("2 of 3", "count").sees("1 succeeded, 1 failed", "note")

    operator.presses("start").sees("Policy in control")
    stack.moves()
    client.call("twin/spoil", fault="drop", topic=load_profile("s1").cameras["left_wrist"].topic)
    operator.sees("Stopped").sees("Left wrist camera: the newest message is older", "detail")
    operator.sees("left wrist camera", "health .bad >> nth=0")
    expect(operator.page.locator(".camera.blank")).to_have_text(["left wrist"])
    client.call("twin/spoil")
    operator.answers(policy_at_fault=False).discards("round 2")
    operator.sees("2 of 3", "count").sees("1 not counted", "note")
    stack.closed_bags(3)
    assert {entry.operator for entry in stack.log() if entry.kind in ("arm", "takeover", "stop")} == {"Operator 1"}
    assert stack.interrupt()["console"] == 0
    operator.sees("Contact lost")
    stack.start("console")
    operator.sees("No controller").sees("Round 2: rollouts", "title").sees("2 of 3", "count")
    operator.sees("You command", "seat").page.click("#open-setup", force=True)
    operator.sees("Set up is not possible: the controller is not heard", "notice")
    operator.page.close()

    episodes = {episode.facts["outcome"]: key for key, episode in stack.convert().items()}
    assert episodes.keys() == {"success", "failure", "discarded"}
    page = visit(f"{serve('review', stack.folder / 'dataset').url}#{episodes['success']}")
    correction = page.locator("[aria-label='In control'] .keep")
    expect(correction).to_have_count(1)
    correction.click()
    expect(page.locator("#readout")).to_contain_text("correction")
    page.click("#play")
    expect(page.locator("#readout")).to_contain_text(re.compile(r"Frame (\d+) of 0\.\.\1,"))
    expect(page.locator(".camera:not(.blank)")).to_have_count(3)
    page.select_option("[name=outcome]", "failure")
    page.select_option("[name=cause]", "grasp")
    page.get_by_role("button", name="Save", exact=True).click()
    expect(page.locator("#saved")).to_have_text("Saved.")
    assert stack.convert()[episodes["success"]].facts["outcome"] == "failure"


def test_losing_the_supervising_console_stops_the_robot(stack, bundle, crawl, free_address, operator_at):
    stack.launch(bundle, limits=crawl, console=free_address, page_timeout_ms=2500, patience_ms=3000)
    client, cable = stack.ready(), Cable(free_address)

    def stops_for(words, loss):
        operator.presses("start").sees("Policy in control")
        stack.moves()
        episode_id = client.step.episode_id
        loss()
        assert stack.logged_stop(episode_id, words).source == "console"
        stack.rests()

    # A page that only watches is not missed.
    watcher = operator_at(cable.url)
    stack.begin()
    watcher.sees("Policy in control").page.close()
    stack.moves()
    client.let_pass(10**9)
    client.call("end_episode", outcome="failure")

    operator = operator_at(cable.url).takes_command()
    stops_for("lost contact", cable.plugged.clear)
    operator.sees("Contact lost").can("reset", False).page.keyboard.press("Space")
    operator.sees("Use the e-stop", "notice")
    expect(operator.page.locator(".camera.blank")).to_have_count(3)
    cable.plugged.set()
    operator.sees("Stopped").sees("lost contact", "detail")
    operator.answers(policy_at_fault=False)

    stops_for("closed", operator.page.close)
    operator = operator_at(cable.url).takes_command().answers(policy_at_fault=False)
    stops_for("it was shut down", lambda: stack.processes["console"].send_signal(signal.SIGINT))
    operator.sees("Contact lost")


def test_a_console_that_dies_unheard_stops_the_robot(stack, free_address, operator_at):
    stack.launch(console=free_address, patience_ms=3000)
    stack.ready()
    operator = operator_at(f"http://{free_address}/").takes_command().arms()
    stack.kill("console")
    assert stack.logged_stop("", "the console has gone silent").source == "console"
    operator.sees("Contact lost")


def test_a_short_blind_evaluation_on_the_twin_goes_on_after_a_relaunch(
    stack, copy_bundle, crawl, free_address, operator_at, capfd
):
    folder = stack.folder / "evaluation"
    stack.on_workstation("protocol", "plan", folder, *map(copy_bundle, ("alpha", "omega")), "--sim", "--trials", 1)
    plan = json.loads((folder / "plan.json").read_text())
    del plan["checksum"]
    (folder / "plan.json").write_text(json.dumps(plan | {"order": plan["order"][:4]}))
    stack.environment["PAVE_TOKEN"] = TOKEN
    stack.launch(limits=crawl, console=free_address, evaluation=folder)
    stack.ready()
    told = []
    operator = operator_at(f"http://{free_address}/?token={TOKEN}")
    operator.page.on("websocket", lambda link: link.on("framereceived", lambda text: told.append(text)))
    operator.page.reload()
    operator.takes_command().sees("0 of 4", "count").sees("Trial 1: tabletop, group", "advice")

    def start():
        """A trial that ends before its first chunk has no frame, and so is not in the dataset."""
        operator.presses("start").sees("Policy in control")
        stack.moves(by_rad=0.003)
        return operator

    start().presses("success").sees("1 of 4", "count")
    start().takes_over().page.keyboard.up("Shift")
    operator.presses("success").sees("2 of 4", "count").sees("rescue (it was taken over) · trial 2", "detail")
    operator.presses("discard").sees("Why is trial 2 invalid?", "invalid:visible").page.keyboard.press("d")
    operator.sees("1 of 4", "count").presses("undo").sees("2 of 4", "count").sees("rescue", "detail")
    start().presses("discard")
    operator.page.click("text=a camera, cable or computer failed")
    operator.sees("1 invalid", "note").sees("Trial 3", "advice")
    operator.presses("start").sees("Policy in control")
    stack.interrupt()
    operator.sees("Contact lost")

    stack.add("nodes")
    operator.sees("Stopped").sees("2 of 4", "count").sees("2 invalid", "note").presses("reset")
    start().page.keyboard.press("Escape")
    operator.answers(policy_at_fault=True).sees("3 of 4", "count")
    start().presses("failure").sees("4 of 4", "count")
    operator.sees("Every trial is done", "advice").can("start", False)
    stack.interrupt()

    planned = [plan["entrants"][entrant]["policy_id"] for _, entrant in plan["order"][:4]]
    trials, excluded = rows(folder / "trials.csv"), rows(folder / "exclusions.csv")
    assert [row["outcome"] for row in trials] == ["success", "rescue", "safety_stop", "failure"]
    assert [(row["trial"], row["reason"][:11]) for row in excluded] == [("3", "a camera, c"), ("3", "the console")]
    assert len({row["session"] for row in trials}) == 2
    episodes = stack.convert()
    assert [episodes[row["episode"]].facts["policy_id"] for row in trials] == [r["method"] for r in trials] == planned
    assert json.loads(stack.pave("protocol", "show", folder, "--json").stdout)["excluded"] == 2
    shown = "".join([*told, *capfd.readouterr()])
    assert ("Trial 4" in shown, "alpha" in shown, "omega" in shown) == (True, False, False)


def test_on_hardware_a_page_arms_apart_from_starting_and_its_takeover_only_holds(
    stack, hardware, bundle, copy_bundle, crawl, free_address, operator_at, pad
):
    folder, sheet = stack.folder / "evaluation", stack.folder / "groups.csv"
    instruction = Policy(bundle).manifest.lineage.instructions[0]
    with sheet.open("w", newline="") as file:
        csv.writer(file).writerows([("group", "instruction", "setup"), ("=A", instruction, MARKUP)])
    real = copy_bundle("real", lineage={"platforms": ["hardware"]})
    stack.on_workstation("protocol", "plan", folder, real, "--groups", sheet, "--trials", 1)
    profile, now = load_profile("s1_demo"), datetime.now(timezone.utc)
    passed = commissioning.Check(passed=True, time=now, operator="", measured={}, note="")
    checks = dict.fromkeys(commissioning.check_names(profile), passed)
    wiring = commissioning.wiring_key(profile, Platform.HARDWARE)
    write_json(stack.state / "commissioning.json", commissioning.Commissioning(wiring=wiring, checks=checks))
    client = hardware(limits=crawl, console=free_address, evaluation=folder)

    operator = operator_at(f"http://{free_address}/").takes_command().sees(MARKUP, "advice")
    operator.sees("Hidden", "inference").can("start", False)
    client.call("twin/spoil", fault="other_owner")
    operator.sees("holds the robot's control rights", "detail")
    client.call("twin/spoil")
    client.insist("arm")
    operator.sees("Armed").presses("start").sees("Policy in control")
    stack.moves()
    operator.page.keyboard.down("Shift")
    operator.page.keyboard.down("e")
    operator.sees("Episode on hold")
    stack.rests()
    operator.page.keyboard.up("Shift")
    operator.presses("success").sees("1 of 1", "count").presses("reset").sees("Disarmed")
    stack.interrupt()
    assert [(r["outcome"], r["platform"], r["group"]) for r in rows(folder / "trials.csv")] == [
        ("rescue", "hardware", "'=A")
    ]

    stack.add("nodes", evaluation="", teleop="gamepad", policy="remote")
    stack.start("twin")
    stack.ready("controller", "operator", "console")
    operator.sees("Round 0", "title").sets_up("demonstration", instruction=MARKUP).sees(MARKUP, "instruction")
    getter, calls = stack.node.create_client(GetParameters, "pave_operator/get_parameters"), []
    stack.every(0.5, lambda: calls.append(getter.call_async(GetParameters.Request(names=["instruction"]))))
    client.wait(
        "the gamepad's Start to begin the same episodes",
        lambda: any(call.done() and call.result().values[0].string_value == MARKUP for call in calls),
    )

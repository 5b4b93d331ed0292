"""The console under an operator's slips and a bad network: the page and the record agree, and no press is lost."""

import csv
import json
import re
from urllib.parse import urlsplit

from playwright.sync_api import expect

from pave_train import open_dataset
from pave_train.data.convert.conversion import convert

NETWORK = """
// `delay` keeps commands and forms back until `deliver`. `lose` drops the next with its connection.
// `stall` follows the next command with a beat as late as that of a page which has hung for a minute.
window.network = { mode: "", kept: [], deliver() { this.mode = ""; for (const send of this.kept.splice(0)) send(); } };
const send = WebSocket.prototype.send;
WebSocket.prototype.send = function (text) {
  const message = JSON.parse(text);
  const mode = ["command", "configure"].includes(message.type) ? network.mode : "";
  if (mode === "delay") return network.kept.push(() => send.call(this, text));
  if (mode) network.mode = "";
  if (mode === "lose") return this.close();
  send.call(this, text);
  if (mode === "stall") send.call(this, JSON.stringify({ type: "beat", at_ms: message.at_ms - 60000 }));
};
"""
BOUNCE = """() => {
  for (const type of ["keyup", "keydown"]) dispatchEvent(new KeyboardEvent(type, { code: "ShiftLeft" }));
}"""
START_AND_STOP = """() => {
  for (const code of ["Digit3", "Space"]) dispatchEvent(new KeyboardEvent("keydown", { code }));
}"""
SCREENS = ((1280, 800), (1024, 768), (768, 1024))


def stored(tmp_path):
    """The facts of the bags' episodes as training gets them, oldest first."""
    convert([tmp_path / "bags"], None, tmp_path / "dataset").check()
    return [episode.facts for episode in sorted(open_dataset(tmp_path / "dataset"), key=lambda each: each.time_ns[0])]


def sheet(folder, name):
    rows = csv.DictReader((folder / name).read_text(encoding="utf-8-sig").splitlines())
    return [(row["trial"], row["outcome"]) for row in rows]


def fits_every_screen(page, selector):
    for width, height in SCREENS:
        page.set_viewport_size({"width": width, "height": height})
        for each in page.locator(selector).all():
            expect(each).to_be_in_viewport(ratio=0.99)


def bind(page, action, key):
    page.click(f"#bindings >> text={action}")
    page.keyboard.press(key)


def test_rollouts_get_the_policys_round_and_outlast_a_discard_and_a_restart(
    console, demo, operator_at, slow_robot, tmp_path
):
    options = "--bundle", demo.round(1).bundle, "--robot", slow_robot
    server = console(*options)
    operator = operator_at(server.url, NETWORK).sees("Take command", "advice").takes_command()
    page = operator.sees("Round 2: rollouts", "title").page

    page.click("#open-setup")
    page.select_option("[name=kind]", "demonstration")
    expect(page.locator("[name=round]")).to_have_value("0")
    page.select_option("[name=kind]", "rollout")
    expect(page.locator("[name=round]")).to_have_value("2")
    page.fill("[name=round]", "0")
    page.click("text=Use these")
    operator.sees("rollouts are for round 1 or later", "notice")
    expect(page.locator("[name=round]:visible")).to_have_value("0")
    page.click("#setup .close")
    operator.sets_up("rollout", round=1).sees("its rollouts are for round 2, not 1", "warning")
    operator.sets_up("rollout", target=1).sees("Round 2", "title")
    expect(page.locator("#warning")).to_be_empty()

    operator.presses("start").sees("Policy in control").presses("success").sees("1 of 1", "count")
    operator.sees("The target of 1 is reached", "advice")
    operator.presses("discard").sees(re.compile(r"Discard rollout \w{8} of round 2\?"), "discard-title:visible")
    operator.sees("stands as: success", "discard-facts").page.keyboard.press("n")
    operator.discards("round 2").sees("0 of 1", "count")
    operator.presses("undo").sees("Last episode: success", "detail").sees("1 of 1", "count")

    operator.presses("start").sees("Policy in control").discards("round 2")
    operator.presses("undo").sees("How did rollout", "undo-title:visible").page.keyboard.press("5")
    operator.sees("Last episode: failure", "detail").sees("2 done", "count").sees("1 succeeded, 1 failed", "note")

    operator.sets_up("rollout", target=3).page.click("#give-up", force=True)
    operator.sees("disarm the robot first", "notice")
    server.end()
    operator.sees("Contact lost").sees("reconnects by itself", "advice")
    expect(page.locator("#notice")).to_be_empty()
    server = console(*options, address=urlsplit(server.url).netloc)
    operator.sees("Stopped").sees("You command", "seat").sees("2 of 3", "count").sees("Round 2", "title")
    operator.sees("Reset when", "advice").can("start", False).presses("reset").sees("Press Start", "advice")
    server.end()

    episodes = stored(tmp_path)
    assert [(facts.round, facts.outcome) for facts in episodes] == [(2, "success"), (2, "failure")]
    assert [facts.group for facts in episodes] == ["tabletop-layout-5000000", "tabletop-layout-5000001"]


def test_a_demonstration_takes_typed_words_and_counts_only_with_a_frame(console, operator_at, tmp_path):
    words = "stack <b>all</b> the blocks"
    server = console()
    operator = operator_at(server.url).takes_command().sets_up("demonstration", instruction=words)
    page = operator.page
    operator.presses("start").sees("Episode on hold").presses("success").sees("before its first frame", "detail")
    operator.sees("0 of 120", "count").sees("1 not counted", "note")

    operator.presses("start").sees("Episode on hold").sees(words, "instruction").page.click("#open-keys")
    operator.takes_over().page.evaluate(BOUNCE)
    operator.sees("within 0.25 s of letting go", "notice").sees("Episode on hold").page.keyboard.up("Shift")
    expect(page.locator("#steering")).to_be_visible()
    fits_every_screen(page, "#steering, #keys .close")
    operator.presses("success").sees("1 of 120", "count")
    fits_every_screen(page, "#bindings, #keys .close")
    server.end()
    assert [(facts.instruction, facts.outcome) for facts in stored(tmp_path)] == [(words, "success")]


def test_a_press_that_does_nothing_says_why_also_when_the_network_fails(console, operator_at):
    server = console(PAVE_TOKEN="the-token-of-the-first-start")
    operator = operator_at(server.url, NETWORK).sees("Disarmed")
    page = operator.page
    page.keyboard.press("3")
    operator.sees("Start is not possible: this page is only watching", "notice").takes_command()
    page.click("[data-action=success]", force=True)
    operator.sees("Success is not possible: the robot is disarmed", "notice")

    operator.can("start").page.evaluate("network.mode = 'stall'")
    operator.presses("start").sees("Start was broken off: the operator's page lost contact", "notice").sees("Disarmed")
    page.evaluate("network.mode = 'delay'")
    operator.presses("arm").page.wait_for_timeout(1100)
    page.evaluate("network.deliver()")
    operator.sees("too long on its way", "notice").sees("Disarmed")
    page.evaluate("network.mode = 'lose'")
    operator.presses("arm").sees("just after Arm was pressed, so it may not have arrived", "notice")

    operator.can("start").page.click("#open-setup")
    page.fill("[name=target]", "7")
    page.evaluate("network.mode = 'lose'")
    with page.expect_websocket():
        page.click("text=Use these")
    operator.can("start").sees("0 of 120", "count").page.evaluate("network.mode = 'delay'")
    page.click("text=Use these")
    expect(page.locator("[name=target]:visible")).to_have_value("7")
    page.evaluate("network.deliver()")
    operator.sees("0 of 7", "count")
    expect(page.locator("#setup")).to_be_hidden()

    page.click("#open-keys")
    for action in ("Start", "Success"):
        bind(page, action, "PageDown")
    expect(page.locator("#conflicts li")).to_have_count(0)
    bind(page, "Start", "3")
    bind(page, "Discard", "PageDown")
    bind(page, "Failure", "w")
    expect(page.locator("#conflicts li")).to_contain_text(["PageDown is Success and Discard", "W is Failure, and also"])
    page.click("#keys .close")
    operator.sees("conflict", "open-keys").presses("start").sees("Episode on hold").presses("success", "PageDown")
    operator.sees("PageDown is Success and Discard, so it did nothing", "notice").sees("Episode on hold")

    server.end()
    console(address=urlsplit(server.url).netloc, PAVE_TOKEN="the-token-of-the-second-start")
    operator.sees("The console has a new token", "advice")


def test_trials_show_as_their_sheet_has_them_and_a_strike_is_named_and_undone(
    console, demo, operator_at, pave, slow_robot, tmp_path
):
    folder = tmp_path / "evaluation"
    assert pave("protocol", "plan", folder, demo.round(1).bundle, "--sim", "--trials", 1).returncode == 0
    plan = json.loads((folder / "plan.json").read_text())
    del plan["checksum"]
    (folder / "plan.json").write_text(json.dumps(plan | {"order": plan["order"][:3]}))
    server = console("--evaluation", folder, "--robot", slow_robot)
    operator = operator_at(server.url).sees("Press Take command", "advice")
    page = operator.page
    expect(page.locator("body")).not_to_contain_text("being loaded")

    operator.takes_command().presses("start").sees("Policy in control").taps_takeover()
    operator.sees("counts as a rescue", "advice").page.keyboard.press("Space")
    operator.sees("Stopped").presses("reset").sees("No: the trial is still a rescue", "blame:visible")
    page.keyboard.press("n")
    operator.sees("Last episode: rescue (it was taken over) · trial 1", "detail")

    operator.presses("start").sees("Policy in control").presses("success").sees("success · trial 2", "detail")
    operator.can("start").page.evaluate(START_AND_STOP)
    operator.sees("Stopped").sees("Start was broken off: Stop was pressed", "notice")
    operator.presses("discard").sees("Why is trial 2 invalid?", "invalid:visible").sees("as: success", "invalid-facts")
    fits_every_screen(page, "#invalid-title, #invalid button")
    page.keyboard.press("d")
    operator.sees("invalid (the wrong button was pressed) · trial 2", "last").sees("1 of 3", "count")
    operator.presses("undo").sees("success · trial 2", "last").sees("2 of 3", "count").presses("reset")

    operator.presses("start").sees("Policy in control").taps_takeover().sees("counts as a rescue", "advice")
    operator.presses("success").sees("Last episode: rescue (it was taken over) · trial 3", "detail")
    operator.sees(f"Every trial is done. For the results, run: pave protocol show {folder}", "advice")
    server.end()
    assert sheet(folder, "trials.csv") == [("1", "rescue"), ("2", "success"), ("3", "rescue")]
    assert sheet(folder, "exclusions.csv") == []
    assert [facts.outcome for facts in stored(tmp_path)] == ["unknown", "success", "success"]

"""`pave review` in Chromium."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect

from pave_train import open_dataset
from pave_train.data.edit_log import Request, add_edits
from pave_train.data.edits import Change
from pave_train.labelling.store import read_label_rows

MARKUP = '<img src=x onerror="throw 1"> =1+1'
PIXELS = "canvas => [...canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height).data]"


def test_an_episode_plays_over_its_labels_and_edits_reach_the_dataset(copy, pave, serve, visit):
    rows = read_label_rows(copy.round(1).labels)
    before = next(e for e in open_dataset(copy.dataset) if e.rescued and e.correction_kept.any() and e.valid.all())
    key, last = before.facts.id, len(before) - 1
    assert pave("dataset", "edit", copy.dataset, key, "--instruction", MARKUP, "--outcome", "unknown").returncode == 0
    server = serve("review", copy.path)
    page = visit(server.url)
    page.select_option("#filter", "rescued")
    expect(page.locator("#episodes a")).to_have_count(sum(each.rescued for each in open_dataset(copy.dataset)))
    page.fill("#search", "round 1 onerror")
    page.click("#episodes a")
    expect(page.locator("#instruction")).to_have_text(MARKUP)
    expect(page.locator("#round")).to_have_text("Labels of round 1, from before an edit")

    for _ in range(3):
        page.keyboard.press("ArrowRight")
    value, advantage, label = (rows[key][name][3] for name in ("value", "advantage", "condition"))
    figures = re.match(r"Frame 3 .* value (\S+) · advantage (\S+) · (\w+)$", page.inner_text("#readout"))
    assert (float(figures[1]), float(figures[2])) == pytest.approx((value, advantage), abs=1e-3)
    assert figures[3] == label
    page.keyboard.press("[")
    page.select_option("#speed", "4")
    page.click("#play")
    expect(page.locator("#readout")).to_contain_text(f"Frame {last} of")
    page.wait_for_load_state("networkidle")
    page.wait_for_timeout(1000)
    shown = page.locator("canvas").nth(1).evaluate(PIXELS)[::4]
    errors = [abs(before.image("left_wrist", t)[..., 0].ravel() - shown).mean() for t in (last, 3)]
    assert errors[0] < 1 < errors[1]

    page.select_option("[name=outcome]", "failure")
    page.select_option("[name=cause]", "placement")
    page.click("text=Other causes")
    page.check("[value=recovery][type=checkbox]")
    page.check("[name=spill]")
    page.click("#corrections .reject >> nth=0")
    page.fill("[name=reason]", MARKUP)
    page.fill("[name=mask]", "9999")
    page.click("#save")
    expect(page.locator("#saved")).to_contain_text("Not saved: mask: 9999 is not a range within")
    page.fill("[name=mask]", "5..6")
    page.click("#save")
    expect(page.locator("#log")).to_contain_text(MARKUP + ")")
    expect(page.locator("[aria-label='Invalid frames'] .run")).to_have_attribute("title", re.compile(r"5\.\.6$"))
    (after,) = (episode for episode in open_dataset(copy.dataset) if episode.facts.id == key)
    assert (after.facts.outcome, after.causes, after.spilled) == ("failure", ("placement", "recovery"), True)
    assert (after.rows, (~after.valid).nonzero()[0].tolist()) == (range(3, last + 1), [2, 3])
    assert after.correction_kept.sum() < before.correction_kept[3:].sum()

    pave("dataset", "edit", copy.dataset, key, "--exclude")
    page.on("dialog", lambda dialog: dialog.accept())
    page.click("#reset")
    expect(page.locator("#saved")).to_contain_text("edited elsewhere meanwhile")
    page.click("#reset")
    expect(page.locator("#round")).to_have_text("Labels of round 1")
    assert before.key in {episode.key for episode in open_dataset(copy.dataset)}
    server.end()
    assert "nowhere: not a dataset" in pave("review", copy.path / "nowhere").stderr


def test_the_critics_filter_lists_outcomes_that_the_final_value_contradicts(copy, serve, visit):
    finals = {key: np.nanmean(row["value"][-3:]) for key, row in read_label_rows(copy.round(1).labels).items()}
    rollouts = [each.facts.id for each in open_dataset(copy.dataset) if each.facts.kind == "rollout"]
    best = max(rollouts, key=finals.get)
    worst = min(rollouts, key=finals.get)
    assert finals[worst] < -0.25 < finals[best]
    add_edits(copy.dataset, [Request(key, Change(outcome="failure")) for key in (best, worst)])
    page = visit(f"{serve('review', copy.path).url}#{best}")
    page.select_option("#filter", "disagrees")
    expect(page.locator("#facts")).to_contain_text("the critic expected a success")
    expect(page.locator(f"#episodes [data-id='{best}']")).to_contain_text("critic disagrees")
    expect(page.locator(f"#episodes [data-id='{worst}']")).to_have_count(0)
    page.keyboard.press("s")
    page.keyboard.press("Enter")
    expect(page.locator(f"#episodes [data-id='{best}']")).to_have_count(0)

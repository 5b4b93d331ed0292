"""The review page loses no input, undoes single edits, and runs from the keyboard, also on a bad network."""

import numpy as np
from playwright.sync_api import expect

from pave_core.io.sheets import Row
from pave_train import open_dataset
from pave_train.data.curate.edit_requests import plan_edits
from pave_train.data.edit_log import add_edits, read_edits

BACKGROUND = "element => getComputedStyle(element).background"


def test_during_a_slow_save_the_form_is_locked_and_keys_wait_their_turn(reviewer):
    reviewer.presses("2", "n").page.keyboard.type("slipped")
    reviewer.delays_requests()
    reviewer.presses("Enter").sees("Saving…")
    expect(reviewer.field("outcome")).to_be_disabled()
    expect(reviewer.field("mask")).not_to_be_editable()
    reviewer.presses("s").sees("took none of that typing", "ignored")
    reviewer.presses("Alt+x")
    reviewer.releases_requests()
    reviewer.sees("To be saved: exclude yes.", "pending")
    expect(reviewer.page.locator("#saved")).to_be_empty()
    assert reviewer.stored("failed").causes == ("grasp",)
    assert [edit.reason for edit in read_edits(reviewer.dataset)] == ["slipped"]


def test_save_and_then_next_warns_of_nothing_and_later_keys_reach_the_next_episode(reviewer):
    asked = reviewer.answers_dialog(accept=False)
    reviewer.delays_requests()
    reviewer.presses("1", "Enter", "ArrowDown", "f").sees("Saving…")
    reviewer.releases_requests()
    reviewer.is_at("helped").sees("To be saved: outcome failure.", "pending")
    expect(reviewer.page.locator("#saved")).to_be_empty()
    assert asked == []
    assert reviewer.stored("failed").causes == ("perception",)

    reviewer.presses("Enter").sees("Saved.").delays_requests()
    reviewer.presses("ArrowDown").sees("Opening…")
    expect(reviewer.field("cause")).to_be_disabled()
    reviewer.releases_requests()
    expect(reviewer.is_at("unjudged").page.locator("#saved")).to_be_empty()


def test_a_note_is_warned_of_and_can_be_saved_by_itself(reviewer):
    reviewer.field("reason").fill("look again")
    asked = reviewer.answers_dialog(accept=False)
    reviewer.presses("ArrowDown").sees("stays open", "ignored").is_at("failed")
    assert "not saved: a note" in asked[0]
    reviewer.presses("Enter").sees("note (look again)", "log")
    assert [edit.reason for edit in read_edits(reviewer.dataset)] == ["look again"]
    assert reviewer.stored("failed").edits == ()

    reviewer.field("reason").fill("never mind")
    reviewer.answers_dialog(accept=True)
    reviewer.page.click("#episodes a >> nth=2")
    expect(reviewer.is_at("unjudged").field("reason")).to_have_value("")
    reviewer.page.go_back()
    reviewer.is_at("failed")


def test_the_keys_work_wherever_the_focus_is_and_are_listed(reviewer):
    page = reviewer.page
    page.select_option("#speed", "0.25")
    page.focus("#save")
    reviewer.presses("Shift+ArrowRight", "]", "Space").sees("Pause", "play")
    reviewer.sees("trim 0..10", "pending")
    assert read_edits(reviewer.dataset) == []
    reviewer.presses("Enter").sees("Saved.")

    reviewer.field("last").focus()
    reviewer.presses("ArrowDown").is_at("helped")
    assert reviewer.stored("failed").rows == range(11)
    page.focus("#filter")
    reviewer.presses("f", "4", "Shift+Enter").is_at("unjudged")
    assert reviewer.stored("helped").facts.outcome == "failure"
    assert reviewer.stored("helped").causes == ("placement",)
    expect(page.locator("#filter")).to_have_value("all")

    reviewer.presses("n").page.keyboard.type("fell 3 s")
    reviewer.presses("Alt+f", "Alt+3", "Enter").sees("Saved.")
    assert reviewer.stored("unjudged").facts.reason == "fell 3 s"
    assert reviewer.stored("unjudged").causes == ("sequencing",)

    reviewer.presses("Tab", "Tab", "Enter").is_at("shown")
    reviewer.presses("ArrowDown").sees("no later episode", "ignored")
    for words in ("success, failure", "cause", "save", "next", "undo"):
        expect(page.locator("#key-list dd", has_text=words).first).to_be_in_viewport()


def test_a_failed_load_says_so_drops_the_keys_behind_it_and_can_be_repeated(reviewer):
    reviewer.delays_requests()
    reviewer.presses("ArrowDown", "s", "Enter").sees("Opening…").fails_held_request()
    reviewer.sees("no contact", "message").sees("2 presses after that were not carried out", "ignored")
    reviewer.is_at("failed").presses("ArrowDown").is_at("helped")
    expect(reviewer.page.locator("#message")).to_be_empty()
    assert read_edits(reviewer.dataset) == []

    reviewer.stored("unjudged").path.write_bytes(b"")
    reviewer.presses("ArrowDown").sees("not a readable episode", "message")
    reviewer.presses("ArrowDown").is_at("shown")

    reviewer.page.route("**/episodes", lambda route: route.abort(), times=1)
    reviewer.page.reload()
    reviewer.is_at("shown").sees("unjudged.arrow", "listed")


def test_a_failed_save_keeps_the_input_and_the_page_shows_what_is_stored(reviewer):
    reviewer.field("mask").fill("3..4")
    reviewer.next_request(lambda route: route.abort())
    reviewer.presses("Shift+Enter").sees("Not saved. There is no contact").is_at("failed")
    expect(reviewer.field("mask")).to_have_value("3..4")

    def lose_the_answer(route):
        route.fetch()
        route.abort()

    reviewer.next_request(lose_the_answer)
    reviewer.presses("Enter").sees("The answer was lost").sees("mask 3..4", "log")
    reviewer.presses("Enter").sees("like that already")
    assert len(read_edits(reviewer.dataset)) == 1

    elsewhere = [Row("a sheet", {"episode": "failed", "spill": "yes"})]
    add_edits(reviewer.dataset, plan_edits(open_dataset(reviewer.dataset), elsewhere))
    reviewer.presses("Alt+5", "Enter").sees("edited elsewhere meanwhile")
    expect(reviewer.field("spill")).to_be_checked()
    reviewer.presses("Enter").sees("Saved.")
    assert reviewer.stored("failed").causes == ("recovery",)
    assert reviewer.stored("failed").spilled


def test_each_edit_is_undone_by_itself_and_a_failure_made_again_is_the_recorded_one(reviewer):
    recorded = reviewer.stored("failed")
    reviewer.presses("s", "Enter").sees("· success ·", "facts")
    reviewer.presses("f", "Enter").sees("failure (out of time)", "facts")
    assert reviewer.stored("failed").key == recorded.key

    reviewer.field("mask").fill("3..4")
    reviewer.presses("Alt+2", "Enter").sees("Undo: cause grasp", "undo")
    reviewer.field("mask").fill("9")
    reviewer.presses("Enter").sees("Undo: mask 9..9", "undo")
    reviewer.field("reason").fill("half written")
    line = reviewer.page.locator("#log li", has_text="mask 3..4")
    line.get_by_text("Undo").click()
    reviewer.sees("Undone: mask 3..4.")
    assert np.flatnonzero(~reviewer.stored("failed").valid).tolist() == [9]
    assert reviewer.stored("failed").causes == ("grasp",)
    expect(reviewer.field("reason")).to_have_value("half written")

    reviewer.presses("z").sees("Undone: mask 9..9.")
    assert reviewer.stored("failed").key == recorded.key
    line.get_by_text("Restore").click()
    reviewer.sees("Restored: mask 3..4.")

    asked = reviewer.answers_dialog(accept=True)
    reviewer.page.click("#reset")
    reviewer.sees("All edits were taken back.")
    assert "mask 3..4" in asked[0]
    reviewer.presses("z").sees("Undone: reset")
    assert np.flatnonzero(~reviewer.stored("failed").valid).tolist() == [3, 4]


def test_the_timeline_tells_kept_from_rejected_corrections_and_save_is_always_in_sight(reviewer):
    page = reviewer.page
    reviewer.presses("ArrowDown", "r").sees("Go to a frame of the correction first", "ignored")
    reviewer.presses(*["ArrowRight"] * 6, "r", "Enter").sees("Saved.")
    expect(page.locator("#ignored")).to_be_empty()
    assert np.flatnonzero(reviewer.stored("helped").correction_kept).tolist() == [15, 16, 17, 18, 19]
    looks = []
    for words, frames in (("rejected correction", "5..9"), ("kept correction", "15..19")):
        looks.append(page.get_by_title(f"{words}, {frames}").evaluate(BACKGROUND))
        assert page.locator("#legend li", has_text=words).locator(".swatch").evaluate(BACKGROUND) == looks[-1]
    assert looks[0] != looks[1]

    for width, height in ((1280, 800), (1024, 768), (768, 1024)):
        page.set_viewport_size({"width": width, "height": height})
        expect(page.locator("#save")).to_be_in_viewport(ratio=1)
        assert page.locator("#episode").evaluate("part => part.scrollWidth <= part.clientWidth")


def test_a_long_list_is_drawn_to_its_end_and_shows_a_linked_episode(reviewer):
    def with_many_before(route):
        listing = route.fetch().json()
        others = [listing["episodes"][0] | {"id": f"other{number}"} for number in range(350)]
        route.fulfill(json=listing | {"episodes": others[:250] + listing["episodes"] + others[250:]})

    reviewer.page.route("**/episodes", with_many_before)
    reviewer.page.reload()
    expect(reviewer.is_at("failed").page.locator("#episodes [aria-current=true]")).to_be_in_viewport()
    expect(reviewer.page.locator("#episodes a")).to_have_count(354)


def test_filters_and_a_rows_own_words_find_it_and_next_goes_through_the_filter(reviewer):
    page = reviewer.page
    rows = page.locator("#episodes a")
    for name, ids in {"failure": ["failed"], "rescued": ["helped"], "failed": ["failed", "helped"]}.items():
        page.select_option("#filter", name)
        expect(rows.locator("small")).to_contain_text(ids)
        expect(rows).to_have_count(len(ids))
    reviewer.presses("l").sees("Failed, with no cause given (2)", "filter")
    reviewer.presses("1", "Shift+Enter").is_at("helped").sees("1 of 4 episodes", "listed")

    page.select_option("#filter", "all")
    for words in rows.all_inner_texts():
        page.fill("#search", " ".join(words.split()))
        expect(rows).to_have_text([words], use_inner_text=True)
    page.fill("#search", "round 2")
    expect(rows).to_have_count(0)

"""The review page in Chromium, served from this process, over a small dataset of the toy robot."""

import re
from contextlib import ExitStack, closing

import pytest
from playwright.sync_api import expect

from pave_console.page.hosting import Server
from pave_core.episode import EventKind, Kind, Outcome, Source
from pave_ops.access import Address
from pave_train import open_dataset
from pave_train.data.convert.conversion import convert
from pave_train.review.server import review_app

EPISODE_ROUTE = re.compile(r"/episodes/[^/]+$")


class Reviewer:
    """A person at the page, who also has a hand on the network."""

    def __init__(self, page, dataset):
        self.page = page
        self.dataset = dataset
        self._held = None
        page.route(EPISODE_ROUTE, self._hold_or_pass)

    def _hold_or_pass(self, route):
        if self._held is None:
            route.continue_()
        else:
            self._held.append(route)

    def presses(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)
        return self

    def sees(self, words, where="saved"):
        expect(self.page.locator(f"#{where}")).to_contain_text(words)
        return self

    def is_at(self, episode_id):
        """Wait until that episode is open, by the page, the list and the address, and its form is unlocked."""
        expect(self.page.locator("#instruction")).to_have_text(f"do {episode_id}")
        expect(self.page.locator("#edit")).to_have_attribute("aria-busy", "false")
        expect(self.page).to_have_url(re.compile(f"#{episode_id}$"))
        return self

    def field(self, name):
        return self.page.locator(f"[name={name}]")

    def stored(self, episode_id):
        return next(each for each in open_dataset(self.dataset) if each.facts.id == episode_id)

    def delays_requests(self):
        """Hold every request for an episode or with an edit, until `releases_requests`."""
        self._held = []

    def releases_requests(self):
        held = self._held
        self._held = None
        for route in held:
            route.continue_()

    def fails_held_request(self):
        """Wait until a request is held, and break it off."""
        while not self._held:
            self.page.wait_for_timeout(10)
        self._held.pop().abort()
        self.releases_requests()

    def next_request(self, handle):
        """Let `handle` deal with the next request for an episode or with an edit."""
        self.page.route(EPISODE_ROUTE, handle, times=1)

    def answers_dialog(self, accept):
        """Answer the next dialog. Returns a list that then holds its words."""
        asked = []

        def answer(dialog):
            asked.append(dialog.message)
            (dialog.accept if accept else dialog.dismiss)()

        self.page.once("dialog", answer)
        return asked


@pytest.fixture
def dataset(take, tmp_path, one_core):
    """Four episodes of 20 frames. `helped` has corrections in the frames 5..9 and 15..19."""

    def episode(name, **facts):
        return take(id=name, instruction=f"do {name}", round=1, **facts)

    episode("failed").run(20).end(Outcome.FAILURE, reason="out of time")
    helped = episode("helped")
    for _ in range(2):
        helped.run(5).event(EventKind.TAKEOVER).run(5, source=Source.CORRECTION)
    helped.end()
    episode("unjudged").run(20).end(Outcome.UNKNOWN)
    episode("shown", kind=Kind.DEMONSTRATION).run(20).end()
    convert([tmp_path / "bags"], None, tmp_path / "dataset").check()
    return tmp_path / "dataset"


@pytest.fixture
def review_url():
    """Serves a dataset's review page, and returns its address."""
    with ExitStack() as servers:
        yield lambda path: servers.enter_context(closing(Server(review_app(path), Address.parse("0")))).address.url


@pytest.fixture
def reviewer(dataset, review_url, visit):
    return Reviewer(visit(review_url(dataset), size=(1280, 800)), dataset).is_at("failed")

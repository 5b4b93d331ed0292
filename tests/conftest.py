"""A real Chromium, an operator's hands on the console in it, and the servers that tests start."""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress

import pytest
from playwright.sync_api import expect, sync_playwright
from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve as serve_websockets

from pave_core.policies.packing import pack, unpack

# Humble always checks the types of a message's fields. Jazzy does so only if this is set before a message is imported.
os.environ["ROS_PYTHON_CHECK_FIELDS"] = "1"

# These tests share two cores with the twin, and wait for what happens, never for a time.
PATIENCE_MS = 60_000
ACTIONS = ("arm", "home", "start", "success", "failure", "discard", "resume", "reset", "undo")
KEYS = dict(zip(ACTIONS, "123456789", strict=True))

# A notice has expired by the time that a wait fails, and it is what says why.
KEEP_NOTICES = """() => {
  const notice = document.getElementById("notice");
  window.notices = [];
  new MutationObserver(() => notices.push(notice.textContent)).observe(notice, { childList: true });
}"""


class Operator:
    """At one page of the console."""

    def __init__(self, page):
        self.page = page

    def sees(self, words, where="headline"):
        try:
            expect(self.page.locator(f"#{where}")).to_contain_text(words)
        except AssertionError as error:
            raise AssertionError(f"{error}\nNotices: {self.page.evaluate('window.notices')}") from None
        return self

    def takes_command(self, name=""):
        self.page.evaluate(KEEP_NOTICES)
        self.page.fill("#name", name)
        self.page.click("#take")
        return self.sees("You command", "seat")

    def can(self, action, enabled=True):
        expect(self.page.locator(f"nav [data-action={action}]")).to_be_enabled(enabled=enabled)
        return self

    def presses(self, action, key=None):
        """By its key, late enough not to be a double press."""
        self.can(action).page.wait_for_timeout(750)
        # The news of an episode's end may come after its state, and disables Start for a moment.
        self.can(action).page.keyboard.press(key or KEYS[action])
        return self

    def arms(self):
        """Presses again after a refusal: nodes that just started refuse until they have found each other."""
        self.can("arm")
        for _ in range(60):
            self.page.keyboard.press(KEYS["arm"])
            self.page.wait_for_timeout(1000)
            if "Armed" in self.page.text_content("#headline"):
                break
        return self.sees("Armed")

    def takes_over(self, hold=None):
        """Presses again as the controller asks, if a stall made the first press doubtful."""
        hold = hold or (lambda down: (self.page.keyboard.down if down else self.page.keyboard.up)("Shift"))
        for _ in range(10):
            hold(False)
            self.can("takeover").page.wait_for_timeout(500)
            hold(True)
            self.page.wait_for_timeout(1000)
            if self.page.inner_text("#headline") == "Operator in control":
                break
        return self.sees("Operator in control")

    def answers(self, policy_at_fault):
        self.sees("Stopped").presses("reset").sees("Did the policy cause this stop?", "blame:visible")
        self.page.keyboard.press("y" if policy_at_fault else "n")
        return self.sees("Disarmed")

    def discards(self, name):
        """Answers the question, which must name the episode."""
        self.presses("discard").sees(name, "discard-title:visible").page.keyboard.press("y")
        return self.sees("discarded", "detail")

    def taps_takeover(self):
        """Both halves are sent at once, so that no stall can come between them and stop the robot."""
        self.can("takeover").page.evaluate("""() => {
          for (const type of ["keydown", "keyup"]) dispatchEvent(new KeyboardEvent(type, { code: "ShiftLeft" }));
        }""")
        return self

    def sets_up(self, kind, **fields):
        expect(self.page.locator("#open-setup")).to_have_attribute("aria-disabled", "false")
        self.page.click("#open-setup")
        self.page.select_option("[name=kind]", kind)
        for name, value in fields.items():
            self.page.fill(f"[name={name}]", str(value))
        self.page.click("text=Use these")
        expect(self.page.locator("#setup")).to_be_hidden()
        return self.sees(kind, "title")


@pytest.fixture
def browser():
    names = os.environ.get("PAVE_TEST_BROWSER", "chromium"), "chromium-browser", "google-chrome"
    path = next(filter(None, map(shutil.which, names)), None)
    assert path, "there is no Chromium; run: make chromium"
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def visit(browser):
    """Opens a page in a window of its own. A script's error, or a request to anywhere else, fails the test."""
    faults = []

    def open_page(url, script="", size=(1024, 768)):
        page = browser.new_page(viewport=dict(zip(("width", "height"), size, strict=True)))
        page.set_default_timeout(PATIENCE_MS)
        own = re.match(r"http://[^/]+", url)[0]
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("console", lambda said: "Content Security Policy" in said.text and faults.append(said.text))
        page.on("request", lambda request: request.url.startswith(own) or faults.append(request.url))
        page.add_init_script(script or ";")
        page.goto(url)
        return page

    yield open_page
    assert faults == []


@pytest.fixture
def operator_at(visit):
    return lambda *arguments, **options: Operator(visit(*arguments, **options))


@pytest.fixture
def free_address():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return f"127.0.0.1:{listener.getsockname()[1]}"


@pytest.fixture
def serve(tmp_path):
    """Starts a workstation's `pave` command that serves a page. The process gets `url`, and `end` for Ctrl-C."""
    processes = []

    def start(*arguments, address="0", **variables):
        python = os.environ.get("PAVE_WORKSTATION_PYTHON", sys.executable)
        # A sourced ROS would put the robot's packages in front of the workstation's.
        clean = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "LD_LIBRARY_PATH")}
        command = [python, "-c", "from pave_core.cli import main; main()", *map(str, arguments), "--address", address]
        with (log := tmp_path / f"served-{len(processes)}").open("w") as file:
            processes.append(process := subprocess.Popen(command, env=clean | variables, stdout=file, stderr=file))
        deadline_s = time.monotonic() + PATIENCE_MS / 1e3
        while not (found := re.search(r"is at (\S+)\n", log.read_text())):
            assert process.poll() is None, log.read_text()
            assert time.monotonic() < deadline_s, log.read_text()
            time.sleep(0.1)

        def end():
            process.send_signal(signal.SIGINT)
            assert (process.wait(60), "Traceback" in log.read_text()) == (0, False), log.read_text()

        process.url, process.end = found[1], end
        return process

    yield start
    for process in processes:
        process.kill()
        process.wait()


class ForeignServer:
    """Another tool's policy server. Like openpi's, it answers an exception with a traceback, and then hangs up."""

    def __init__(self, infer, metadata, codec):
        self.infer = infer
        self.metadata = metadata
        self.requests = []
        self._pack, self._unpack = codec
        self._connections = []
        self._server = serve_websockets(self._converse, "127.0.0.1", 0, compression=None, max_size=None)
        self.url = f"ws://127.0.0.1:{self._server.socket.getsockname()[1]}"
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def say(self, message):
        """Send the newest client a message unasked. Its answer to a ping shows that it has read that far."""
        self._connections[-1].send(self._pack(message))
        for _ in range(2):  # The first answer may leave before the message is queued.
            assert self._connections[-1].ping().wait(60)

    def hang_up(self):
        while self._connections:
            self._connections.pop().close()

    def end(self):
        self.hang_up()
        self._server.shutdown()

    def _converse(self, connection):
        self._connections.append(connection)
        with suppress(ConnectionClosed):
            connection.send(self._pack(self.metadata))
            for message in connection:
                self.requests.append(self._unpack(message))
                try:
                    answer = self.infer(self.requests[-1])
                except Exception as error:
                    connection.send(f"Traceback (most recent call last):\n  ...\n{error!r}\n")
                    return
                connection.send(answer if isinstance(answer, bytes) else self._pack(answer))


@pytest.fixture
def foreign_server():
    """Starts a `ForeignServer` on loopback. `infer` gives an answer's dictionary, or its bytes."""
    servers = []

    def start(infer, metadata=None, codec=(pack, unpack)):
        servers.append(ForeignServer(infer, metadata or {}, codec))
        return servers[-1]

    yield start
    for server in servers:
        server.end()

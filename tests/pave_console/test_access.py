"""The gate, on a real server on loopback."""

import http.client
import socket
from contextlib import closing

import pytest
from fastapi import WebSocket
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from pave_console.page.hosting import STATIC, Server, page_app
from pave_core.errors import PaveError
from pave_ops.access import Address

TOKEN = "sixteen-letters-or-more"


@pytest.fixture
def server(request, monkeypatch):
    monkeypatch.setenv("PAVE_TOKEN", getattr(request, "param", ""))
    app = page_app(STATIC / "console.html")
    app.post("/edit")(lambda: "done")

    @app.websocket("/socket")
    async def greet(page: WebSocket):
        await page.accept()
        await page.send_text("hello")

    with closing(Server(app, Address.parse("0"))) as server:
        yield server


def ask(server, path="/", method="GET", body=None, **headers):
    with closing(http.client.HTTPConnection(*server.address[:2], timeout=30)) as connection:
        connection.request(method, path, body, {name.replace("_", "-"): value for name, value in headers.items()})
        return connection.getresponse()


def may_talk(server, host="", **headers):
    url = f"ws://{host or '127.0.0.1'}:{server.address.port}/socket"
    try:
        with connect(url, sock=socket.create_connection(server.address[:2]), additional_headers=headers) as link:
            return link.recv() == "hello"
    except InvalidStatus:
        return False


def test_only_loopback_goes_without_a_token(monkeypatch):
    monkeypatch.delenv("PAVE_TOKEN", raising=False)
    assert [Address.parse(text).url for text in ("8710", "[::1]:9")] == ["http://127.0.0.1:8710/", "http://[::1]:9/"]
    tokens = {Address.parse(f"{host}:8710").token for host in ("0.0.0.0", "[::]", "robot", "127.0.0.1.example")}
    assert (len(tokens), min(map(len, tokens))) == (4, 24)
    for text in ("", "robot", "robot:70000", "http://robot:1"):
        with pytest.raises(PaveError, match="is no address"):
            Address.parse(text)
    monkeypatch.setenv("PAVE_TOKEN", "1234")
    with pytest.raises(PaveError, match="PAVE_TOKEN must be 16"):
        Address.parse("8710")


def test_no_other_site_can_command_read_or_frame_a_page(server):
    own = f"127.0.0.1:{server.address.port}"
    assert "frame-ancestors 'none'" in ask(server).getheader("content-security-policy")
    assert (ask(server, "/edit", "POST", origin=f"http://{own}").status, may_talk(server)) == (200, True)
    for origin in ("http://other.example", "http://127.0.0.1:1", "null", f"http://{own}.example"):
        assert (ask(server, "/edit", "POST", origin=origin).status, may_talk(server, origin=origin)) == (403, False)
    assert ask(server, sec_fetch_site="same-site", sec_fetch_dest="image").status == 403
    assert ask(server, sec_fetch_site="cross-site", sec_fetch_dest="document").status == 200
    # A site whose own name has been pointed at this computer.
    rebound = f"other.example:{server.address.port}"
    assert ask(server, host=rebound).status == 403
    assert not may_talk(server, "other.example", origin=f"http://{rebound}")
    assert ask(server, "/edit", "POST", bytes(20_000)).status == 413
    assert ask(server, "/static/../access.py").status == 404


@pytest.mark.parametrize("server", [TOKEN], indirect=True)
def test_with_a_token_nothing_is_served_without_it(server):
    assert server.address.url.endswith(f"/?token={TOKEN}")
    assert {ask(server, path).status for path in ("/", "/static/console.js", "/?token=", "/?token=%C3%A9")} == {401}
    assert not may_talk(server)
    welcome = ask(server, f"/?token={TOKEN}")
    assert (welcome.getheader("location"), "HttpOnly" in welcome.getheader("set-cookie")) == ("/", True)
    cookie = welcome.getheader("set-cookie").partition(";")[0]
    assert (ask(server, cookie=cookie, host="robot").status, may_talk(server, cookie=cookie)) == (200, True)
    assert not may_talk(server, cookie=cookie, origin="http://other.example")
    assert ask(server, cookie=cookie[:-1]).status == 401


def test_a_port_that_is_taken_is_named(server):
    with pytest.raises(PaveError, match=f"cannot listen on 127.0.0.1:{server.address.port}: Address already in use;"):
        Server(page_app(STATIC / "console.html"), server.address)

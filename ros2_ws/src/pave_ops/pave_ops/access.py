"""Who may reach a page of PAVE's: this computer's browsers, or with a token any, but never another web site."""

from __future__ import annotations

import ipaddress
import os
import re
import secrets
import socket
from typing import NamedTuple

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from pave_core.errors import PaveError, reason

CONSOLE_ADDRESS = "127.0.0.1:8710"
TOKEN_VARIABLE = "PAVE_TOKEN"
MAX_MESSAGE_BYTES = 16_384
_HEADERS = {
    "content-security-policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'; base-uri 'none'",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
    "cache-control": "no-store",
}


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class Address(NamedTuple):
    """Where a server listens."""

    host: str
    port: int
    token: str
    """The secret that clients must give; empty if none is needed."""

    @classmethod
    def parse(cls, text: str) -> Address:
        """Parse HOST:PORT, or a port alone, which means loopback.

        The token comes from `PAVE_TOKEN`. If that is unset, loopback needs none and any other host gets a new one.
        """
        match = re.fullmatch(r"(?:(\[[0-9A-Fa-f:]+\]|[\w.-]+):)?([0-9]{1,5})", text.strip(), re.ASCII)
        if not match or int(match[2]) > 65535:
            raise PaveError(f"{text!r} is no address; write it as 127.0.0.1:8710, or 0.0.0.0:8710 for a tablet")
        host = (match[1] or "127.0.0.1").strip("[]")
        token = os.environ.get(TOKEN_VARIABLE, "")
        if token and not re.fullmatch(r"[\w-]{16,200}", token, re.ASCII):
            raise PaveError(f"{TOKEN_VARIABLE} must be 16 to 200 letters, digits, dashes or underscores")
        return cls(host, int(match[2]), token or ("" if _is_loopback(host) else secrets.token_urlsafe(18)))

    @property
    def place(self) -> str:
        """The address as a client must write it: HOST:PORT, with this computer's name for a wildcard host."""
        host = socket.gethostname() if self.host in ("0.0.0.0", "::") else self.host
        return f"{f'[{host}]' if ':' in host else host}:{self.port}"

    @property
    def url(self) -> str:
        """The URL to open in a browser, with the token if there is one."""
        return f"http://{self.place}/" + (f"?token={self.token}" if self.token else "")


def listen(address: Address) -> tuple[socket.socket, Address]:
    """Open a listening socket, and return it with its address, in which a port of 0 is replaced by the real one."""
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    try:
        listener = socket.create_server((address.host, address.port), family=family)
    except OSError as error:
        cause = reason(error).partition(" (while")[0]
        raise PaveError(f"cannot listen on {address.host}:{address.port}: {cause}; choose another address") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener, address._replace(port=listener.getsockname()[1])


class Gate:
    """ASGI middleware that checks each request's host, origin, token and length, and adds security headers."""

    def __init__(self, app: ASGIApp, address: Address) -> None:
        self._app = app
        self._token = address.token
        self._cookie = f"pave-{address.port}"  # Cookies do not tell ports apart.

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        answer = None if scope["type"] == "lifespan" else self._own_answer(HTTPConnection(scope))
        if answer is not None and scope["type"] == "websocket":
            await send({"type": "websocket.close", "code": 1008})
        else:
            await (answer or self._app)(scope, receive, send_with_headers)

    def _own_answer(self, request: HTTPConnection) -> Response | None:
        headers = request.headers
        host = request.headers.get("host", "")
        method = request.scope.get("method")
        # Another site can point a name of its own at this computer, but that name gets no cookie of ours.
        if not self._token and not _is_loopback(re.sub(r":[0-9]+$", "", host)):
            return PlainTextResponse("Open this page as localhost or 127.0.0.1.", 403)
        link = method == "GET" and headers.get("sec-fetch-dest") == "document"
        own_origin = headers.get("origin") in (None, f"http://{host}", f"https://{host}")
        if not own_origin or (headers.get("sec-fetch-site", "none") not in ("none", "same-origin") and not link):
            return PlainTextResponse("Other web sites may not use this page.", 403)
        if self._token and method == "GET" and self._is_token(request.query_params.get("token")):
            response = RedirectResponse("/", 303)
            response.set_cookie(self._cookie, self._token, max_age=30 * 86_400, httponly=True, samesite="lax")
            return response
        if self._token and not self._is_token(request.cookies.get(self._cookie)):
            return PlainTextResponse("Open the address that was printed at the start, with its token.", 401)
        if "transfer-encoding" in headers or int(headers.get("content-length", 0)) > MAX_MESSAGE_BYTES:
            return PlainTextResponse(f"A request must state its length, of at most {MAX_MESSAGE_BYTES} bytes.", 413)
        return None

    def _is_token(self, given: str | None) -> bool:
        return secrets.compare_digest((given or "").encode(errors="surrogatepass"), self._token.encode())

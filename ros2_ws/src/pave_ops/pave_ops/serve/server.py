"""The websocket server. Clients take turns at one policy, and a bad request costs only its own answer."""

from __future__ import annotations

import asyncio
import secrets
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from contextlib import suppress
from http import HTTPStatus

import numpy as np
from websockets.asyncio.server import ServerConnection, serve
from websockets.exceptions import ConnectionClosed
from websockets.http11 import Request, Response

from pave_core.errors import PaveError
from pave_core.io.progress import console
from pave_core.io.tables import printable
from pave_core.policies.packing import pack, unpack
from pave_ops.access import Address, listen
from pave_ops.serve.requests import Answerer

MAX_CLIENTS = 64


class PolicyServer:
    """A websocket server for one policy. Its socket listens from construction, and `run` answers the clients."""

    def __init__(
        self,
        answerer: Answerer,
        metadata: Mapping[str, object],
        thread: Executor,
        address: Address,
        max_request_bytes: int,
    ) -> None:
        """Start listening. Each client is sent `metadata` first. `thread` is the executor that loaded the policy."""
        self._greeting = pack(metadata)
        self._answerer = answerer
        self._thread = thread
        self._max_bytes = max_request_bytes
        self._clients = 0
        self._listener, self.address = listen(address)

    async def run(self, done: Callable[[], object]) -> None:
        """Serve clients until `done` returns a true value."""
        async with serve(
            self._converse,
            sock=self._listener,
            process_request=self._admit,
            compression=None,
            max_size=self._max_bytes,
            max_queue=1,
            ping_timeout=120,  # A simulator may hold its interpreter for long while it loads a scene.
            close_timeout=1,
            server_header=None,
        ):
            while not done():
                await asyncio.sleep(0.1)

    def _admit(self, connection: ServerConnection, request: Request) -> Response | None:
        if request.path == "/healthz":
            return connection.respond(HTTPStatus.OK, "OK\n")
        # Any web page may open a websocket to loopback, but its browser always says where the page is from.
        if "Origin" in request.headers:
            return connection.respond(HTTPStatus.FORBIDDEN, "Web pages may not use this server.\n")
        given = "".join(request.headers.get_all("Authorization")).encode(errors="surrogateescape")
        if self.address.token and not secrets.compare_digest(given, f"Api-Key {self.address.token}".encode()):
            return connection.respond(HTTPStatus.UNAUTHORIZED, "Give the client the server's key as api_key.\n")
        if self._clients >= MAX_CLIENTS:
            return connection.respond(HTTPStatus.SERVICE_UNAVAILABLE, f"{MAX_CLIENTS} clients are connected already.\n")
        return None

    async def _converse(self, connection: ServerConnection) -> None:
        rng = np.random.default_rng()
        loop = asyncio.get_running_loop()
        self._clients += 1
        try:
            with suppress(ConnectionClosed):
                await connection.send(self._greeting)
                async for message in connection:
                    answer = await loop.run_in_executor(self._thread, self._answer, message, rng, time.monotonic())
                    await connection.send(answer)
        finally:
            self._clients -= 1

    def _answer(self, message: str | bytes, rng: np.random.Generator, arrival_s: float) -> str | bytes:
        """Return the packed answer to a request, or an error as text, which is how this protocol reports one."""
        try:
            if isinstance(message, str):
                raise PaveError("the request is text, and must be MessagePack")
            answer = self._answerer.answer(unpack(message), rng)
        except PaveError as error:
            console.print(printable(f"Refused a request: {error}")[:300])
            return str(error)
        return pack(answer | {"server_timing": {"infer_ms": 1e3 * (time.monotonic() - arrival_s)}})

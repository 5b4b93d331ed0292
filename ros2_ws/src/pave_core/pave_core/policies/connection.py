"""A websocket client for servers of openpi's protocol, in which every call has a timeout."""

from __future__ import annotations

import socket
import threading
import time
from concurrent.futures import Future, wait
from contextlib import ExitStack, suppress

from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException
from websockets.sync.client import connect

from pave_core.errors import PaveError, reason

CONNECT_S = 10
_MAX_ANSWER_BYTES = 32_000_000
_MAX_CAUSE = 400


class ConnectionLostError(PaveError):
    """The connection cannot be used again."""


class Connection:
    """A connection to a server that speaks first, then answers each request in turn, and reports errors as text."""

    def __init__(self, address: str, api_key: str, key_variable: str) -> None:
        """Connect, and receive the server's `greeting`.

        `key_variable` is the environment variable that holds `api_key`. The error names it if the server wants a key.
        """
        self._cleanup = ExitStack()
        self._unanswered: Future[str | bytes] | None = None
        self._asked_s = 0.0
        try:
            opening = connect(
                address,
                additional_headers={"Authorization": f"Api-Key {api_key}"} if api_key else None,
                compression=None,
                proxy=None,
                open_timeout=CONNECT_S,
                ping_interval=None,  # openpi's server answers no ping while it compiles its model.
                close_timeout=0.5,
                max_size=_MAX_ANSWER_BYTES,
            )
            self._socket = self._cleanup.enter_context(opening)
            self.greeting = _binary(self._socket.recv(CONNECT_S))
        except (OSError, ValueError, WebSocketException, PaveError) as error:
            self.close()
            raise PaveError(f"cannot connect to {address}: {_refusal(error, key_variable)}") from None

    @property
    def silent_s(self) -> float:
        """How long the server has owed an answer; 0 if it owes none."""
        owed = self._unanswered is not None and not self._unanswered.done()
        return time.monotonic() - self._asked_s if owed else 0

    def ask(self, request: bytes, timeout_s: float) -> bytes:
        """Return the answer to this request. A late answer to an earlier one is waited for, and dropped."""
        deadline_s = time.monotonic() + timeout_s
        if self._unanswered is not None:
            self._await(self._unanswered, deadline_s, timeout_s)
        self._refuse_unasked()
        answer: Future[str | bytes] = Future()
        self._unanswered = answer
        self._asked_s = time.monotonic()
        # Sending has no timeout of its own, and images soon fill the buffers of a server that has stopped reading.
        threading.Thread(target=self._exchange, args=(request, answer), daemon=True).start()
        return _binary(self._await(answer, deadline_s, timeout_s))

    def close(self) -> None:
        """End the connection, even while the server is frozen."""
        if self.silent_s:
            with suppress(OSError):
                self._socket.socket.shutdown(socket.SHUT_RDWR)
        self._cleanup.close()

    def _refuse_unasked(self) -> None:
        """Raise `ConnectionLostError` if the server has sent a message that answers no request.

        Answers carry no request id, so after one extra message each answer would be matched with the wrong request.
        """
        with suppress(TimeoutError, ConnectionClosed):
            self._socket.recv(timeout=0)
            raise ConnectionLostError("the server sent a message that answers no request")

    def _exchange(self, request: bytes, answer: Future[str | bytes]) -> None:
        try:
            self._socket.send(request)
            answer.set_result(self._socket.recv())
        except (OSError, ConnectionClosed) as error:
            answer.set_exception(ConnectionLostError(f"the connection to the server was lost ({error})"))

    def _await(self, answer: Future[str | bytes], deadline_s: float, timeout_s: float) -> str | bytes:
        if not wait([answer], max(0, deadline_s - time.monotonic())).done:
            raise PaveError(f"the server gave no answer within {1e3 * timeout_s:.0f} ms")
        self._unanswered = None
        return answer.result()


def _binary(message: str | bytes) -> bytes:
    """Return a binary message, or raise `PaveError` for a text message, which reports an error.

    openpi's server sends a whole traceback, whose last line has the cause.
    """
    if isinstance(message, str):
        cause = message.strip().rpartition("\n")[2]
        raise PaveError(f"the server says: {cause[:_MAX_CAUSE]}")
    return message


def _refusal(error: Exception, key_variable: str) -> str:
    if isinstance(error, InvalidStatus) and error.response.status_code in (401, 403):
        return f"it wants an API key, or another one; put that in the environment variable {key_variable}"
    if isinstance(error, TimeoutError):
        return f"it was silent for {CONNECT_S} s"
    if isinstance(error, OSError):
        return f"{reason(error)}; is the server running?"
    return str(error)

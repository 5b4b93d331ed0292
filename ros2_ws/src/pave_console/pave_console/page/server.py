"""The console's routes: a socket for each page, and the cameras."""

from __future__ import annotations

import asyncio
import logging
import time
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from fastapi import FastAPI, Response, WebSocket, WebSocketDisconnect
from pydantic import ValidationError

from pave_console.console import Console
from pave_console.messages import PAGE_MESSAGE
from pave_console.page.display import page_state
from pave_console.page.hosting import STATIC, image_response, page_app
from pave_console.seat import Viewer

MAX_VIEWERS = 16
MAX_MESSAGES = 1000
"""The most messages that a page may send in `_WINDOW_S`.

A page sends 30 a second, and a network that has stalled then delivers them all at once.
"""
_WINDOW_S = 5
_STATE_PERIOD_S = 0.08
_ABANDONED_S = 120
"""A page that is silent for this long is disconnected. Browsers slow a hidden page's timers to one a minute."""


def console_app(console: Console) -> FastAPI:
    """Make the console's web app. Images have connections of their own, so that none can hold up a stop."""
    running: list[asyncio.Task[None]] = []

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        task = asyncio.create_task(console.run())
        running.append(task)
        task.add_done_callback(_report)
        yield
        task.cancel()
        await asyncio.wait([task])

    app = page_app(STATIC / "console.html", lifespan=lifespan)

    @app.get("/camera")
    async def camera(name: str) -> Response:
        return image_response(console.snapshot.images.get(name))

    @app.websocket("/socket")
    async def socket(page: WebSocket) -> None:
        if len(console.viewers) < MAX_VIEWERS and not running[0].done():
            viewer = Viewer()
            console.viewers[viewer] = None
            talk = asyncio.create_task(_talk(console, viewer, page))
            try:
                # Should the console's own loop fail, no page may go on as if it had not.
                await asyncio.wait([talk, *running], return_when=asyncio.FIRST_COMPLETED)
            finally:
                console.leave(viewer)
                talk.add_done_callback(_report)
                talk.cancel()
        with suppress(RuntimeError, WebSocketDisconnect):
            await page.close(1008)

    return app


async def _talk(console: Console, viewer: Viewer, page: WebSocket) -> None:
    await page.accept()
    heard_s: deque[float] = deque([time.monotonic()], maxlen=MAX_MESSAGES)
    teller = asyncio.create_task(_tell(console, viewer, page))
    listener = asyncio.create_task(_listen(console, viewer, page, heard_s))
    try:
        while not listener.done() and (left_s := heard_s[-1] + _ABANDONED_S - time.monotonic()) > 0:
            await asyncio.wait([listener], timeout=left_s)
    finally:
        for task in (teller, listener):
            task.add_done_callback(_report)
            task.cancel()


async def _listen(console: Console, viewer: Viewer, page: WebSocket, heard_s: deque[float]) -> None:
    """Pass a page's messages to the console, taking all that have arrived in one turn of the event loop.

    On a busy computer the loop turns less often than a page sends beats, so a stop would otherwise wait behind an ever
    longer queue. That rules out `asyncio.wait_for`, which before Python 3.12 takes several turns for each message.
    """
    with suppress(WebSocketDisconnect, ValidationError, KeyError):
        while len(heard_s) < MAX_MESSAGES or time.monotonic() - heard_s[0] > _WINDOW_S:
            try:
                text = await page.receive_text()
            except RuntimeError:  # `_tell` met the closed connection first.
                return
            heard_s.append(time.monotonic())
            console.hear(viewer, PAGE_MESSAGE.validate_json(text))


async def _tell(console: Console, viewer: Viewer, page: WebSocket) -> None:
    with suppress(WebSocketDisconnect, RuntimeError):
        while True:
            await page.send_json(page_state(console, viewer))
            await asyncio.sleep(_STATE_PERIOD_S)


def _report(task: asyncio.Task[None]) -> None:
    if not task.cancelled() and (error := task.exception()):
        logging.getLogger(__name__).error("the console failed", exc_info=error)

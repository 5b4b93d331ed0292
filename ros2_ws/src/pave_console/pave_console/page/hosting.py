"""A web server on a thread of its own, behind the gate."""

from __future__ import annotations

import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import uvicorn
from fastapi import FastAPI
from fastapi.responses import FileResponse, Response
from fastapi.staticfiles import StaticFiles

from pave_ops.access import MAX_MESSAGE_BYTES, Address, Gate, listen

STATIC = Path(__file__).parents[1] / "static"
"""The folder of the console's static files. Other pages share its `common.css` and `common.js`."""


def page_app(page: Path, **options: Any) -> FastAPI:  # noqa: ANN401
    """Make an app that serves a page at `/`, the files beside it under `/static`, and `STATIC` under `/shared`."""
    app = FastAPI(openapi_url=None, **options)
    app.get("/")(lambda: FileResponse(page))
    # colcon's --symlink-install makes links of them.
    for route, folder in (("/static", page.parent), ("/shared", STATIC)):
        app.mount(route, StaticFiles(directory=folder, follow_symlink=True))
    return app


def image_response(image: bytes | None) -> Response:
    """Return a response with a JPEG or PNG image as it was recorded, or with status 204 if there is no image."""
    if image is None:
        return Response(status_code=204)
    return Response(image, media_type="image/png" if image.startswith(b"\x89PNG") else "image/jpeg")


class Server:
    """A web server that starts on its own thread as soon as it is constructed."""

    def __init__(self, app: FastAPI, address: Address) -> None:
        listener, self.address = listen(address)
        config = uvicorn.Config(
            Gate(app, self.address),
            log_level="warning",
            proxy_headers=False,
            server_header=False,
            ws="websockets-sansio",
            ws_max_size=MAX_MESSAGE_BYTES,
            ws_per_message_deflate=False,
            timeout_graceful_shutdown=1,
        )
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, args=([listener],), daemon=True)
        self._thread.start()

    def wait(self, done: Callable[[], object]) -> None:
        """Block until `done` returns a true value, or the server has ended."""
        while self._thread.is_alive() and not done():
            self._thread.join(0.2)

    def close(self) -> None:
        """Shut the server down, which ends every connection."""
        self._server.should_exit = True
        self._thread.join(5)

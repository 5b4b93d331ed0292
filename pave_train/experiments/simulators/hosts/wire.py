"""Messages between PAVE and a simulator: JSON with arrays. Pickles would not pass between NumPy 1 and 2."""

from __future__ import annotations

import io
import json
from multiprocessing.connection import Connection
from typing import Any

import numpy as np


def send(connection: Connection, message: dict[str, Any]) -> None:
    """Send a message whose values are NumPy arrays or JSON values."""
    arrays: dict[str, Any] = {name: value for name, value in message.items() if isinstance(value, np.ndarray)}
    text = json.dumps({name: value for name, value in message.items() if name not in arrays})
    buffer = io.BytesIO()
    np.savez(buffer, json=np.frombuffer(text.encode(), np.uint8), **arrays)
    connection.send_bytes(buffer.getvalue())


def receive(connection: Connection) -> dict[str, Any]:
    """Wait for the next message and return it. Raise `EOFError` once the other side has closed the connection."""
    arrays = dict(np.load(io.BytesIO(connection.recv_bytes())))
    return {**json.loads(arrays.pop("json").tobytes()), **arrays}

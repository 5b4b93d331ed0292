"""Message definitions from the installed packages: on a robot, the vendor's own."""

from __future__ import annotations

import os
from pathlib import Path

from rosbags.typesys import get_types_from_msg
from rosbags.typesys.store import Typestore

from pave_core.errors import PaveError


def learn(store: Typestore, msgtype: str) -> None:
    """Register a message type in `store` from its installed `.msg` file, with the types that it uses."""
    if msgtype in store.types:
        return
    prefixes = os.environ.get("AMENT_PREFIX_PATH", "").split(os.pathsep)
    candidates = (Path(prefix, "share", f"{msgtype}.msg") for prefix in prefixes)
    paths = [path for path in candidates if path.is_file()]
    if not paths:
        raise PaveError(f"no share/{msgtype}.msg under AMENT_PREFIX_PATH, and a bag must carry its definition")
    types = get_types_from_msg(paths[0].read_text(encoding="utf-8"), msgtype)
    for _, (_, detail) in types[msgtype][1]:
        # A field is a type's name, or a sequence that wraps one.
        inner = detail[0][1] if isinstance(detail[0], tuple) else detail
        if isinstance(inner, str):
            learn(store, inner)
    store.register(types)

"""ROS message types where no ROS is installed, made from the same `.msg` files that colcon builds."""

from __future__ import annotations

from functools import cache
from pathlib import Path

from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

DEFINITIONS = Path(__file__).parents[1] / "definitions"


@cache
def typestore(*more_definitions: Path) -> Typestore:
    """Return a store of the standard types, `pave_msgs`, and the `PACKAGE/NAME.msg` files in each given folder."""
    store = get_typestore(Stores.ROS2_HUMBLE)
    for folder in (DEFINITIONS, *more_definitions):
        for package in sorted(folder.iterdir()):
            for path in sorted(package.glob("*.msg")):
                store.register(get_types_from_msg(path.read_text(encoding="utf-8"), f"{package.name}/msg/{path.stem}"))
    return store

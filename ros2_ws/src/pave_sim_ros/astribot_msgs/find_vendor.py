"""Print where an `astribot_msgs` other than this stand-in is visible, or nothing. The stand-in yields to it."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from pathlib import Path

PACKAGE = "astribot_msgs"


def _visible_packages() -> Iterator[Path]:
    for variable in ("AMENT_PREFIX_PATH", "CMAKE_PREFIX_PATH"):
        for prefix in filter(None, os.environ.get(variable, "").split(os.pathsep)):
            yield from Path(prefix).glob(f"share/{PACKAGE}")
    # An SDK may put its messages on Python's path alone.
    for folder in sys.path:
        yield from (module.parent for module in Path(folder).glob(f"{PACKAGE}/__init__.py"))


def _is_stand_in(package: Path) -> bool:
    return any((prefix / "share" / PACKAGE / "STAND_IN").exists() for prefix in package.parents)


if __name__ == "__main__":
    print(next((package for package in _visible_packages() if not _is_stand_in(package)), ""))

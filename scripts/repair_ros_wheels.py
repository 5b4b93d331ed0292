"""Point the ROS wheels' CMake files at this environment's Python and numpy headers.

They name folders of the machine that built them, and no message package builds until those exist.
"""

from __future__ import annotations

import re
import sys
import sysconfig
from pathlib import Path

import numpy as np

FOREIGN_FOLDER = re.compile(r'(?<=[";])/opt/python/cp3[^";]+')


def _local_folder(foreign: re.Match[str]) -> str:
    return np.get_include() if "numpy" in foreign[0] else sysconfig.get_path("include")


def main() -> None:
    """Rewrite the files that need it and no others, since CMake rebuilds after any write."""
    for path in Path(sys.prefix).glob("share/*/cmake/*generator_pyExport.cmake"):
        repaired, count = FOREIGN_FOLDER.subn(_local_folder, path.read_text(encoding="utf-8"))
        if count:
            path.write_text(repaired, encoding="utf-8")


if __name__ == "__main__":
    main()

"""MuJoCo, imported after its OpenGL back end is chosen: it reads the choice once, at import."""

import os

from pave_core.errors import PaveError

os.environ.setdefault("MUJOCO_GL", "egl")
# Mesa's helper threads cost more than they save on images this small.
os.environ.setdefault("LP_NUM_THREADS", "0")

GL_HINT = "the twin needs OpenGL; on Debian or Ubuntu run: sudo apt-get install libegl1 libegl-mesa0 libgl1-mesa-dri"

try:
    import mujoco
except ModuleNotFoundError:
    raise
except (ImportError, AttributeError, OSError) as error:
    raise PaveError(f"{GL_HINT} ({error})") from error

__all__ = ["GL_HINT", "mujoco"]

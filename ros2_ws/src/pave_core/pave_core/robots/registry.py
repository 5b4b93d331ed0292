"""The kinematics that a profile names."""

from __future__ import annotations

import threading

from pave_core.errors import PaveError
from pave_core.profile import Profile, joint_names
from pave_core.robots import s1
from pave_core.robots.kinematics import Kinematics
from pave_core.robots.s1.model import S1Kinematics

_S1 = S1Kinematics()
_OF_THREAD = threading.local()
"""Each thread's cache of kinematics. A model from a URDF keeps its last pose, so threads must not share one."""


def kinematics_of(profile: Profile) -> Kinematics:
    """Return a profile's kinematics, or raise `PaveError`. Equal profiles share them, so asking again is cheap."""
    if profile.kinematics is None:
        raise PaveError(f"profile {profile.name}: has no kinematics, so only its joint_range can bound it")
    layout = joint_names(profile.state), joint_names(profile.posture)
    if profile.urdf is None:
        if layout != (s1.STATE_JOINTS, s1.POSTURE_JOINTS):
            raise PaveError(f"profile {profile.name}: kinematics: s1 needs the state and posture of the profile s1")
        return _S1
    built: dict[object, Kinematics] = vars(_OF_THREAD).setdefault("built", {})
    key = profile.urdf.model_dump_json(), layout, tuple(profile.grippers.items())
    if key not in built:
        built[key] = _from_urdf(profile)
    return built[key]


def _from_urdf(profile: Profile) -> Kinematics:
    try:
        from pave_core.robots.urdf.model import UrdfKinematics
    except ModuleNotFoundError as error:
        raise PaveError(f"profile {profile.name}: a URDF needs {error.name}; pip install 'pave[urdf]'") from None
    assert profile.urdf is not None
    if not profile.urdf.skeleton:
        cause = f"{profile.urdf.file}: no such file" if profile.urdf.file else "it names no URDF"
        raise PaveError(
            f"profile {profile.name}: {cause}. In a profile of your own, set urdf.file to your robot's URDF"
        )
    return UrdfKinematics(profile.urdf, joint_names(profile.state), joint_names(profile.posture), profile.grippers)

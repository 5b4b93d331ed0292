"""The checks that need neither ROS nor torch: GPU, TensorRT, bundle, commissioning, calibration and disk."""

from __future__ import annotations

import os
import resource
import shutil
from collections.abc import Iterator
from pathlib import Path

from pave_control.recorder.sorter import DiskLimits
from pave_control.safety import commissioning
from pave_control.safety.command_layout import limits_of
from pave_core.episode import Platform
from pave_core.errors import PaveError
from pave_core.io.files import read_json
from pave_core.policies.finding import find_policy
from pave_core.profile import BUILT_IN, Profile, load_profile
from pave_core.runtimes import has_nvidia_gpu
from pave_core.sensing.camera_calibration import read_cameras
from pave_core.system import transport
from pave_ops.calibration.delays import Delays
from pave_ops.calibration.teaching import unreachable_starts
from pave_ops.doctor import gpu
from pave_ops.doctor.findings import Finding, Patient, Verdict, judged, tried

_DAY_GB, _WORKSPACE_GB = 200, 300
"""The disk space that real use takes.

A robot records eight hours of the S1's topics. A workstation holds a dataset, the default feature cache and a few
rounds at full size.
"""


def checks(patient: Patient) -> Iterator[Finding]:
    """Yield the findings for this computer. Having no GPU is only a warning, since the twin and `tiny` still work."""
    if has_nvidia_gpu():
        yield from gpu.checks(without_tensorrt=Verdict.FAILED if patient.on_robot else Verdict.WARNING)
    else:
        remedy = (
            "the full-size policy needs one, here or through policy:=remote" if patient.on_robot else "train on a GPU"
        )
        yield Finding("GPU", Verdict.WARNING, "there is none, so policies run on the CPU", remedy)
    if patient.bundle or patient.on_robot:
        remedy = "`pave promote` a bundle that was trained with this profile; demonstrations need none"
        yield tried("bundle", lambda: _bundle(patient), remedy, Verdict.FAILED if patient.bundle else Verdict.WARNING)
    if patient.on_robot:
        yield from _robot(patient)
    yield _disk(patient)


def _bundle(patient: Patient) -> str:
    path = patient.bundle
    if path is None:
        raise PaveError("none is named or promoted")
    profile = patient.profile
    source = find_policy(path)
    source.check_files()
    card = source.describe(profile)
    source.check_instructions(profile, [card.probe_instruction])
    if patient.on_robot:
        card.check_platform(patient.platform, path)
    if patient.task in profile.tasks and (
        fault := card.interface.posture_mismatch(patient.task, profile.task(patient.task))
    ):
        raise PaveError(f"{path}: {fault}")
    return f"{card.policy_id} is whole, and fits the profile"


def _robot(patient: Patient) -> Iterator[Finding]:
    profile = patient.profile
    state = patient.state
    real = patient.platform == Platform.HARDWARE
    lacking = "; ".join(f"it has no {key}" for key in ("limits", "driver", "tasks") if not getattr(profile, key))
    try:
        fault = lacking or "; ".join(unreachable_starts(profile))
    except PaveError as error:  # Its URDF cannot be used.
        fault = str(error)
    yield judged(
        "profile", fault, "see docs/reference/robot-profile.md, or teach it with `pave calibrate`", profile.name
    )
    slow = "it is not allowed" if os.geteuid() != 0 and not resource.getrlimit(resource.RLIMIT_RTPRIO)[0] else ""
    remedy = "give this user `rtprio 20` in /etc/security/limits.conf, and log in again"
    yield judged("real-time priority", slow, remedy, "allowed", Verdict.WARNING)
    yield _socket_buffers()
    if real:
        yield _workspace(profile)
        fault = commissioning.objection(state.commissioning, profile)
        remedy = "follow docs/tutorials/s1-first-week.md or docs/tutorials/my-arm.md; no rollout starts until then"
        yield judged("commissioning", fault, remedy, "passed")
    yield tried("delays", lambda: _delays(patient), "run `pave calibrate delays`", Verdict.WARNING)
    try:
        missing = ", ".join(sorted(profile.cameras.keys() - read_cameras(state.cameras, profile.cameras).keys()))
    except PaveError as error:
        yield Finding("camera calibration", Verdict.FAILED, str(error), "mend or delete it; the recorder reads it")
    else:
        fault = f"there is none of {missing}" if missing else ""
        remedy = "no policy needs it; `pave calibrate cameras`"
        yield judged("camera calibration", fault, remedy, "every camera has one", Verdict.WARNING)


def _socket_buffers() -> Finding:
    granted_bytes = min(transport.largest_buffer_bytes(direction) for direction in ("rmem", "wmem"))
    detail = f"Linux grants {granted_bytes // 1024} kB"
    fault = f"{detail}, so a short delay loses messages" if granted_bytes < transport.BUFFER_BYTES else ""
    remedy = f"sudo sysctl -w net.core.rmem_max={transport.BUFFER_BYTES} net.core.wmem_max={transport.BUFFER_BYTES}"
    return judged("socket buffers", fault, remedy, detail, Verdict.WARNING)


def _workspace(profile: Profile) -> Finding:
    if profile.urdf is not None:
        return _workspace_of_arm(profile)
    twins = limits_of(load_profile("s1"))
    own = profile.limits
    same = [key for key in ("workspace_min_m", "table") if own and getattr(own, key) == getattr(twins, key)]
    steps = [key.partition("_")[0] for key in same]
    if steps:
        remedy = " and ".join(f"`pave calibrate {step}`" for step in steps)
        return Finding("workspace", Verdict.FAILED, f"it still has the twin's {' and '.join(steps)}", f"run {remedy}")
    table = own and own.table
    usual = twins.table
    same_edges = table and usual and (table.x_m, table.y_m) == (usual.x_m, usual.y_m)
    fault = "the table's edges are the twin's" if same_edges else ""
    remedy = "measure them, and set x_m and y_m under limits.table"
    return judged("workspace", fault, remedy, "your own", Verdict.WARNING)


def _workspace_of_arm(profile: Profile) -> Finding:
    """Check that the workspace and the table of a URDF arm have been measured.

    A built-in profile's limits are a guess at a usual bench. They may be right, so they are only a warning.
    """
    own = profile.limits
    shipped = load_profile(profile.name).limits if (BUILT_IN / f"{profile.name}.yaml").is_file() else None
    same = [
        key for key in ("workspace_min_m", "table") if own and shipped and getattr(own, key) == getattr(shipped, key)
    ]
    steps = [key.partition("_")[0] for key in same]
    fault = f"it still has the built-in {' and '.join(steps)}" if steps else ""
    if own is not None and own.table is None:
        fault = "it has no table, so only the workspace keeps the arm off one"
    remedy = "measure them, or run `pave calibrate table` and `pave calibrate workspace`"
    return judged("workspace", fault, remedy, "your own", Verdict.WARNING)


def _delays(patient: Patient) -> str:
    if not patient.state.delays.exists():
        raise PaveError("they have not been measured")
    delays = read_json(Delays, patient.state.delays)
    tick_ms = 1e3 / patient.profile.rate_hz
    unstamped = [name for name, own in delays.cameras.items() if abs(own.before_stamp_ms) > 3 * tick_ms]
    if unstamped:
        raise PaveError(
            f"the stamps of {unstamped[0]} are over three ticks from its exposures, so its age is misjudged"
        )
    cameras_ms = [own.before_stamp_ms + own.after_stamp_ms for own in delays.cameras.values()]
    arm_ms = max(delays.arms_ms.values(), default=0)
    return f"at most {arm_ms:.0f} ms for an arm, and {max(cameras_ms, default=0):.0f} for a camera"


def _disk(patient: Patient) -> Finding:
    folder = patient.folder.absolute()
    nearest: Path = next(path for path in (folder, *folder.parents) if path.exists())
    free_gb = shutil.disk_usage(nearest).free / 1e9
    wanted_gb = _DAY_GB if patient.on_robot else _WORKSPACE_GB
    detail = f"{folder} has {free_gb:,.0f} GB free"
    remedy = "free some space, or name a folder on another disk"
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        return Finding("disk", Verdict.FAILED, f"{folder} cannot be written", "name another folder with --folder")
    if free_gb * 1e3 < DiskLimits().least_free_mb:
        return Finding("disk", Verdict.FAILED, detail, remedy)
    short = f"{detail}, and real use takes about {wanted_gb}" if free_gb < wanted_gb else ""
    return judged("disk", short, remedy, detail, Verdict.WARNING)

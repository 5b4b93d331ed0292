"""Whether this user may open the GPU and the gamepads, and whether the robot reads the same gamepad."""

from __future__ import annotations

import grp
import os
from collections.abc import Iterable
from pathlib import Path

from pave_ops.doctor.findings import Finding, Verdict

DEVICES = Path("/dev")
_OF_GPU = ("nvidiactl", "nvidia[0-9]*", "nvmap", "nvhost-ctrl-gpu", "nvgpu/*/ctrl", "dri/renderD*")
"""Patterns of the GPU's device files, for a desktop's driver and for a Jetson's."""


def gpu_remedy(devices: Path = DEVICES) -> str:
    """Return advice for a GPU that CUDA cannot use."""
    files = [path for pattern in _OF_GPU for path in devices.glob(pattern)]
    return _access_remedy(files) or "install NVIDIA's driver, and see that `nvidia-smi` runs"


def gamepads(robot_reads_one: bool, devices: Path = DEVICES) -> Finding:
    """Check this computer's gamepads. `robot_reads_one` says that the S1's own `joy_node` is running."""
    pads = sorted(devices.glob("input/by-path/*-event-joystick"))
    if not pads:
        return Finding("gamepad", Verdict.WARNING, "none is plugged in by USB", "plug one in before teleop:=gamepad")
    remedy = _access_remedy(pads)
    if remedy:
        return Finding("gamepad", Verdict.WARNING, "this user may not read it", remedy)
    if robot_reads_one:
        detail = "the S1's own joy_node opens /dev/input/js0; if it runs on this computer, that gamepad moves the robot"
        remedy = "leave that one to the robot, plug in a second, and name it with the launch argument joy_device"
        return Finding("gamepad", Verdict.WARNING, detail, remedy)
    return Finding("gamepad", Verdict.OK, f"{len(pads)} can be read")


def _access_remedy(files: Iterable[Path]) -> str:
    """Say which group to join for the first file that this user may not open. Return "" if there is no such file."""
    for path in files:
        if path.exists() and not os.access(path, os.R_OK | os.W_OK):
            number = path.stat().st_gid
            names = [group.gr_name for group in grp.getgrall() if group.gr_gid == number]
            group = names[0] if names else number
            return f"{path} needs the group {group}: join it and log in again, or give a container --group-add {number}"
    return ""

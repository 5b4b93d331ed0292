"""What `pave doctor` says of the device files."""

import grp
import os

from pave_ops.doctor import devices


def plug(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()
    return path


def test_a_gamepad_that_is_missing_or_shared_with_the_robot_gets_a_warning(tmp_path):
    assert "none is plugged in" in devices.gamepads(False, tmp_path).detail
    plug(tmp_path / "input/by-path/usb-0:1:1.0-event-joystick")
    assert devices.gamepads(False, tmp_path).verdict == "ok"
    assert "joy_device" in devices.gamepads(True, tmp_path).remedy


def test_a_device_that_this_user_may_not_open_names_its_group(tmp_path, monkeypatch):
    plug(tmp_path / "input/by-path/usb-0:1:1.0-event-joystick")
    group = grp.getgrgid(plug(tmp_path / "nvmap").stat().st_gid)
    assert "nvidia-smi" in devices.gpu_remedy(tmp_path)
    monkeypatch.setattr(os, "access", lambda *_: False)  # Root, as CI may be, can open any file.
    assert f"nvmap needs the group {group.gr_name}" in devices.gpu_remedy(tmp_path)
    assert f"--group-add {group.gr_gid}" in devices.gamepads(False, tmp_path).remedy

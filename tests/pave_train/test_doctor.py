import json

import torch

from pave_train import doctor


def test_a_workstation_is_told_what_it_lacks_and_how_to_get_it(pave, tmp_path, monkeypatch):
    monkeypatch.setenv("PAVE_WEIGHTS", str(tmp_path))
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
    (tmp_path / "gemma-2-2b").mkdir()
    done = pave("doctor", "--bundle", tmp_path, "--folder", tmp_path / "gemma-2-2b/new", "--json")
    found = {each.pop("check"): each for each in json.loads(done.stdout)["checks"]}
    assert [name for name, each in found.items() if each["verdict"] == "failed"] == ["bundle"]
    assert (done.returncode, "not ready: bundle" in done.stderr, found["twin"]["verdict"]) == (1, True, "ok")
    assert [name in found["weights"]["detail"] for name in ("vjepa2_1", "Qwen", "gemma")] == [True, True, False]
    assert all(bool(each["remedy"]) == (each["verdict"] != "ok") for each in found.values())


def test_a_gpu_that_torch_finds_but_has_no_kernels_for_fails(monkeypatch):
    def too_old(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", too_old)
    finding = next(doctor.checks(patient=None))
    assert finding.verdict == "failed"
    assert "no kernel image" in finding.detail


def test_a_robot_without_ros_a_taught_workspace_or_commissioning_is_not_ready(pave, tmp_path):
    (cameras := tmp_path / "calibration/cameras").mkdir(parents=True)
    (cameras / "head.yaml").write_text("image_width: wide")
    done = pave("doctor", "robot", "--state", tmp_path)
    failed = [line.split()[1] for line in done.stdout.splitlines() if line.startswith("FAILED")]
    assert (failed, "head.yaml" in done.stdout) == (["environment", "workspace", "commissioning", "camera"], True)

    for limits, expected in (
        ("{workspace_min_m: [0.3, -0.4, 0.8]}", "failed: it still has the twin's table"),
        ("{workspace_min_m: [0.3, -0.4, 0.8], table: {height_m: 0.7}}", "warning: the table's edges are the twin's"),
        ("{workspace_min_m: [0.3, -0.4, 0.8], table: {x_m: [0.3, 1]}}", "ok: your own"),
    ):
        (tmp_path / "calibration/robot.yaml").write_text(f"extends: s1\nlimits: {limits}")
        checks = json.loads(pave("doctor", "robot", "--state", tmp_path, "--json").stdout)["checks"]
        assert [f"{c['verdict']}: {c['detail']}" for c in checks if c["check"] == "workspace"] == [expected]

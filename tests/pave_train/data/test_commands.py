"""`pave convert`, `pave dataset info` and `pave bag info`, run as a user runs them."""

import json
import subprocess
import sys

import pytest

from pave_core.episode import EventKind, Kind, Outcome, Source
from pave_train.data.convert.conversion import convert


def test_one_bad_bag_is_named_and_costs_no_other(pave, take, tmp_path, profile_file):
    take(kind=Kind.DEMONSTRATION).run(40).end()
    rescued = take().run(20).event(EventKind.TAKEOVER).run(5, source=Source.CORRECTION)
    rescued.sense(head=b"text")
    rescued.step()
    rescued.end()
    take(id="broken").run(2).end(Outcome.INVALID, reason="camera fell")
    (tmp_path / "bags/zeros.db3").write_bytes(bytes(8192))

    result = pave("convert", tmp_path / "bags", "--robot", profile_file, "--out", tmp_path / "set", "--json")
    assert result.returncode == 1
    assert "zeros.db3 is not a sound rosbag2 database" in result.stderr
    assert len(json.loads(result.stdout)["added"]) == 3

    info = json.loads(pave("dataset", "info", tmp_path / "set", "--json").stdout)
    fixed = ("episodes", "frames", "invalid_frames", "actor_chunks", "local_pairs", "relative_pairs")
    assert [info[key] for key in fixed] == [3, 68, 1, 21 + 1, 9, 4 * 21 + 3]
    groups = [(group["source"], group["episodes"], group["frames"], group["actor_chunks"]) for group in info["groups"]]
    assert groups == [("correction", 1, 5, 0), ("demonstration", 1, 40, 21), ("policy", 2, 23, 1)]
    assert sum(info["no_chunk_reasons"].values()) == 68 - 22
    assert info["no_chunk_reasons"]["the episode is excluded"] == 2
    assert info["short_corrections"] == 1
    assert info["invalid_reasons"] == {"/head/image: the image is not a whole JPEG or PNG": 1}
    assert info["excluded"] == {"broken": "camera fell"}


def test_another_preset_counts_by_its_own_horizon(pave, take, tmp_path):
    from pave_train.presets import load_preset

    convert([take().run(40).end()], None, tmp_path / "set")
    words = pave("dataset", "info", tmp_path / "set", "--preset", "tiny").stdout.split()
    assert words[words.index("All") + 5] == str(41 - load_preset("tiny").masks.horizon)


def test_bag_info_counts_messages_and_sees_a_missing_end(pave, take):
    bag = take().run(3)
    bag.writer.close()
    info = json.loads(pave("bag", "info", bag.folder, "--json").stdout)
    assert (info["messages"], info["topics"]["/pave/step"], info["complete"]) == (13, 3, False)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("convert {}/none --out {}/set", "none: no such file or folder"),
        ("convert {}/text.mcap --out {}/set", "text.mcap is not an MCAP file"),
        ("convert {}/text.mcap --robot {}/text.mcap --out {}/set", "text.mcap: expected lines of the form"),
        ("convert {} --out {}/set --task tidy", "also needs --source and --outcome"),
        ("convert {} --out {}/set --task a --source human --outcome success", "'demonstration' or 'policy'"),
        ("dataset info {} --json", "not a dataset"),
        ("bag info {}/text.mcap --json", "text.mcap is not an MCAP file"),
    ],
)
def test_bad_input_gives_a_message_and_leaves_nothing(pave, tmp_path, arguments, message):
    (tmp_path / "text.mcap").write_text("some text")
    result = pave(*(word.format(tmp_path) for word in arguments.split()))
    assert (result.returncode, result.stdout) == (1, "")
    assert message in result.stderr
    assert not (tmp_path / "set").exists()


def test_the_benchmark_converts_every_frame_of_its_bags(pave, tmp_path):
    options = "--bags", 2, "--seconds", 1, "--repeats", 1, "--folder", tmp_path
    result = json.loads(pave("bench", "convert", *options, "--json").stdout)
    assert result["frames"] == 2 * 30
    assert result["ratio"] == pytest.approx(result["baseline_s"] / result["convert_s"], rel=0.1)
    assert result["memory_growth"] <= 1.5
    assert not any(tmp_path.iterdir())


def test_the_package_imports_lightly_and_conversion_needs_no_torch():
    script = """
import sys, pave_train
assert not {"pyarrow", "cv2"} & sys.modules.keys()
import pave_train.data.bags.summary, pave_train.data.convert.conversion, pave_train.data.curate.inventory
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)

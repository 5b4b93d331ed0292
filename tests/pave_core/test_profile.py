from types import SimpleNamespace

import numpy as np
import pytest

from pave_core.errors import PaveError
from pave_core.profile import Profile, load_profile
from pave_core.sensing.signals import signal_values

PLAIN = """name: arm
rate_hz: 25
cameras:
  head: {topic: /head}
state:
  - {topic: /joints, names: [a, b]}
action:
  - {topic: /commands, names: [a, b]}
"""
WIDE = "a: &a {" + ", ".join(f"k{i}: 1" for i in range(1000)) + "}\n"


def saved(tmp_path, text, encoding="utf-8"):
    path = tmp_path / "robot.yaml"
    path.write_bytes(text.encode(encoding))
    return path


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_profile_saved_on_windows_reads_like_a_clean_one(tmp_path, encoding):
    clean = load_profile(saved(tmp_path, PLAIN))
    assert load_profile(saved(tmp_path, PLAIN.replace("\n", "\r\n"), encoding)) == clean


def test_letter_case_counts_only_in_names_that_the_user_chose(tmp_path):
    typed = PLAIN.replace("rate_hz", "Rate-Hz").replace("topic", "TOPIC").replace("head:", "Head:") + "Space: Joint"
    assert load_profile(saved(tmp_path, typed)) == load_profile(saved(tmp_path, PLAIN.replace("head:", "Head:")))
    assert load_profile(saved(tmp_path, "Extends: S1\nLimits: {Clearance_m: 2e-2}")).limits.clearance_m == 0.02


def test_names_stay_text_and_numbers_stay_decimal(tmp_path):
    profile = load_profile(saved(tmp_path, PLAIN.replace("[a, b]", "[no, 01]").replace("25", "030")))
    assert (profile.state_names, profile.rate_hz) == (("no", "01"), 30)


def test_a_profile_changes_only_what_it_names_of_the_one_it_extends(tmp_path):
    mine = load_profile(saved(tmp_path, "extends: s1\nlimits: {tool_speed_m_s: 0.1}"))
    s1 = load_profile("s1")
    assert mine.limits == s1.limits.model_copy(update={"tool_speed_m_s": 0.1})
    assert mine.cameras == s1.cameras
    assert (mine.state_size, mine.action_size) == (14, 14)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (PLAIN + "rate: 3", "line 9: rate: unknown key; did you mean rate_hz"),
        (PLAIN + "rate_hz: 30", "line 9: the key rate_hz is repeated"),
        (PLAIN + "Rate_Hz: 30", "line 9: Rate_Hz: the key rate_hz is repeated"),
        (PLAIN.replace("/head}", "/head, max_age: 3}"), "line 4: cameras.head.max_age: .*did you mean max_age_ms"),
        (PLAIN.replace("25", ".nan"), "line 2: rate_hz"),
        (PLAIN.replace("25", "29,97"), "line 2: rate_hz: .*number"),
        (PLAIN.replace("25", "yes"), "line 2: rate_hz: .*number"),
        (PLAIN + "space: tools", "line 9: space: .*'joint' or 'tool'"),
        (
            PLAIN + "posture: [{topic: /joints, names: [c], time: arrival}]",
            "/joints: give each of its entries the same",
        ),
        (PLAIN.replace("[a, b]", "[a, a]"), "a named more than once"),
        (PLAIN + "space: tool", "needs kinematics"),
        (PLAIN + "format_version: 2", "upgrade PAVE"),
        (PLAIN + "extends: s2", "no built-in robot profile"),
        (PLAIN.replace("  head", "\thead"), "line 4: .*tab"),
        ("", "key: value"),
        ("a: &a [*a]", "limit|recursive"),
        ("a0: &a0 [x]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(40)), "limit"),
        ("a: " + "[" * 5000, "nested too deeply"),
        (WIDE + "".join(f"b{i}: {{<<: *a}}\n" for i in range(500)), "limit of 100000"),
        (WIDE + "b: {<<: [" + "*a," * 500 + "]}", "limit of 100000"),
        ("a0: &a0 [x]\n" + "".join(f"a{i + 1}: &a{i + 1} !!pairs [l: *a{i}, r: *a{i}]\n" for i in range(40)), "limit"),
        ("name: !!bool perhaps", "line 1: the value does not fit its tag !!bool"),
        ("name: !!timestamp noon", "line 1: .*!!timestamp"),
        ("name: !!int ''", "line 1: .*!!int"),
        ("name: !!int " + "1:" * 1000 + "1", "line 1: .*!!int"),
        ("name: !!map text", "line 1: .*!!map"),
        (PLAIN.replace("/joints,", "/joints, scale: [1, 2, 3],"), "line 5: .*scale has 3 numbers for 2 names"),
        (PLAIN.replace("/joints,", "/joints, scale: 0,"), "line 5: .*scale of 0"),
        (PLAIN.replace("/joints,", "/joints, on_change: true,"), "/joints: on_change is only for the action"),
        (PLAIN.replace("/commands,", "/commands, initial: 0,"), "line 7: .*initial needs on_change"),
        (PLAIN.replace("/joints,", "/joints, scale: 2,") + "driver: {kind: joint_state}", "sends commands unscaled"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_bad_profile_names_the_file_and_the_cause(tmp_path, text, cause):
    with pytest.raises(PaveError, match=rf"robot\.yaml: .*{cause}"):
        load_profile(saved(tmp_path, text))


def test_a_merged_entry_may_be_overridden_and_merged_again(tmp_path):
    entries = "posture: [&p {<<: *j, names: [c]}]\nchassis: {<<: *p, names: [d]}"
    profile = load_profile(saved(tmp_path, PLAIN.replace("- {topic: /joints", "- &j {topic: /joints") + entries))
    assert profile.chassis.topic == "/joints"
    assert profile.posture[0].names == ("c",)


def test_units_are_scaled_in_the_profiles_order(tmp_path):
    profile = load_profile(saved(tmp_path, PLAIN.replace("/joints,", "/joints, scale: [0.5, -1], offset: 10,")))
    message = SimpleNamespace(name=["b", "a"], position=np.array([3.0, 4.0]))
    assert signal_values(profile.state[0], message).tolist() == [12, 7]
    assert Profile.model_validate_json(profile.model_dump_json()) == profile


def test_keys_that_a_profile_does_not_use_are_not_written_and_so_change_no_hash(tmp_path):
    written = load_profile(saved(tmp_path, PLAIN)).model_dump(mode="json")
    assert list(written["state"][0]) == ["topic", "max_age_ms", "time", "stamp_offset_ms", "field", "names", "prefix"]
    assert not {"episodes", "takeovers"} & written.keys()

import pytest

from pave_core.errors import PaveError
from pave_core.profile import load_profile

PLAIN = """name: arm
rate_hz: 25
cameras:
  head: {topic: /head}
state:
  - {topic: /joints, names: [a, b]}
action:
  - {topic: /commands, names: [a, b]}
"""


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
    ],
    ids=lambda value: value[-20:],
)
def test_a_bad_profile_names_the_file_and_the_cause(tmp_path, text, cause):
    with pytest.raises(PaveError, match=rf"robot\.yaml: .*{cause}"):
        load_profile(saved(tmp_path, text))

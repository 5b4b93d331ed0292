"""URDFs as people have them: whole, saved in other ways, or with something missing."""

import shutil

import numpy as np
import pytest
import trimesh

from pave_control.safety.commissioning import check_names, wiring_key
from pave_control.safety.envelope import Envelope
from pave_core.episode import Platform
from pave_core.errors import PaveError
from pave_core.io.files import key_of
from pave_core.observation import Observer, in_space
from pave_core.profile import Profile, load_profile

NO_POSTURE = np.empty(0)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("palm.stl", "hand.stl", r"the link twist_link: its mesh package://parts/hand.stl is missing"),
        ("package://parts", "package://others", r"give its folder as urdf.packages.others"),
        (' scale="0.001 0.001 0.001"', "", r"60 m across; if it is in mm"),
        ('<joint name="elbow"', '<joint name="elbow_joint"', r"no movable joint 'elbow'.*did you mean elbow_joint"),
        ('name="roll" type="revolute"', 'name="roll" type="fixed"', r"no movable joint 'roll'"),
        ('name="roll" type="revolute"', 'name="roll" type="floating"', r"roll has the type 'floating'"),
        ('<mimic joint="grip" multiplier="-1"/>', "", r"follower moves, but the profile does not say where"),
        ('<mimic joint="grip"', '<mimic joint="follower"', r"follower mimics itself"),
        ('<mimic joint="grip"', '<mimic joint="grips"', r"mimics 'grips'.*did you mean grip"),
        ('<joint name="grip"', '<joint name="jaw"', r"jaw moves, but"),
        ('<parent link="lift_link"/>', '<parent link="lft_link"/>', r"no link 'lft_link', which the joint elbow"),
        ('<parent link="base"/>', '<parent link="roll_link"/>', r"form a loop"),
        (
            "</robot>",
            '<link name="stray"/></robot>',
            r"a joint is missing, for nothing joins the links world and stray",
        ),
        ('xyz="0 0 0.4"', 'xyz="0 0 0,4"', r"the joint elbow: xyz='0 0 0,4' is not 3 numbers"),
        ('size="0.1 0.1 0.08"', 'size="0.1 0.1 0"', r"the link base has a collision box that is flat"),
        ("collision>", "unused>", r"has no <collision>"),
        ("</robot>", "", r"its XML cannot be read"),
        ("</robot>", '<x:include xmlns:x="http://www.ros.org/wiki/xacro"/></robot>', r"this is a xacro file"),
    ],
)
def test_a_faulty_urdf_is_named_with_the_cause(bench, old, new, cause):
    bench.change_urdf(old, new)
    with pytest.raises(PaveError, match=rf"robot\.urdf: .*{cause}"):
        Envelope(bench.load())


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"frame": "wrld"}, "no link 'wrld', which urdf.frame names; did you mean world"),
        ({"frame": "lift_link"}, "lift_link moves"),
        ({"home": [0]}, "has 1 values for 7 state joints"),
        ({"file": "absent.urdf"}, "absent.urdf: no such file"),
        ({"file": ""}, "it names no URDF"),
        ({"arms": {"arm": {"tool": "bend_link", "gripper": "grip"}}}, "twist moves no tool"),
        ({"arms": {"arm": {"tool": "grip_finger", "gripper": "grip"}}}, "a gripper moves the tool"),
        ({"arms": {"arm": {"tool": "twist_link"}}}, "exactly one arm must have the gripper grip"),
        ({"may_touch": [["base", "elbow"]]}, "'elbow', for urdf.may_touch; did you mean elbow_link"),
    ],
)
def test_a_profile_that_does_not_fit_its_urdf_is_refused(bench, changes, cause):
    bench.settings["urdf"] |= changes
    with pytest.raises(PaveError, match=cause):
        Envelope(bench.load())


def test_a_mesh_that_cannot_be_read_is_named(bench):
    (bench.folder / "parts/palm.stl").write_text("version of a pointer file\nsize 684\n")
    with pytest.raises(PaveError, match=r"palm\.stl is damaged or empty"):
        Envelope(bench.load())


def test_a_joint_without_ends_needs_a_range_from_the_profile(bench):
    bench.change_urdf('name="twist" type="revolute"', 'name="twist" type="continuous"')
    with pytest.raises(PaveError, match="gives twist no range"):
        Envelope(bench.load())
    bench.settings["limits"]["joint_range"] = {"twist": [-4, 4], "pan": [-1, 9]}
    assert Envelope(bench.load()).high[[1, 6]].tolist() == [3, 4]


def test_a_gripper_that_the_urdf_lacks_needs_a_box(bench):
    bench.change_urdf('name="grip" type="revolute"', 'name="grip" type="fixed"')
    bench.change_urdf('name="follower" type="revolute"', 'name="follower" type="fixed"')
    with pytest.raises(PaveError, match="no movable joint 'grip', so the guard would not know the gripper's shape"):
        Envelope(bench.load())
    box = {"name": "hand", "link": "twist_link", "min_m": [-0.1, -0.1, 0], "max_m": [0.1, 0.1, 0.2]}
    bench.settings["urdf"]["boxes"] = [box]
    assert "hand is too near the table" in Envelope(bench.load()).names


@pytest.mark.parametrize("way", ["byte order mark", "utf-16", "blank lines", "ascii stl", "obj", "workspace"])
def test_files_that_were_saved_in_another_way_give_the_same_robot(make_bench, monkeypatch, tmp_path, way):
    clean = make_bench("clean")
    bench = make_bench()
    palm = trimesh.load(bench.folder / "parts/palm.stl")
    if way == "blank lines":
        bench.urdf = "\n\n" + bench.urdf.replace("\n", "\r\n").replace('xyz="0 0 0.4"', 'xyz=" 0  0\t4e-1"')
    elif way == "ascii stl":
        palm.export(bench.folder / "parts/palm.stl", file_type="stl_ascii")
    elif way == "obj":
        palm.export(bench.folder / "parts/palm.OBJ", file_type="obj")
        bench.change_urdf("package://parts/palm.stl", "parts\\palm.OBJ")
    elif way == "workspace":
        shutil.move(bench.folder / "parts", tmp_path / "install/share/parts")
        monkeypatch.setenv("AMENT_PREFIX_PATH", str(tmp_path / "install"))
    profile = bench.load({"byte order mark": "utf-8-sig", "utf-16": "utf-16"}.get(way, "utf-8"))
    assert key_of(profile.portable()) == key_of(clean.load().portable())
    excess = Envelope(profile).excess(bench.home, NO_POSTURE)
    np.testing.assert_allclose(excess, Envelope(clean.load()).excess(bench.home, NO_POSTURE), atol=1e-6)


def test_a_stored_profile_gives_tool_poses_without_any_file(bench):
    profile = bench.load()
    stored = Profile.model_validate_json(profile.model_dump_json())
    shutil.rmtree(bench.folder)
    assert in_space(stored, bench.home, NO_POSTURE)[0] == pytest.approx(0.4 * np.sin(0.3) + 0.4 * np.sin(1.8))
    with pytest.raises(PaveError, match=r"robot\.urdf: No such file"):
        Envelope(stored)


@pytest.mark.parametrize("name", ["ur5e", "so101"])
def test_a_built_in_arm_is_observed_without_its_urdf_and_moves_only_with_it(name):
    profile = load_profile(name)
    assert set(Observer(profile).streams) == {"/scene/image_raw/compressed", "/joint_states"}
    assert "arm frame" in check_names(profile)
    with pytest.raises(PaveError, match=r"set urdf\.file"):
        Envelope(profile)


def test_the_hashes_of_released_profiles_stay():
    assert key_of(load_profile("s1")) == "9394bb6b83533aa3"
    assert wiring_key(load_profile("s1"), Platform.HARDWARE) == "362ab51af661304e"
    stored = load_profile("s1").model_dump()
    assert "urdf" not in stored
    assert "gripper_actions" not in stored["driver"]


def test_a_running_topic_can_be_left_out_and_is_refused_where_nothing_would_read_it(tmp_path):
    path = tmp_path / "robot.yaml"
    path.write_text('extends: ur5e\ndriver: {running_topic: ""}')
    assert "running_topic" not in load_profile(path).model_dump()["driver"]
    path.write_text("extends: s1\ndriver: {running_topic: /running}")
    with pytest.raises(PaveError, match="does not read running_topic"):
        load_profile(path)

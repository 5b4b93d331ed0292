"""Policies that are no bundle: a server on loopback, its policy file, and a kind of one's own."""

import socket
import threading
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import yaml

from pave_core.episode import Condition, Platform
from pave_core.errors import PaveError
from pave_core.observation import Observation
from pave_core.policies.finding import find_policy
from pave_core.policies.protocol import LoadOptions
from pave_core.profile import Profile, load_profile
from pave_core.sensing.images import encode_jpeg

EXAMPLES = Path(__file__).parents[3] / "examples"
JOINTS = [{"topic": "/joints", "names": ["pan", "lift", "gripper"]}]
CAMERAS = {"top": {"topic": "/top"}, "wrist": {"topic": "/wrist"}}
ARM = Profile.model_validate({"name": "arm", "rate_hz": 10, "cameras": CAMERAS, "state": JOINTS, "action": JOINTS})
STATE = np.array([0.5, -1.0, 0.25])
RED = encode_jpeg(np.full((30, 40, 3), (255, 0, 0), np.uint8))
OBSERVATION = Observation({"top": RED, "wrist": RED}, STATE, np.empty(0), STATE, ())


def hold_still(request):
    return {"actions": np.tile(request["observation/state"], (10, 1))}


def act(policy, observation=OBSERVATION, **options):
    return policy.act(observation, "wave", np.random.default_rng(0), **options)


@pytest.fixture
def policy_file(tmp_path):
    def write(**settings):
        path = tmp_path / "policy.yaml"
        path.write_text(yaml.safe_dump(settings, sort_keys=False))
        return path

    return write


@pytest.fixture
def load():
    policies = []

    def loaded(location, profile=ARM, timeout_s=None):
        policies.append(find_policy(location).load(profile, LoadOptions(timeout_s=timeout_s)))
        return policies[-1]

    yield loaded
    for policy in policies:
        policy.close()


def test_an_address_is_enough_for_a_server_that_says_nothing_of_itself(foreign_server, load):
    server = foreign_server(hold_still, {"reset_pose": [0, 1], "cameras": {"means": "something else"}})
    policy = load(server.url)
    assert policy.interface.horizon == 10
    assert policy.interface.max_delay == 3
    assert np.array_equal(act(policy), np.tile(STATE, (10, 1)))
    request = server.requests[-1]
    assert request.keys() == {"observation/state", "observation/top", "observation/wrist", "prompt"}
    assert request["observation/top"].shape == (30, 40, 3)
    assert request["observation/top"][0, 0] == pytest.approx([255, 0, 0], abs=2)

    joined = act(policy, committed=np.tile(STATE + 4, 2))
    assert "committed" not in server.requests[-1]
    assert joined[:, 0] - STATE[0] == pytest.approx([4, 4, 3, 2, 1, 0, 0, 0, 0, 0])
    with pytest.raises(PaveError, match="only a bundle can act under the condition negative"):
        act(policy, condition=Condition.NEGATIVE)


def test_a_file_sets_keys_order_units_and_horizon(foreign_server, policy_file, load):
    server = foreign_server(lambda request: {"chunk": np.tile([50, 180, 90], (50, 1))})
    path = policy_file(
        address=server.url,
        camera_keys={"top": ["images", "cam_high"]},
        channels_first=True,
        image_size_px=8,
        state_pieces={"joints": 2, "hand": 1},
        prompt_key="task",
        actions_key="chunk",
        action_names=["gripper", "pan", "lift"],
        scale={"*": "deg", "gripper": "percent"},
        offset={"lift": -1},
        horizon=4,
    )
    assert act(load(path)) == pytest.approx(np.tile([np.pi, np.pi / 2 - 1, 0.5], (4, 1)))
    request = server.requests[-1]
    assert request.keys() == {"images", "joints", "hand", "task"}
    assert request["joints"] == pytest.approx([np.degrees(0.5), 0])
    assert request["hand"] == pytest.approx([25])
    assert (request["images"]["cam_high"][0, :, 0] > 200).tolist() == [False, *[True] * 6, False]


def test_what_a_server_claims_is_matched_by_name_and_it_gets_the_committed_actions(foreign_server, load):
    names = ["gripper.pos", "pan.pos", "lift.pos"]
    claims = {"policy_id": "act-1", "cameras": ["wrist"], "state_names": names, "action_names": names}
    claims |= {"horizon": 10, "executed": 4, "max_delay": 2, "takes_seed": True, "round": 3, "platforms": ["twin"]}
    server = foreign_server(hold_still, claims)
    policy = load(server.url)
    assert np.array_equal(act(policy, committed=STATE), np.tile(STATE, (4 + 2, 1)))
    request = server.requests[-1]
    assert request.keys() == {"observation/state", "observation/wrist", "prompt", "committed", "seed"}
    assert request["committed"].tolist() == [[0.25, 0.5, -1.0]]
    assert policy.card.round == 3
    with pytest.raises(PaveError, match="trained only on the twin"):
        policy.card.check_platform(Platform.HARDWARE, server.url)


def test_the_id_follows_what_the_policy_does_and_not_where_it_runs(foreign_server, policy_file):
    def id_of(metadata, **settings):
        path = policy_file(address=foreign_server(hold_still, metadata).url, **settings)
        return find_policy(path).describe(ARM).policy_id

    first = id_of({"policy_id": "act-1"})
    assert first.startswith("act-1-")
    assert id_of({"policy_id": "act-1", "uptime": 5}, platforms=["hardware"], patience_s=9) == first
    assert id_of({"policy_id": "act-2"}, name="mine") != id_of({"policy_id": "act-1"}, name="mine")
    assert id_of({"policy_id": "act-1"}, scale={"pan": 2}) != first
    assert id_of({}, name="mine", scale={"*": 2, "pan": 3}) != id_of({}, name="mine", scale={"pan": 3, "*": 2})
    assert id_of({}, name="mine") == id_of({}, name="mine")
    assert id_of({}, name="mine") != id_of({"step": 2}, name="mine")
    assert id_of({}) != id_of({})


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ({"actions": np.zeros((10, 32))}, r"the shape \(10, 32\), not 10 or more rows of 3"),
        ({"actions": np.zeros((9, 3))}, r"the shape \(9, 3\)"),
        ({"actions": np.zeros((1, 10, 3))}, r"the shape \(1, 10, 3\)"),
        ({"actions": np.full((10, 3), np.inf)}, "not finite"),
        ({"actions": [[1, 2, 3], [1]]}, "rows differ"),
        ({"actions": None}, "not numbers"),
        ({"actions": np.full((10, 3), "a")}, "something other than numbers"),
        ({"action": np.zeros((10, 3))}, "has no actions; its keys are action"),
        ({"actions": np.zeros((10, 3)), "policy_id": "act-2"}, "has changed: it was act-1, and answers as act-2"),
        (b"\xc1", "answer is not openpi's MessagePack"),
    ],
)
def test_a_wrong_answer_is_refused_with_its_cause(foreign_server, load, answer, cause):
    server = foreign_server(hold_still, {"policy_id": "act-1"})
    policy = load(server.url)
    server.infer = lambda request: answer
    with pytest.raises(PaveError, match=f"^{server.url}: .*{cause}"):
        act(policy)


def test_a_late_answer_is_never_taken_for_that_of_the_next_request(foreign_server, load):
    server = foreign_server(hold_still)
    policy = load(server.url, timeout_s=1)
    thawed = threading.Event()
    server.infer = lambda request: thawed.wait() and hold_still(request)
    with pytest.raises(PaveError, match="no answer within 1000 ms"):
        act(policy)
    thawed.set()
    moved = Observation(OBSERVATION.images, STATE + 1, np.empty(0), STATE + 1, ())
    assert np.array_equal(act(policy, moved)[0], STATE + 1)


def test_a_message_too_many_is_never_taken_for_the_next_answer(foreign_server, load):
    server = foreign_server(hold_still, {"policy_id": "act-1"})
    policy = load(server.url)
    server.say({"actions": np.zeros((10, 3))})
    with pytest.raises(PaveError, match="a message that answers no request"):
        act(policy)
    assert np.array_equal(act(policy)[0], STATE)


@pytest.mark.parametrize(
    ("claims", "settings"),
    [
        ({"platforms": []}, {}),
        ({"platforms": ["twin"]}, {"platforms": ["hardware"]}),
        ({"platforms": ["twin", "hardware"]}, {"platforms": ["twin"]}),
        ({}, {"platforms": ["twin"]}),
    ],
)
def test_either_the_server_or_its_file_can_keep_it_off_hardware(foreign_server, policy_file, claims, settings):
    def card_of(claims, settings):
        server = foreign_server(hold_still, {"policy_id": "p", **claims})
        return find_policy(policy_file(address=server.url, **settings)).describe(ARM)

    with pytest.raises(PaveError, match="may not drive hardware"):
        card_of(claims, settings).check_platform(Platform.HARDWARE, "p")
    card_of({key: ["hardware"] for key in claims}, {}).check_platform(Platform.HARDWARE, "p")


def test_after_a_lost_connection_only_a_server_that_proves_to_be_the_same_is_used(foreign_server, load):
    named = foreign_server(hold_still, {"policy_id": "act-1"})
    nameless = foreign_server(hold_still)
    policies = {server: load(server.url) for server in (named, nameless)}
    for server, policy in policies.items():
        server.hang_up()
        with pytest.raises(PaveError, match="connection to the server was lost"):
            act(policy)
    with pytest.raises(PaveError, match="nothing would show that it is still the same policy"):
        act(policies[nameless])
    named.metadata = {"policy_id": "act-2"}
    with pytest.raises(PaveError, match="has changed: it was act-1, and is now act-2"):
        act(policies[named])
    named.metadata = {"policy_id": "act-1"}
    assert np.array_equal(act(policies[named])[0], STATE)


@pytest.mark.parametrize(
    ("claims", "settings", "cause"),
    [
        ({"rate_hz": 30}, {}, "trained at 30 Hz, but the profile arm has 10"),
        ({}, {"rate_hz": 50}, "trained at 50 Hz"),
        ({"cameras": ["front"]}, {}, "needs the camera front"),
        ({"action_names": ["a", "b", "c"]}, {}, "under action_names in a policy file"),
        ({"horizon": "many"}, {}, "the server's metadata: horizon"),
        ({"horizon": 10}, {"horizon": 20}, "gives only 10 actions"),
        ({}, {"horizon": 20}, "not 20 or more rows"),
        ({}, {"max_delay": 6}, "at most half of the horizon"),
        ({}, {"action_names": ["pan", "lift"]}, "no action for gripper"),
        ({}, {"state_names": ["pan", "pan"]}, "pan is named twice"),
        ({}, {"camera_keys": {"wirst": "a"}}, "did you mean wrist"),
        ({}, {"camera_keys": {"top": "prompt"}}, "two parts of the request have the key prompt"),
        ({}, {"state_pieces": {"a": 2}}, "add up to 2 numbers"),
        ({}, {"state_key": "state"}, r"the server says: KeyError\('observation/state'\)$"),
        ({}, {"scale": {"griper": 2}}, "did you mean gripper"),
        ({}, {"scale": {"pan": 0}}, "a factor other than 0"),
        ({}, {"horizn": 2}, "line 2: horizn: unknown key; did you mean horizon"),
        ({}, {"format_version": 2}, "upgrade PAVE"),
        ({}, {"address": "http://127.0.0.1:1"}, "write it as ws://HOST:PORT"),
        ({}, {"kind": "pi0"}, "neither module:Class nor one of openpi"),
        ({}, {"kind": "json:loads"}, "no subclass of PolicyFile"),
    ],
)
def test_what_does_not_fit_is_refused_at_load(foreign_server, policy_file, load, claims, settings, cause):
    path = policy_file(**{"address": foreign_server(hold_still, {"policy_id": "p", **claims}).url} | settings)
    with pytest.raises(PaveError, match=f"^{path}: .*{cause}"):
        load(path)


def test_a_server_that_is_not_running_is_named(load):
    with closing(socket.socket()) as unheard:
        unheard.bind(("127.0.0.1", 0))
        with pytest.raises(PaveError, match=r"cannot connect to ws://127.*is the server running"):
            load(f"ws://127.0.0.1:{unheard.getsockname()[1]}")


def test_the_example_file_drives_an_s1(foreign_server, policy_file, load):
    server = foreign_server(lambda request: {"actions": np.tile(request["state"], (50, 1))})
    path = policy_file(**yaml.safe_load((EXAMPLES / "openpi_policy.yaml").read_text()) | {"address": server.url})
    assert load(path, load_profile("s1")).interface.horizon == 25
    assert server.requests[-1]["images"]["cam_left_wrist"].shape == (3, 224, 224)
    assert server.requests[-1]["state"][6::7] == pytest.approx(0.5)


def test_one_file_adds_a_kind(policy_file, load, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    states = STATE + np.arange(-5, 20)[:, None] / 10
    np.savez(tmp_path / "motion.npz", state=states, action=states + 0.1)
    policy = load(policy_file(kind="policy_kind:NearestFile", recording=str(tmp_path / "motion.npz")))
    assert policy.id.startswith("nearest-")
    assert act(policy) == pytest.approx(states[6:16])

"""How the policy server reads a request. The policy here answers with its input, so that this can be seen."""

from types import SimpleNamespace

import msgpack
import numpy as np
import pytest

from pave_core.errors import PaveError
from pave_core.policies.packing import pack, unpack
from pave_ops.serve.requests import Answerer

STATE = [1.0, 2.0, 0.5]
WITHOUT_STATE = {"observation/wrist_image_left": np.zeros((4, 4, 3), np.uint8), "prompt": "wave"}


class Echo:
    interface = SimpleNamespace(cameras=("wrist",), state_names=("a.pos", "b.pos", "grip.pos"), action_names=("a",))

    def act(self, observation, prompt, rng, committed):
        assert prompt == "wave"
        return observation.state


def state_seen(request, **keys):
    answer = Answerer(Echo(), keys, "").answer(unpack(pack(WITHOUT_STATE | request)), np.random.default_rng(0))
    return answer["actions"].tolist()


@pytest.mark.parametrize(
    "pieces",
    [
        {"observation/gripper_position": np.array([0.5]), "observation/joint_position": np.array([1, 2])},
        {"observation": {"joint_position": [1, 2], "gripper_position": 0.5}},
        {"joints": [1, 2], "gripper": np.array(0.5)},
        {"grip.pos": 0.5, "b.pos": 2, "a.pos": 1},
        {"state": STATE, "joint_position": [9, 9], "gripper_position": 9},
    ],
)
def test_a_state_in_pieces_is_joined(pieces):
    assert state_seen(pieces) == STATE


def test_any_keys_can_be_named_as_the_pieces():
    assert state_seen({"hand": 0.5, "arm": [1, 2]}, state="arm+hand") == STATE


def test_pieces_of_the_wrong_size_are_named():
    with pytest.raises(PaveError, match=r"joint_position \+ gripper_position\): must be 3 numbers"):
        state_seen({"joint_position": [1], "gripper_position": 0.5})


@pytest.mark.parametrize(
    "extra",
    [
        {"names": np.array(["a", "b"])},
        {"when": np.array([1], "datetime64[s]")},
        {"info": {0: "a", None: 1, 1.5: 2, (1, 2): 3}},
        {b"\xff": 1, 7: 2},
        {"blob": msgpack.ExtType(5, b"x")},
        {"task": "pick_3"},
    ],
)
def test_a_key_that_the_policy_does_not_use_may_hold_anything(extra):
    assert state_seen({"state": STATE} | extra) == STATE


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"state": np.array(["a", "b", "c"])}, "state: its array holds something other than numbers"),
        ({"state": {b"__ndarray__": True, b"data": b"", b"shape": [10**9], b"dtype": "<f8"}}, "contradicts its bytes"),
        ({"other": np.array(["a"])}, r"has no state; .*other \(its array holds something other than numbers\)"),
        ({"state": STATE, "prompt": b"caf\xe9"}, "prompt: must be text"),
    ],
)
def test_a_part_that_cannot_be_read_is_named(change, cause):
    with pytest.raises(PaveError, match=cause):
        state_seen(change)

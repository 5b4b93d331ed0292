"""A whole round on a toy robot, which fails if the condition stops acting or takeovers stop teaching.

Joint `a` should rise. Joint `b` is -1 until a mishap makes it 1, which only an action of `b` = -1 mends. No
demonstration shows that: there `b` is only ever told to stay about where it is.
"""

import numpy as np
import pytest

from pave_core.episode import Condition, EventKind, Kind, Outcome, Source
from pave_core.observation import Observation
from pave_core.policy import Policy
from pave_core.profile import Profile
from pave_train.data.convert.conversion import convert
from pave_train.presets import load_preset
from pave_train.rounds import run_round
from pave_train.training.guidance import choose_guidance
from pave_train.workspace.folders import Workspace

PRESET = load_preset("tiny").changed(
    [
        "masks={horizon: 4, local_offset: 4}",
        "max_delay=1",
        "encoder.image_size_px=8",
        "decoder={width: 64, mlp_width: 64, layers: 2}",
        "base={steps: 120, batch_size: 32, validations: 1}",
        "retrain={steps: 200, batch_size: 48, learning_rate: 0.015, validations: 1}",
        "critic.schedule={steps: 60, batch_size: 64}",
        "labels.reaction_s=0.4",
        "guidance=1",
    ]
)


def move(take, a, b, sent_b, source):
    take.joints("/joint_states", {"torso": 0.5, "a": a, "b": b})
    for camera in ("head", "wrist"):
        take.image(f"/{camera}/image", take.jpeg(0))
    take.step(action_sent=np.array([a + 1.0, sent_b]), source=source)


@pytest.fixture
def workspace(tmp_path, toy, one_core):
    robot = Profile.model_validate(toy[0] | {"state_range": [[0, 20], [-2, 2]]})
    workspace, rng = Workspace(tmp_path), np.random.default_rng(0)
    for number, b in enumerate(np.linspace(-2, 0, 6)):
        take = toy[1](workspace.bags / f"shown{number}", robot, id=f"shown{number}", kind=Kind.DEMONSTRATION)
        for a in range(16):
            move(take, a, b, b + rng.normal(0, 0.5), Source.DEMONSTRATION)
        take.end()
    for number in range(8):
        take = toy[1](workspace.bags / f"tried{number}", robot, id=f"tried{number}", round=1)
        mishap = 2 + number % 4
        for a in range(mishap + 5):
            b = -1 if a < mishap else 1
            move(take, a, b, b, Source.POLICY)
        take.event(EventKind.TAKEOVER)
        for a, b in enumerate((1, 1, -1), mishap + 5):
            move(take, a, b, -1, Source.CORRECTION)
        for a in range(mishap + 8, 20):
            move(take, a, -1, -1, Source.POLICY)
        take.end(Outcome.SUCCESS)
    convert([workspace.bags], None, workspace.dataset).check()
    return workspace


def test_a_round_turns_takeovers_into_recovery_which_only_the_positive_condition_shows(workspace, sensors):
    def last_b(bundle, b, condition=Condition.POSITIVE):
        """Where the chunk takes `b`, while an action that leaves it as it is has been committed."""
        state = np.array([7.0, b])
        observation = Observation(dict.fromkeys(("head", "wrist"), sensors.jpeg(0)), state, np.empty(0), state, ())
        policy, rng = Policy(bundle, runtime="onnx"), np.random.default_rng(0)
        return np.mean([policy.act(observation, "tidy up", rng, condition, [[8, b]])[-1, 1] for _ in range(10)])

    base, improved = (run_round(workspace, number, PRESET) for number in (0, 1))
    assert last_b(base, 1) > 0
    assert last_b(improved, 1) < -0.5
    assert last_b(improved, 1, Condition.NEGATIVE) > 0
    assert last_b(improved, -1) == pytest.approx(-1, abs=0.3)

    weights = (workspace.round(1).actor / "actor.safetensors").stat().st_mtime_ns
    plain_id, plain_b = Policy(improved, runtime="onnx").id, last_b(improved, 1)
    guided = run_round(workspace, 1, PRESET.changed(["guidance=2"]))
    assert (workspace.round(1).actor / "actor.safetensors").stat().st_mtime_ns == weights
    assert Policy(guided, runtime="onnx").id != plain_id
    assert last_b(guided, 1) < plain_b - 0.2


@pytest.mark.parametrize(
    ("errors", "weight"),
    [({}, 1), ({1.0: 1, 1.5: 1.04, 2.0: 1.2}, 1.5), ({1.0: 1, 1.5: 1.2, 2.0: 1}, 1), ({1.0: 1, 2.0: 0.9}, 2)],
)
def test_the_chosen_weight_is_the_last_before_chunks_leave_the_good_ones(errors, weight):
    assert choose_guidance(errors) == weight

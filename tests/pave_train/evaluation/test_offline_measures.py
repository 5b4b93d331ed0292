"""The offline evaluation's measures, on figures whose answers are known."""

import numpy as np
import pytest

from pave_core.episode import Kind
from pave_core.profile import Profile, load_profile
from pave_train.evaluation.offline.grippers import gripper_columns, gripper_timing
from pave_train.evaluation.offline.hold_still import relative_actions
from pave_train.evaluation.offline.ranking import agreement
from pave_train.workspace.results import Count


def test_gripper_timing_counts_late_early_missed_and_spurious_switches():
    last = np.array([0, 100, 0, 0, 0])
    recorded = np.array([[0, 90, 90, 90], [90, 90, 0, 0], [0, 0, 90, 90], [0, 0, 0, 0], [0, 0, 0, 0]])
    predicted = np.array([[0, 0, 20, 80], [90, 10, 0, 0], [0, 0, 0, 40], [0, 0, 0, 60], [5, 9, 0, 0]])
    timing = gripper_timing(last, recorded, predicted, middle=50, rate_hz=10)
    assert timing.model_dump() == {"switches": 3, "missed": 1, "spurious": 1, "error_ms": 150, "lag_ms": 50}


@pytest.mark.parametrize(
    ("robot", "columns"), [("s1", [6, 13]), ("libero", [6]), ("metaworld", [3]), ("robotwin", [6, 13])]
)
def test_the_grippers_of_the_built_in_robots_are_found(robot, columns):
    assert gripper_columns(load_profile(robot)) == columns


@pytest.fixture
def demonstration(toy, take, converted, one_core):
    """Record a robot with an arm joint, a wheel and a gripper, whose actions have these names."""

    def record(action_names):
        signals = {
            "state": [{"topic": "/joint_states", "names": ["arm", "wheel", "gripper"]}],
            "action": [{"topic": "/joint_commands", "names": action_names}],
        }
        profile = Profile.model_validate(toy[0] | signals)
        recording = take(profile, kind=Kind.DEMONSTRATION)
        rng = np.random.default_rng(0)
        state = np.zeros(3)
        for tick in range(60):
            recording.joints("/joint_states", {"torso": 0.5, "arm": state[0], "wheel": state[1], "gripper": state[2]})
            for camera in profile.cameras.values():
                recording.image(camera.topic, recording.jpeg(tick))
            # A position to go to, a speed, and a gripper that keeps closing or opening while it is told to.
            action = np.array([np.sin(tick / 9), np.sin(tick / 4) + rng.normal(0, 0.1), np.sign(np.sin(tick / 5))])
            recording.step(action_asked=action, action_sent=action, joint_target=action)
            state += [0.7 * (action[0] - state[0]), 0.1 * action[1], 0.01 * action[2]]
        return profile, converted(recording.end())

    return record


@pytest.mark.parametrize("names", [["arm", "wheel", "gripper"], ["motor_0", "motor_1", "Gripper effort"]])
def test_a_speed_is_held_by_zero_and_a_position_or_a_gripper_by_its_last_command(demonstration, names):
    profile, episode = demonstration(names)
    assert relative_actions(profile, [episode]).tolist() == [False, True, False]


def test_an_action_that_is_named_as_a_change_is_one(demonstration):
    profile, episode = demonstration(["darm", "dwheel", "gripper"])
    assert relative_actions(profile, [episode]).tolist() == [True, True, False]


def test_agreement_counts_the_pairs_that_the_error_orders_as_the_trials_do():
    successes = [Count(hits=hits, trials=100) for hits in (90, 88, 50, 50)]
    found = agreement([0.2, 0.1, 0.3, 0.4], successes)
    assert found.pairs == Count(hits=4, trials=5)
    assert found.resolved_pairs == Count(hits=4, trials=4)
    assert found.rank_correlation == pytest.approx(3.5 / np.sqrt(5 * 4.5))
    assert agreement([0.3, 0.2], successes[1:3]).rank_correlation == pytest.approx(-1)
    assert agreement([0.1, 0.2], successes[2:]).rank_correlation is None

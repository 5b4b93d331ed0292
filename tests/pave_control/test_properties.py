"""Laws that hold for any sequence of requests."""

from collections import Counter
from contextlib import suppress

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from pave_core.episode import Kind, Outcome, Source
from pave_core.errors import PaveError
from pave_core.kinematics import rotation_matrix, rotation_vector, tools_from_joints

REQUESTS = ["rollout", "demonstration", "end", "take_over", "release", "resume", "stop", "reset", "home", "infer"]
STEP_LIMIT = 12


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(st.lists(st.sampled_from(REQUESTS + ["infer", "deliver"] * 3), min_size=20, max_size=50), st.integers(0, 99))
def test_any_sequence_keeps_the_limits_and_obeys_only_who_is_in_control(make_rig, requests, seed):
    rig, rng = make_rig(step_limit=STEP_LIMIT).start(), np.random.default_rng(seed)
    controller, centre = rig.controller, rig.controller.last_action
    in_flight, requested_at = [], {}

    def wild(*shape):
        return centre + rng.normal(size=(*shape, 14)) * np.tile([0.2, 0.2, 0.2, 1, 1, 1, 100], 2)

    def infer():
        if controller.chunk_request():
            in_flight.append(rig.chunk(wild(4)))
            requested_at.setdefault(in_flight[-1].chunk_id, len(rig.events))

    do = {
        "rollout": rig.start,
        "demonstration": lambda: rig.start(Kind.DEMONSTRATION),
        "end": lambda: controller.end_episode(Outcome.SUCCESS),
        "stop": lambda: controller.stop("a test"),
        "home": lambda: controller.home("tabletop"),
        "infer": infer,
        "deliver": lambda: in_flight and controller.deliver(in_flight.pop(rng.integers(len(in_flight)))),
    }
    before = rig.tick()
    for request in requests:
        with suppress(PaveError):
            (do.get(request) or getattr(controller, request))()
        joints = rig.joints
        step = rig.operate(wild())
        assert step.sequence == before.sequence + 1
        if controller.stop_cause or not controller.token:
            assert step.held
        if step.held:
            np.testing.assert_allclose(rig.joints, joints, atol=1e-12)
        elif step.token == before.token:
            check_limits(rig, before, step)
        if step.source == Source.POLICY and not step.held:
            assert requested_at[step.chunk_id] == len(rig.events)
        before = step
    frames = Counter(step.episode_id for step in rig.frames if step.episode_id)
    assert max(frames.values(), default=0) <= STEP_LIMIT


def check_limits(rig, before, step):
    limits, tick_s = rig.profile.limits, 1 / rig.profile.rate_hz + 1e-9
    moved = np.abs(step.joint_target - before.joint_target).reshape(2, 8)
    assert moved[:, :7].max() <= limits.joint_speed_rad_s * tick_s
    assert moved[:, 7].max() <= limits.gripper_speed_per_s * tick_s
    reached = tools_from_joints(step.joint_target, rig.posture[:4]).reshape(2, 7)
    for old, new, real in zip(before.action_sent.reshape(2, 7), step.action_sent.reshape(2, 7), reached, strict=True):
        assert np.linalg.norm(new[:3] - old[:3]) <= limits.tool_speed_m_s * tick_s
        turn = rotation_vector(rotation_matrix(new[3:6]) @ rotation_matrix(old[3:6]).T)
        assert np.linalg.norm(turn) <= limits.tool_turn_rad_s * tick_s + 1e-4
        np.testing.assert_allclose(real[:3], new[:3].clip(limits.workspace_min_m, limits.workspace_max_m), atol=2e-3)
        assert 0 <= new[6] <= 100
    assert np.linalg.norm(reached[0, :3] - reached[1, :3]) >= limits.tool_clearance_m - 4e-3

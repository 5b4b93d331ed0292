"""Laws that hold for any sequence of requests, faults and late answers."""

from collections import Counter
from contextlib import suppress
from itertools import groupby

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from pave_control.execution.chunking import Chunking
from pave_control.safety.envelope import Envelope
from pave_control.teleop.takeover import Target
from pave_core.episode import Kind, Outcome, Source
from pave_core.errors import PaveError
from pave_core.kinematics import rotation_matrix, rotation_vector, tools_from_joints
from pave_core.messages.values import Step

REQUESTS = ["end", "discard", "take_over", "release", "resume", "stop", "home", "button", "replay", "fault", "stall"]
COMMON = ["rollout", "demonstration", "reset", "infer", "infer", "deliver", "deliver", "wait"]
STEP_LIMIT = 12


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(st.lists(st.sampled_from(REQUESTS + COMMON * 2), min_size=30, max_size=60), st.integers(0, 99), st.booleans())
def test_any_sequence_keeps_the_limits_and_obeys_only_who_is_in_control(make_rig, requests, seed, in_tools):
    chunking = Chunking(committed=seed % 3)
    rig = make_rig(step_limit=STEP_LIMIT, space="tool" if in_tools else "joint").start(chunking=chunking)
    rng, controller, centre = np.random.default_rng(seed), rig.controller, rig.controller.last_action
    spread = np.tile([0.2, 0.2, 0.2, 1, 1, 1, 100] if in_tools else [0.5] * 7 + [100], 2)
    in_flight, requested_at, targets, held = [], {}, [], [""]

    def wild(*shape):
        return centre + rng.normal(size=(*shape, len(spread))) * spread

    def infer():
        if controller.chunk_request():
            in_flight.append(rig.chunk(wild(4)))
            requested_at.setdefault(in_flight[-1].chunk_id, len(rig.events))

    def replay():
        steps = [record for record in rig.records if isinstance(record, Step)]
        assert not rig.follower.accept(steps[rng.integers(len(steps))])

    do = {
        "rollout": lambda: rig.start(chunking=chunking),
        "demonstration": lambda: rig.start(Kind.DEMONSTRATION, absolute=True),
        "end": lambda: controller.end_episode(Outcome.SUCCESS),
        "take_over": lambda: controller.take_over(absolute=True),
        "stop": lambda: controller.stop("a test"),
        "reset": lambda: (controller.reset(False), rig.follower.disarm()),
        "home": lambda: controller.home("tabletop"),
        "button": lambda: held.append("" if held[-1] else "take_over"),
        "fault": lambda: controller.lose_state("/joints: too old"),
        "stall": lambda: rig.drive(40),
        "wait": lambda: None,
        "replay": replay,
        "infer": infer,
        "deliver": lambda: in_flight and controller.deliver(in_flight.pop(rng.integers(len(in_flight)))),
    }
    before, envelope, still_ticks = rig.tick(), Envelope(rig.profile), 0
    for request in requests:
        with suppress(PaveError):
            (do.get(request) or getattr(controller, request))()
        with suppress(PaveError):
            controller.button("pad", held[-1])
        controller.operate(Target(rng.uniform(-1, 1, 14), "rate", device="pad"))
        # A fresh target, and then one from before the last change of control.
        controller.operate(Target(fresh := wild(), stamp_ns=rig.now_ns))
        controller.operate(Target(stale := wild(), stamp_ns=rig.events[-1].stamp_ns - 1))
        targets.append(fresh)
        step = rig.tick()

        assert not np.array_equal(step.action_asked, stale)
        assert not any(np.array_equal(step.action_asked, old) for old in targets[:-1] if not step.held)
        if step.source == Source.POLICY and not step.held:
            assert requested_at[step.chunk_id] == len(rig.events)
        still_ticks = still_ticks + 1 if controller.stop_cause or not controller.token else 0
        if still_ticks:
            assert step.held
            speeds = np.abs(np.diff([c for c in rig.commands[-10:] if c is not None] or [[0]], axis=0))
            assert (np.diff(speeds, axis=0) <= 1e-9).all(), "it may only brake"
            assert still_ticks < 5 or rig.commands[-10:] == [None] * 10
        if step.token and step.token == before.token:
            check_limits(rig, envelope, before, step)
        before = step

    sequences = [record.sequence for record in rig.records if isinstance(record, Step)]
    assert sequences == list(range(1, len(sequences) + 1))
    assert max(Counter(step.episode_id for step in rig.frames if step.episode_id).values(), default=0) <= STEP_LIMIT
    for silent, run in groupby(rig.commands, lambda command: command is None):
        if not silent and len(commands := np.delete(list(run), [7, 15], axis=1)) > 2:
            assert np.abs(np.diff(commands, axis=0)).max() <= 3 * 0.01 + 1e-9
            assert np.abs(np.diff(commands, 2, axis=0)).max() <= 30 * 0.01**2 + 1e-9


def check_limits(rig, envelope, before, step):
    limits, tick_s = rig.profile.limits, 1 / rig.profile.rate_hz + 1e-9
    moved = np.abs(step.joint_target - before.joint_target).reshape(2, 8)
    assert moved[:, :7].max() <= limits.joint_speed_rad_s * tick_s
    assert moved[:, 7].max() <= limits.gripper_speed_per_s * tick_s
    olds, news = (tools_from_joints(each.joint_target, rig.posture[:4]).reshape(2, 7) for each in (before, step))
    for old, new in zip(olds, news, strict=True):  # Inverse kinematics may miss either end by 2 mm and 0.02 rad.
        assert np.linalg.norm(new[:3] - old[:3]) <= limits.tool_speed_m_s * tick_s + 4e-3
        turn = rotation_vector(rotation_matrix(new[3:6]) @ rotation_matrix(old[3:6]).T)
        assert np.linalg.norm(turn) <= limits.tool_turn_rad_s * tick_s + 0.04
        assert 0 <= new[6] <= 100
    allowed = envelope.excess(before.joint_target, rig.posture).clip(0)
    assert (envelope.excess(step.joint_target, rig.posture) <= allowed + 2e-3).all()

"""When a correction is called too short."""

import pytest

from pave_console.feedback.corrections import CorrectionTimer
from pave_console.stack import Snapshot
from pave_core.episode import Source
from pave_core.messages.values import Activity

POLICY, OPERATOR, HOLD = Source.POLICY, Source.CORRECTION, Source.NONE


def timer_after(states):
    timer = CorrectionTimer(rate_hz=30)
    for in_control, frames in states:
        timer.follow(Snapshot(Activity.EPISODE, in_control=in_control, episode_id="first", frames=frames))
    return timer


@pytest.mark.parametrize(
    "states",
    [
        [(HOLD, 0), (POLICY, 50), (HOLD, 50)],
        [(POLICY, 50), (OPERATOR, 55)],
        [(POLICY, 50), (OPERATOR, 80), (POLICY, 81)],
        [(POLICY, 50), (OPERATOR, 70), (HOLD, 70), (OPERATOR, 85), (HOLD, 85)],
        [(POLICY, 50), (OPERATOR, 55), (POLICY, 60), (OPERATOR, 95), (HOLD, 95)],
        # Over ROS the count comes later than the news of who is in control.
        [(POLICY, 50), (OPERATOR, 78), (HOLD, 78), (HOLD, 81)],
    ],
)
def test_nothing_is_said_without_a_correction_during_one_or_after_a_long_one(states):
    assert timer_after(states).advice() == ""


def test_a_short_correction_can_be_carried_on_until_the_policy_resumes():
    states = [(POLICY, 10), (OPERATOR, 45), (POLICY, 50), (OPERATOR, 79), (HOLD, 79)]
    assert "Take over again" in timer_after(states).advice()
    assert "Next time" in timer_after([*states, (POLICY, 200)]).advice()


def test_the_advice_outlasts_a_silent_controller_but_not_its_episode():
    timer = timer_after([(POLICY, 50), (OPERATOR, 55), (HOLD, 55)])
    timer.follow(Snapshot())
    assert "too short" in timer.advice()
    timer.follow(Snapshot(Activity.EPISODE, in_control=POLICY, episode_id="second"))
    assert timer.advice() == ""

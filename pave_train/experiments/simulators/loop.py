"""The loop of every episode on an outside simulator: demonstrations, rollouts and trials.

These simulators take their own actions and wait for each, so no controller or driver stands between.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable
from typing import Any, Protocol

from pave_core.arrays import Floats
from pave_core.episode import Kind, Outcome, Source
from pave_core.messages.values import Chunk
from pave_train.experiments.simulators.simulator import Simulator
from pave_train.experiments.simulators.tape import Tape


class Operator(Protocol):
    """An operator of one episode, who may take over a rollout, and acts on every frame of a demonstration."""

    def action(self) -> Floats | None:
        """Return this frame's action, or None to leave the frame to the policy. It is called once a frame."""

    @property
    def gave_up(self) -> bool:
        """Whether the operator sees no way to finish, which ends the episode."""

    @property
    def corrections_kept(self) -> bool:
        """Whether the operator's corrections should be trained on if the episode ends without success."""


def play(
    simulator: Simulator,
    tape: Tape,
    view: dict[str, Any],
    operator: Operator | None,
    chunks: Iterable[Chunk] = (),
    executed_actions: int | None = None,
    follow_through_frames: int = 0,
) -> None:
    """Run an episode from its first `view` to its end, and leave its outcome in the tape's facts.

    Frames that the operator leaves are the policy's. The next of its `chunks` is taken after `executed_actions` of the
    last, or all of them, and after each takeover. The episode goes on for `follow_through_frames` after its success.
    Unless it is recorded, only the frames that the policy sees are rendered.
    """
    by_operator = Source.DEMONSTRATION if tape.facts.kind == Kind.DEMONSTRATION else Source.CORRECTION
    answers = iter(chunks)
    planned: deque[tuple[Chunk, int]] = deque()
    end = tape.facts.step_limit
    succeeded = False
    reason = "reached the step limit"
    while tape.frames < end:
        if tape.recorded or not planned:
            tape.sense(view)
        action = operator.action() if operator else None
        if action is None:
            if not planned:
                chunk = next(answers)
                tape.write(chunk)
                planned.extend((chunk, index) for index in range(chunk.horizon)[:executed_actions])
            chunk, index = planned.popleft()
            action = chunk.actions.reshape(chunk.horizon, -1)[index]
            tape.step(Source.POLICY, action, chunk, index)
        else:
            planned.clear()
            tape.step(by_operator, action)
        view = simulator.call("step", action=action, look=tape.recorded or not planned)
        if view["success"]:
            succeeded = True
            end = min(end, tape.frames + follow_through_frames)
        elif operator and operator.gave_up:
            reason = "the scripted operator gave up"
            break
    if succeeded:
        tape.end(Outcome.SUCCESS)
    else:
        tape.end(Outcome.FAILURE, reason, corrections_kept=operator is None or operator.corrections_kept)

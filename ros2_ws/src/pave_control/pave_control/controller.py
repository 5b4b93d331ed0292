"""Who is in control of the robot, and what each tick commands."""

from __future__ import annotations

import secrets
from dataclasses import dataclass

import numpy as np

from pave_control.chunks import ChunkAction, ChunkExecutor
from pave_control.episode_state import EpisodeState
from pave_control.guard import Guard
from pave_control.layout import gripper_mask
from pave_control.records import Chunk, ChunkRequest, Clock, Episode, Event, Hazard, Origin, Step
from pave_control.takeover import Takeover
from pave_core.arrays import Floats
from pave_core.episode import EpisodeFacts, EventKind, Kind, Outcome, Source
from pave_core.errors import PaveError
from pave_core.profile import Profile

HOME_SPEED_SHARE = 0.25
GRIPPER_UNMOVED = 2.0
_NOTHING: Floats = np.empty(0)


@dataclass(frozen=True)
class Timeouts:
    """How long the controller trusts what it has heard, and the driver what the controller has said."""

    operator_ns: int = 100_000_000
    step_ns: int = 200_000_000
    """How long a step outlives its own tick."""


class Controller:
    """The robot's state machine. It starts disarmed.

    Each tick the caller gives it the robot's state (`sense` or `lose_state`), passes on its `chunk_request`, calls
    `tick`, and publishes what `drain` returns. A request that cannot be granted raises `PaveError` and changes nothing.
    """

    def __init__(self, profile: Profile, clock: Clock, timeouts: Timeouts | None = None) -> None:
        self._profile, self._clock, self._timeouts = profile, clock, timeouts or Timeouts()
        self.token = ""
        """Empty while disarmed."""
        self.stop_cause = ""
        """Why the robot is stopped; empty if it is not."""
        self.source = Source.NONE
        self._guard: Guard | None = None
        self._episode: EpisodeState | None = None
        self._takeover: Takeover | None = None
        self._home: Floats | None = None
        self._chunks = ChunkExecutor(profile)
        self._joints = self._posture = _NOTHING
        self._state_fault, self._camera_fault = "the robot's state has not arrived", ""
        self._left_at: tuple[Floats, Floats] | None = None
        self._sequence = 1
        self._expiry_ns: int | None = None
        self._outbox: list[Step | Event | Episode] = []

    @property
    def episode(self) -> EpisodeFacts | None:
        """The open episode. A stop leaves it open until the reset."""
        return self._episode.facts if self._episode else None

    @property
    def frames(self) -> int:
        """The open episode's ticks that were not held."""
        return self._episode.frames if self._episode else 0

    @property
    def homing(self) -> bool:
        """Whether the arms are on their way to a task's `ready` joints."""
        return self._home is not None

    @property
    def last_action(self) -> Floats:
        """The action that the robot was last told; empty while disarmed."""
        return self._guard.command.action if self._guard else _NOTHING

    def sense(self, joints: Floats, posture: Floats, camera_fault: str = "") -> None:
        """Take the measured state and posture joints, and what is wrong with the cameras, if anything."""
        if not (np.isfinite(joints).all() and np.isfinite(posture).all()):
            self.lose_state("the robot's state is not finite")
            return
        self._joints, self._posture = np.array(joints, np.float64), np.array(posture, np.float64)
        self._state_fault, self._camera_fault = "", camera_fault

    def lose_state(self, cause: str) -> None:
        """Say that the robot's state is not known."""
        self._state_fault = cause

    def arm(self, operator: str = "") -> str:
        """Take command of the robot where it stands. Returns the token that the driver must be given."""
        self._refuse("arm", self._stopped(), "already armed" * bool(self.token), self._state_fault)
        joints = self._joints
        if self._left_at is not None:
            # A gripper that has not moved may still hold something, and its measured position would not squeeze.
            commanded, measured = self._left_at
            unmoved = gripper_mask(self._profile) & (np.abs(joints - measured) < GRIPPER_UNMOVED)
            joints = np.where(unmoved, commanded, joints)
        self._guard = Guard(self._profile, joints, self._posture)
        self.token, self._expiry_ns = secrets.token_hex(8), None
        self._event(EventKind.ARM, f"armed by {operator}" if operator else "")
        return self.token

    def home(self, task: str) -> None:
        """Move the arms slowly to a task's `ready` joints. The grippers are left alone."""
        guard = self._idle_guard("go home")
        ready = self._profile.task(task).ready
        self._refuse("go home", f"the task {task} has no ready joints" * (len(ready) != len(self._joints)))
        self._home = np.where(gripper_mask(self._profile), guard.command.joints, ready)

    def start_episode(self, facts: EpisodeFacts, absolute: bool = False) -> None:
        """Hand the robot to the policy, or for a demonstration to the operator; `Takeover` explains `absolute`."""
        guard = self._idle_guard("start")
        episode = EpisodeState(self._profile, facts)
        self._refuse("start", self._state_fault, self._camera_fault)
        self._refuse("start", episode.posture_fault(self._posture))
        self._episode = episode
        if len(episode.task.ready) == len(self._joints):
            guard.rest = np.array(episode.task.ready)
        self._outbox += episode.announcement(self._clock())
        if facts.kind == Kind.DEMONSTRATION:
            self._hand_over(Source.DEMONSTRATION, absolute)
        else:
            self._hand_over(Source.POLICY)

    def end_episode(self, outcome: Outcome, reason: str = "", corrections_kept: bool = True) -> EpisodeFacts:
        """End the episode and hold. After a stop only `INVALID` can be given here; `reset` gives the others."""
        self._refuse("end", "no episode is open" * (not self._episode), self._stopped() * (outcome != Outcome.INVALID))
        return self._end(outcome, reason, corrections_kept)

    def take_over(self, absolute: bool = False) -> None:
        """Give the operator control, from the next call of `operate` on; `Takeover` explains `absolute`."""
        facts = self._running("take over")
        self._refuse("take over", "the operator is already in control" * bool(self._takeover))
        self._hand_over(Source.DEMONSTRATION if facts.kind == Kind.DEMONSTRATION else Source.CORRECTION, absolute)
        self._event(EventKind.TAKEOVER)

    def operate(self, target: Floats, time_ns: int | None = None) -> None:
        """Take the operator's target [action size], made at `time_ns` or now. It counts only during a takeover."""
        if self._takeover is not None:
            now_ns = self._clock()
            try:
                self._takeover.update(np.array(target, np.float64), min(time_ns or now_ns, now_ns))
            except Hazard as hazard:
                self.stop(str(hazard), hazard.origin)

    def release(self) -> None:
        """End a takeover. The robot holds until `resume` or another takeover."""
        self._refuse("release", "the operator is not in control" * (not self._takeover))
        self._hand_over(Source.NONE)
        self._event(EventKind.RELEASE)

    def resume(self) -> None:
        """Give control back to the policy, which starts from a fresh observation."""
        facts = self._running("resume")
        self._refuse(
            "resume",
            "a demonstration has no policy" * (facts.kind == Kind.DEMONSTRATION),
            "release the takeover first" * bool(self._takeover),
            "the policy is already in control" * (self.source == Source.POLICY),
        )
        self._hand_over(Source.POLICY)
        self._event(EventKind.RESUME)

    def stop(self, cause: str, origin: Origin = Origin.OPERATOR) -> None:
        """Hold the robot until `reset`. Never refused; a stopped robot keeps its first cause."""
        if self.stop_cause:
            return
        self.stop_cause = cause or "no cause given"
        self._hand_over(Source.NONE)
        if self._guard is not None and not self._state_fault:
            self._guard.hold(self._joints, self._posture)
        self._event(EventKind.STOP, self.stop_cause, origin)

    def reset(self, policy_at_fault: bool = False, corrections_kept: bool = True) -> EpisodeFacts | None:
        """Clear a stop and disarm. Returns the stopped episode: a failure if `policy_at_fault`, else unknown."""
        self._refuse("reset", "an episode is running; end it or stop" * bool(self._episode and not self.stop_cause))
        self._event(EventKind.RESET, "the policy caused the stop" * bool(policy_at_fault and self.stop_cause))
        outcome = Outcome.FAILURE if policy_at_fault else Outcome.UNKNOWN
        facts = self._end(outcome, f"safety stop: {self.stop_cause}", corrections_kept) if self._episode else None
        if self._guard is not None:
            self._left_at = self._guard.command.joints, self._joints
        self._hand_over(Source.NONE)
        self._guard, self.token, self.stop_cause = None, "", ""
        return facts

    def chunk_request(self) -> ChunkRequest | None:
        """The request that awaits the policy. Answered before the next `tick`, it costs no held tick."""
        if self.source != Source.POLICY or self._episode is None or self._episode.at_limit:
            return None
        return self._chunks.request(self._episode.facts, self._clock())

    def deliver(self, chunk: Chunk) -> str:
        """Take the policy's answer. Returns why it will not be executed, or nothing."""
        policy_id = self._episode.facts.policy_id if self._episode else ""
        try:
            return self._chunks.deliver(chunk, policy_id, self._clock(), scene_at_rest=self.frames == 0)
        except Hazard as hazard:
            self.stop(str(hazard), hazard.origin)
            return str(hazard)

    def tick(self) -> Step:
        """Decide one tick. An episode at its step limit ends here, so its last frame can still be judged a success."""
        now_ns = self._clock()
        if self._episode and self._episode.at_limit and not self.stop_cause:
            self._end(Outcome.FAILURE, f"reached the step limit of {self._episode.facts.step_limit}", True)
        moved = None
        if self._guard is not None and not self.stop_cause:
            try:
                self._check(self._guard, now_ns)
                moved = self._move(self._guard, now_ns)
            except Hazard as hazard:
                self.stop(str(hazard), hazard.origin)
        facts = self.episode
        if self._episode is not None:
            self._episode.frames += moved is not None
            self._outbox += self._episode.announcement(now_ns)
        self._expiry_ns = now_ns + self._profile.period_ns + self._timeouts.step_ns
        asked, chunk_id, chunk_index = moved or (self.last_action, 0, 0)
        step = Step(
            stamp_ns=now_ns,
            token=self.token,
            sequence=self._sequence,
            expiry_ns=self._expiry_ns,
            episode_id=facts.id if facts else "",
            source=self.source,
            held=moved is None,
            policy_id=facts.policy_id if facts and self.source == Source.POLICY else "",
            chunk_id=chunk_id,
            chunk_index=chunk_index,
            action_asked=asked,
            action_sent=self.last_action,
            joint_target=self._guard.command.joints if self._guard else _NOTHING,
        )
        self._sequence += 1
        self._outbox.append(step)
        return step

    def drain(self) -> list[Step | Event | Episode]:
        """The steps, events and episode facts since the last call, in order."""
        records, self._outbox = self._outbox, []
        return records

    def _check(self, guard: Guard, now_ns: int) -> None:
        if self._expiry_ns is not None and now_ns > self._expiry_ns:
            raise Hazard("the controller missed its ticks until its last step had expired", Origin.CONTROLLER)
        if self._state_fault:
            raise Hazard(self._state_fault, Origin.ROBOT)
        guard.check_tracking(self._joints)
        if self._episode is not None:
            if self._camera_fault:
                raise Hazard(self._camera_fault, Origin.ROBOT)
            if self._episode.facts.kind != Kind.DEMONSTRATION and (drift := self._episode.posture_fault(self._posture)):
                raise Hazard(f"the posture drifted: {drift}")

    def _move(self, guard: Guard, now_ns: int) -> ChunkAction | None:
        """Advance the guard's command. Returns what was asked, or None if the robot only holds."""
        if self._home is not None:
            before = guard.command.joints
            guard.move_joints(self._home, self._posture, HOME_SPEED_SHARE)
            if np.allclose(guard.command.joints, self._home, rtol=0, atol=1e-6):
                self._home = None
            elif np.allclose(guard.command.joints, before, rtol=0, atol=1e-6):
                raise Hazard("the way home leaves the workspace or a joint's range")
            return ChunkAction(guard.command.action, 0, 0)
        asked = None
        if self._takeover is not None:
            action = self._takeover.action(now_ns)
            asked = None if action is None else ChunkAction(action, 0, 0)
        elif self.source == Source.POLICY and self._episode is not None:
            asked = self._chunks.next_action(self._episode.facts, now_ns)
        if asked is not None:
            guard.move(asked.action, self._posture)
        return asked

    def _hand_over(self, source: Source, absolute: bool = False) -> None:
        """Every change of control passes here, so nothing from before it can be executed after it."""
        self._chunks.clear()
        self.source, self._takeover, self._home = source, None, None
        if source in (Source.DEMONSTRATION, Source.CORRECTION):
            timeout_ns = self._timeouts.operator_ns
            self._takeover = Takeover(self._profile, self.last_action, self._clock(), timeout_ns, absolute)

    def _end(self, outcome: Outcome, reason: str, corrections_kept: bool) -> EpisodeFacts:
        assert self._episode is not None
        ending = self._episode.ending(self._clock(), outcome, reason, corrections_kept)
        self._outbox.append(ending)
        self._episode = None
        self._hand_over(Source.NONE)
        return ending.facts

    def _event(self, kind: EventKind, cause: str = "", origin: Origin = Origin.OPERATOR) -> None:
        episode_id = self._episode.facts.id if self._episode else ""
        self._outbox.append(Event(self._clock(), kind, cause, origin, episode_id, self._sequence))

    def _stopped(self) -> str:
        return f"the robot is stopped ({self.stop_cause}); reset it" if self.stop_cause else ""

    def _idle_guard(self, verb: str) -> Guard:
        busy = "an episode is open" if self._episode else "the robot is going home" * self.homing
        self._refuse(verb, self._stopped(), "the robot is not armed" * (not self._guard), busy)
        assert self._guard is not None
        return self._guard

    def _running(self, verb: str) -> EpisodeFacts:
        self._refuse(verb, self._stopped(), "no episode is open" * (not self._episode))
        assert self._episode is not None
        return self._episode.facts

    @staticmethod
    def _refuse(verb: str, *objections: str) -> None:
        for objection in objections:
            if objection:
                raise PaveError(f"cannot {verb}: {objection}")

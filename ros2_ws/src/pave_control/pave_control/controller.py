"""Who is in control of the robot, and what each tick commands."""

from __future__ import annotations

import secrets
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pave_control.clocks import Clocks
from pave_control.episode_state import EpisodeState
from pave_control.execution.chunking import Chunking
from pave_control.execution.chunks import ChunkAction, ChunkExecutor
from pave_control.execution.motions import Home, Jog, Yield
from pave_control.last_episode import LastEpisode
from pave_control.outbox import Moment, Outbox
from pave_control.safety.command_layout import Grippers
from pave_control.safety.envelope import Envelope
from pave_control.safety.guard import Guard
from pave_control.safety.latch import DamagedLatch, Grip, Latch
from pave_control.teleop.buttons import Intent, OperatorButtons
from pave_control.teleop.takeover import Takeover, Target
from pave_core.arrays import Floats
from pave_core.episode import EpisodeFacts, EventKind, Kind, Outcome, Source
from pave_core.messages.values import Activity, Chunk, ChunkRequest, Episode, Event, Hazard, Origin, Step, refuse
from pave_core.profile import Profile

CLOCK_JUMP_NS = 100_000_000
YIELD_AFTER_NS = 400_000_000
"""The time that the arms take to come to rest. After it, any distance from their command is due to contact."""
_NOTHING: Floats = np.empty(0)


@dataclass(frozen=True)
class Timeouts:
    """How long the controller trusts the operator's input, and how long the driver trusts a step."""

    operator_ns: int = 100_000_000
    step_ns: int = 200_000_000
    """How long a step stays valid after the end of its own tick."""


class Controller:
    """The robot's state machine. It starts disarmed.

    Each tick the caller gives it the robot's state (`sense` or `lose_state`), calls `tick`, and publishes what `drain`
    returns and a new `open_request`. A request that cannot be granted raises `PaveError` and changes nothing.
    """

    def __init__(
        self, profile: Profile, clocks: Clocks, timeouts: Timeouts | None = None, dry_run: bool = False
    ) -> None:
        """Start disarmed. In a `dry_run` the robot is not expected to follow, and every episode is discarded."""
        self._profile = profile
        self._clocks = clocks
        self._timeouts = timeouts or Timeouts()
        self._dry_run = dry_run
        if profile.kinematics and profile.limits:
            Envelope(profile)  # It may read meshes, which is too slow for an arm request. Later ones reuse them.
        self.token = ""
        """The token of the present arming, which every step carries. It is empty while disarmed."""
        self.source = Source.NONE
        self.operator = ""
        self.watchdog: Callable[[], None] = lambda: None
        """A hook that runs on each tick on which the robot could move.

        It raises `Hazard` for faults that only the caller can see.
        """
        self._stop_causes: list[str] = []
        self._guard: Guard | None = None
        self._episode: EpisodeState | None = None
        self._last_episode: LastEpisode | None = None
        self._motion: Takeover | Home | Jog | Yield | None = None
        self._yield_at_ns: int | None = None
        self._buttons = OperatorButtons(self._timeouts.operator_ns)
        self._chunks = ChunkExecutor(profile, clocks)
        self._grippers = Grippers.of(profile)
        self._grip = Grip()
        self._orphan_id = ""
        """The id of an episode that an earlier controller left open.

        Its bag is closed, so later events of it reach only the safety log.
        """
        self._joints = self._posture = self._chassis = _NOTHING
        self._state_fault = "the robot's state has not arrived"
        self._camera_fault = ""
        self._ticked_ns: tuple[int, int] | None = None
        self._outbox = Outbox(profile, self._timeouts.step_ns)

    @property
    def stop_cause(self) -> str:
        """The cause of the first stop since the last reset; empty if the robot is not stopped."""
        return self._stop_causes[0] if self._stop_causes else ""

    @property
    def episode(self) -> EpisodeFacts | None:
        """The open episode. A stop leaves it open until the reset."""
        return self._episode.facts if self._episode else None

    @property
    def frames(self) -> int:
        """The number of frames in the open episode. Ticks on which the robot only held do not count."""
        return self._episode.frames if self._episode else 0

    @property
    def sensing_fault(self) -> str:
        """What is wrong with the robot's state or cameras; empty if nothing is."""
        return self._state_fault or self._camera_fault

    @property
    def last_action(self) -> Floats:
        """The action that was last sent to the robot; empty while disarmed."""
        return self._guard.action if self._guard else _NOTHING

    @property
    def activity(self) -> Activity:
        """What the robot is doing, in one word."""
        if self.stop_cause:
            return Activity.STOPPED
        if self._episode:
            return Activity.EPISODE
        if self._guard is None:
            return Activity.DISARMED
        still = Activity.OUTSIDE_LIMITS if self._guard.outside else Activity.IDLE
        return _MOTIONS.get(type(self._motion), still)

    @property
    def latch(self) -> Latch:
        """The state to store on disk, from which a restarted controller continues."""
        episode_id = self._episode.facts.id if self._episode else self._orphan_id
        return Latch(armed=bool(self.token), stop_cause=self.stop_cause, episode_id=episode_id, grip=self._grip)

    def restore(self, latch: Latch) -> None:
        """Continue from an earlier controller's latch. The robot is stopped if it was left stopped or armed."""
        self._grip = latch.grip
        self._orphan_id = latch.episode_id
        if latch.stop_cause:
            self._stop_causes.append(latch.stop_cause)
            if isinstance(latch, DamagedLatch):  # An earlier controller has logged every other stop.
                self._event(EventKind.STOP, self.stop_cause, Origin.CONTROLLER)
        elif latch.armed:
            self._stop_causes.append("the controller ended while the robot was armed")
            self._event(EventKind.STOP, self.stop_cause, Origin.CONTROLLER)

    def sense(self, joints: Floats, posture: Floats, camera_fault: str = "", chassis: Floats = _NOTHING) -> None:
        """Update the robot's measured state. A value that is not finite makes the state unknown.

        Args:
            joints: The state joints, in the profile's order.
            posture: The posture joints, in rad.
            camera_fault: What is wrong with the cameras; empty if nothing is.
            chassis: The chassis's odometry, if the robot has any.
        """
        if not all(np.isfinite(values).all() for values in (joints, posture, chassis)):
            self.lose_state("the robot's state is not finite")
            return
        self._joints, self._posture, self._chassis = (np.array(v, np.float64) for v in (joints, posture, chassis))
        self._state_fault = ""
        self._camera_fault = camera_fault

    def lose_state(self, cause: str) -> None:
        """Mark the robot's state as unknown until the next `sense`."""
        self._state_fault = cause

    def check_arm(self) -> None:
        """Raise `PaveError` if the robot is stopped or already armed, or if its state is unknown."""
        refuse("arm", self._stopped())
        if self.token:
            refuse("arm", "already armed")
        refuse("arm", self._state_fault)

    def arm(self, token: str = "") -> str:
        """Take command of the robot where it stands, and return the token, which the driver must have too.

        A new token is made if none is given.
        """
        self.check_arm()
        self._guard = Guard(self._profile, self._grip.keeping(self._joints, self._grippers), self._posture)
        self.token = token or new_token()
        self._ticked_ns = None
        self._event(EventKind.ARM, "a dry run" if self._dry_run else "")
        return self.token

    def home(self, task: str) -> None:
        """Move the arms slowly to a task's `ready` joints. The grippers are left alone."""
        self.check_idle("go home")
        settings = self._profile.task(task)
        if not settings.ready:
            refuse("go home", f"the task {task} has no ready joints")
        self._event(EventKind.HOME, task)
        guard = self._armed("go home")
        self._hand_over(Source.NONE, Home(guard, np.array(settings.ready)))
        guard.use(settings)

    def check_idle(self, verb: str) -> None:
        """Raise `PaveError` unless the robot is armed, inside its limits and idle. `verb` names what is refused."""
        self._inside_limits(verb)
        if self._episode:
            refuse(verb, "an episode is open")
        refuse(verb, self._moving())

    def start_episode(self, facts: EpisodeFacts, chunking: Chunking | None = None) -> None:
        """Open an episode and hand the robot to the policy. In a demonstration the robot holds until a takeover."""
        self.check_idle("start")
        if self._dry_run:
            facts = facts.model_copy(update={"outcome": Outcome.DISCARDED, "reason": "a dry run"})
        episode = EpisodeState(self._profile, facts, self._chassis)
        refuse("start", self.sensing_fault)
        refuse("start", episode.posture_fault(self._posture, self._chassis))
        self._episode = episode
        self._chunks.chunking = chunking or Chunking()
        if self._guard is not None:
            self._guard.use(episode.task)
        self._outbox.add_facts(episode.announcement(self._clocks.stamp()))
        self._hand_over(Source.NONE if facts.kind == Kind.DEMONSTRATION else Source.POLICY)

    def end_episode(self, outcome: Outcome, reason: str = "", corrections_kept: bool = True) -> EpisodeFacts:
        """End the open episode, hold the robot, and return the episode's final facts.

        After a stop, only an outcome that excludes the episode is accepted here; `reset` gives the others.
        """
        if not self._episode:
            refuse("end", "no episode is open")
        if not outcome.excluded:
            refuse("end", self._stopped())
        if outcome == Outcome.INVALID and not reason.strip():
            refuse("end", "say what was wrong with the hardware")
        return self._end(outcome, reason, corrections_kept)

    def discard(self, reason: str = "", episode_id: str = "") -> EpisodeFacts:
        """Mark the open episode, or else the last one, as never to be used, and return its facts.

        If `episode_id` is given and names another episode, the request is refused.
        """
        if self._check_newest("discard", episode_id).kind == Kind.EVALUATION and not reason.strip():
            refuse("discard", "a trial is struck only with a reason")
        if self._episode:
            return self._end(Outcome.DISCARDED, reason, False)
        assert self._last_episode is not None
        if not self._dry_run:  # That has been discarded from its start, and keeps its reason.
            self._last_episode.discard(reason)
        return self._announce_last()

    def restore_episode(self, episode_id: str = "", outcome: Outcome | None = None) -> EpisodeFacts:
        """Undo the last episode's discard, or its ending as invalid. See `LastEpisode.restore` for `outcome`."""
        self._check_newest("restore", episode_id)
        if self._episode:
            refuse("restore", "an episode is open")
        if self._dry_run:
            refuse("restore", "a dry run's episodes are never used")
        assert self._last_episode is not None
        self._last_episode.restore(outcome)
        return self._announce_last()

    def button(self, device: str, held: str, stamp_ns: int = 0) -> None:
        """Handle a device's report of its held button. A fresh press takes over or jogs, until the device lets go.

        `held` is a `Held` value, or empty if no button is down. A `stamp_ns` of 0 means now.
        """
        intent = self._buttons.read(device, held, self._clocks.steady_at(stamp_ns))
        if self._buttons.lets_go(device, held):
            self.release()
        if intent == Intent.HOLD:
            self._interrupt(device, "")
        elif intent == Intent.DOUBTFUL_TAKE_OVER:
            self._interrupt(device, "the press may have been a repeat; press again")
        elif intent != Intent.NOTHING:
            if self._buttons.is_held:
                refuse(held.replace("_", " "), "another device is held")
            if intent == Intent.JOG:
                self._jog()
            else:
                self._take_over(False, device)
            self._buttons.grant(device, held)

    def take_over(self, absolute: bool = False) -> None:
        """Give control to a program that sends targets through `operate`. See `Takeover` for `absolute`."""
        if isinstance(self._motion, Takeover):
            refuse("take over", "the operator is already in control")
        self._take_over(absolute, "")

    def operate(self, target: Target) -> None:
        """Pass the operator's target to the takeover, if there is one. An unusable target stops the robot."""
        if isinstance(self._motion, Takeover):
            try:
                self._motion.update(target)
            except Hazard as hazard:
                self.stop(str(hazard), hazard.origin)

    def release(self) -> None:
        """End a takeover, a jog or a move home, and hold the robot."""
        if not self._moving():
            refuse("release", "the operator is not in control")
        self._event(EventKind.RELEASE)
        self._hold()

    def resume(self) -> None:
        """Give control back to the policy, which starts from a fresh observation."""
        refuse("resume", self._stopped())
        if self.episode is None:
            refuse("resume", "no episode is open")
        elif self.episode.kind == Kind.DEMONSTRATION:
            refuse("resume", "a demonstration has no policy")
        elif isinstance(self._motion, Takeover):
            refuse("resume", "release the takeover first")
        elif self.source == Source.POLICY:
            refuse("resume", "the policy is already in control")
        self._event(EventKind.RESUME)
        self._hand_over(Source.POLICY)

    def stop(self, cause: str, origin: Origin = Origin.OPERATOR, anew: bool = False) -> None:
        """Hold the robot until `reset`. This is never refused.

        The step that reports the stop is made at once, not at the next tick. A cause that was already given since the
        last reset makes no new event, unless `anew` says that it has happened again.
        """
        cause = cause or "no cause given"
        first = not self._stop_causes
        if anew or cause not in self._stop_causes:
            self._stop_causes.append(cause)
            self._event(EventKind.STOP, cause, origin)
            self._hand_over(Source.NONE)
        if first:
            self._outbox.add_stopped_step(self._moment(self._clocks.stamp()))

    def reset(self, policy_at_fault: bool | None = None, corrections_kept: bool = True) -> EpisodeFacts | None:
        """Clear a stop and disarm. Return the episode that the stop interrupted, if there is one.

        That episode ends as a failure if `policy_at_fault`, and otherwise with an unknown outcome. `policy_at_fault` is
        required unless the episode is a demonstration, which never ends as a failure here.
        """
        facts = self.episode
        by_policy = bool(facts and facts.kind != Kind.DEMONSTRATION)
        if facts and not self.stop_cause:
            refuse("reset", "an episode is running; end it or stop")
        if by_policy and policy_at_fault is None:
            refuse("reset", "say whether the policy caused the stop")
        by_policy |= bool(self._orphan_id) and policy_at_fault is not None
        blamed = by_policy and bool(policy_at_fault)
        self._event(
            EventKind.RESET, f"the policy {'caused' if blamed else 'did not cause'} the stop" if by_policy else ""
        )
        if facts:
            outcome = Outcome.FAILURE if blamed else Outcome.UNKNOWN
            facts = self._end(outcome, f"safety stop: {self.stop_cause}", corrections_kept)
        self._hand_over(Source.NONE)
        self._guard = None
        self.token = ""
        self._stop_causes = []
        self._orphan_id = ""
        return facts

    @property
    def open_request(self) -> ChunkRequest | None:
        """The chunk request that the policy has yet to answer, if there is one."""
        return self._chunks.open_request

    def chunk_request(self) -> ChunkRequest | None:
        """Return the request that the next `tick` would have open, making it now if it is due.

        In lock step, answering it before that tick saves a held tick.
        """
        if self.source != Source.POLICY or self._episode is None or self._episode.at_limit:
            return None
        return self._chunks.request(self._episode.facts)

    def deliver(self, chunk: Chunk) -> str:
        """Queue the policy's answer. Return why it will not be executed, or an empty string if it will."""
        policy_id = self._episode.facts.policy_id if self._episode else ""
        try:
            return self._chunks.deliver(chunk, policy_id, scene_at_rest=self.frames == 0)
        except Hazard as hazard:
            self.stop(str(hazard), hazard.origin)
            return str(hazard)

    def tick(self, stamp_ns: int | None = None) -> Step:
        """Run the tick that began at `stamp_ns` (by default, now), and return its step.

        An episode at its step limit ends only here, so that its last frame can still be judged a success.
        """
        if self._episode and self._episode.at_limit and not self.stop_cause:
            self._end(Outcome.FAILURE, f"reached the step limit of {self._episode.facts.step_limit}", True)
        stamp_ns = self._clocks.stamp() if stamp_ns is None else stamp_ns
        moved = None
        fault = ""
        if (self._guard or self._episode) and not self.stop_cause:
            try:
                fault = self._check()
                moved = self._move()
            except Hazard as hazard:
                self.stop(str(hazard), hazard.origin)
        else:
            self._ticked_ns = None
        # Only while the command is really in force: during a stop, someone may open a gripper by other means.
        if self._guard is not None and not (self.stop_cause or self._dry_run):
            self._grip = Grip.of(self._guard.command.joints, self._joints, self._grippers)
        if self._episode is not None:
            if moved is not None:
                self._episode.frames += 1
            self._outbox.add_facts(self._episode.announcement(stamp_ns))
        return self._outbox.add_step(self._moment(stamp_ns), moved, fault)

    def drain(self) -> list[Step | Event | Episode]:
        """Return the steps, events and episode facts that were made since the last call, in order."""
        return self._outbox.drain()

    def _check(self) -> str:
        """Raise `Hazard` if the robot must stop. Return why this tick's frame must not be trained on, if anything."""
        steady_ns = self._clocks.steady()
        self._check_clocks(steady_ns)
        if self._state_fault:
            raise Hazard(self._state_fault, Origin.ROBOT)
        if self._camera_fault and self._episode:
            raise Hazard(self._camera_fault, Origin.ROBOT)
        self.watchdog()
        self._buttons.check_holder(steady_ns)
        if self._guard is not None:
            self._guard.sense(self._guard.command.joints if self._dry_run else self._joints, self._posture)
            self._guard.check_tracking()
        drift = self._episode.posture_fault(self._posture, self._chassis) if self._episode else ""
        if drift and self.episode and self.episode.kind != Kind.DEMONSTRATION:
            raise Hazard(f"the posture drifted: {drift}")
        return "the posture is not the task's" if drift else ""

    def _check_clocks(self, steady_ns: int) -> None:
        """Raise `Hazard` if the last tick is too long ago, or the wall clock has jumped since."""
        last_tick = self._ticked_ns
        stamp_ns = self._clocks.stamp()
        self._ticked_ns = steady_ns, stamp_ns
        if last_tick is None:
            return
        last_steady_ns, last_stamp_ns = last_tick
        elapsed_ns = steady_ns - last_steady_ns
        if elapsed_ns > self._profile.period_ns + self._timeouts.step_ns:
            raise Hazard("the controller missed its ticks until its last step had expired", Origin.CONTROLLER)
        jump_ns = stamp_ns - last_stamp_ns - elapsed_ns
        if abs(jump_ns) > CLOCK_JUMP_NS:
            raise Hazard(f"this computer's clock jumped by {jump_ns / 1e9:.1f} s", Origin.CONTROLLER)

    def _move(self) -> ChunkAction | None:
        """Advance the guard's command, and return the action that was asked for, or None if the robot only holds."""
        guard = self._armed("move")
        if self._yield_at_ns is not None and self._clocks.steady() >= self._yield_at_ns:
            self._hand_over(Source.NONE, Yield(guard, self._joints))
        motion = self._motion
        if isinstance(motion, Takeover):
            asked = motion.advance()
            return None if asked is None else ChunkAction(asked, 0, 0)
        if motion is not None:
            if motion.advance():
                self._hand_over(Source.NONE)
            return None if isinstance(motion, Yield) else ChunkAction(guard.action, 0, 0)
        if self.source != Source.POLICY or self._episode is None:
            return None
        row = self._chunks.next_action(self._episode.facts)
        if row is None:
            return None
        if self._profile.space == "tool":
            guard.move_tools(row.action)
        else:
            guard.move_joints(row.action)
        return row

    def _interrupt(self, device: str, cause: str) -> None:
        """End the present motion, unless a held button keeps it going. It is logged as a takeover of no length."""
        is_in_motion = self.source != Source.NONE or self._moving()
        if is_in_motion and not self._buttons.is_held:
            self._event(EventKind.TAKEOVER, device)
            self._event(EventKind.RELEASE, cause)
            self._hold()

    def _jog(self) -> None:
        """Start to bring the arms back inside the limits."""
        guard = self._armed("jog")
        if not guard.outside:
            refuse("jog", "the arms are inside the limits")
        refuse("jog", self._moving())
        if self._episode:
            refuse("jog", "an episode is open")
        self._event(EventKind.JOG, guard.outside)
        self._hand_over(Source.NONE, Jog(guard))

    def _take_over(self, absolute: bool, device: str) -> None:
        guard = self._armed("take over") if self._episode else self._inside_limits("take over")
        facts = self.episode
        self._event(EventKind.TAKEOVER, device)
        source = Source.CORRECTION if facts and facts.kind != Kind.DEMONSTRATION else Source.DEMONSTRATION
        timeout_ns = self._timeouts.operator_ns
        self._hand_over(source, Takeover(self._profile, guard, self._clocks, timeout_ns, absolute, device))

    def _hand_over(self, source: Source, motion: Takeover | Home | Jog | Yield | None = None) -> None:
        """Change who is in control. Every change goes through here, so no action from before it runs after it."""
        self._chunks.clear()
        self._buttons.revoke()
        self.source = source
        self._motion = motion
        self._yield_at_ns = None

    def _hold(self) -> None:
        self._hand_over(Source.NONE)
        self._yield_at_ns = self._clocks.steady() + self._profile.period_ns + YIELD_AFTER_NS

    def _end(self, outcome: Outcome, reason: str, corrections_kept: bool) -> EpisodeFacts:
        assert self._episode is not None
        ending = self._episode.ending(self._clocks.stamp(), outcome, reason, corrections_kept)
        self._outbox.add_facts([ending])
        self._episode = None
        self._last_episode = LastEpisode(ending.facts, stopped=bool(self.stop_cause))
        self._hold()
        return ending.facts

    def _check_newest(self, verb: str, episode_id: str) -> EpisodeFacts:
        """Return the open episode, or else the last. Refuse if `episode_id` is given and names another."""
        newest = self._episode or self._last_episode
        if newest is None:
            refuse(verb, "there has been no episode")
        assert newest is not None
        if episode_id not in ("", newest.facts.id):
            refuse(verb, f"the episode {episode_id} is not the newest")
        return newest.facts

    def _announce_last(self) -> EpisodeFacts:
        assert self._last_episode is not None
        self._outbox.add_facts([Episode(self._clocks.stamp(), self._last_episode.facts)])
        return self._last_episode.facts

    def _event(self, kind: EventKind, cause: str = "", origin: Origin = Origin.OPERATOR) -> None:
        self._outbox.add_event(self._moment(self._clocks.stamp()), kind, cause, origin)

    def _moment(self, stamp_ns: int) -> Moment:
        return Moment(
            stamp_ns=stamp_ns,
            token=self.token,
            source=self.source,
            operator=self.operator,
            stopped=bool(self.stop_cause),
            episode=self.episode,
            orphan_id=self._orphan_id,
            joints=self._joints,
            posture=self._posture,
            action=self.last_action,
            command=self._guard.command.joints if self._guard else _NOTHING,
        )

    def _stopped(self) -> str:
        return f"the robot is stopped ({self.stop_cause}); reset it" if self.stop_cause else ""

    def _moving(self) -> str:
        activity = _MOTIONS.get(type(self._motion))
        return f"the robot is busy ({activity})" if activity else ""

    def _armed(self, verb: str) -> Guard:
        refuse(verb, self._stopped())
        if not self._guard:
            refuse(verb, "the robot is not armed")
        assert self._guard is not None
        return self._guard

    def _inside_limits(self, verb: str) -> Guard:
        guard = self._armed(verb)
        if guard.outside:
            refuse(verb, f"{guard.outside}; hold the jog button to bring it back")
        return guard


_MOTIONS: dict[type, Activity] = {Takeover: Activity.TAKEOVER, Home: Activity.HOMING, Jog: Activity.JOGGING}


def new_token() -> str:
    """Return a new random token, which tells one arming from all earlier ones."""
    return secrets.token_hex(8)

"""Whole episodes on the twin in lock step: demonstrations, supervised rollouts and evaluation trials."""

from __future__ import annotations

import uuid
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pave_control.controller import Controller
from pave_control.episode_state import new_episode
from pave_control.execution.chunking import Chunking
from pave_control.execution.motion_figures import Motion, measure_motion
from pave_control.teleop.takeover import Target
from pave_core.arrays import Floats
from pave_core.episode import Condition, EpisodeFacts, Kind, Outcome, Platform, Source
from pave_core.errors import PaveError
from pave_core.io.files import key_of
from pave_core.messages.values import Step
from pave_core.policies.protocol import LoadedPolicy
from pave_core.profile import Profile
from pave_core.seeds import layout_group
from pave_sim.looks.look import Look
from pave_sim.looks.variation import Variation
from pave_sim.operators.demonstrator import Demonstrator, HumanLike
from pave_sim.operators.progress import Progress
from pave_sim.operators.supervisor import SUPERVISOR_VERSION, Supervisor
from pave_sim.runner.disturbances import Mishap, maybe_push, scatter_arms
from pave_sim.runner.lockstep import LockStep
from pave_sim.runner.truth import Truth
from pave_sim.task import DEFAULT_TASK, Judge, Layout, Scene
from pave_sim.twin import Twin

_HUMAN_LIKE_LIMITS = 2
"""A slow demonstration is still a good one, so it may take this many step limits."""


@dataclass(frozen=True)
class Plan:
    """The settings of one episode. The same plan and policy give the same episode."""

    kind: Kind
    seed: int
    """The seed of the layout, the disturbances and the policy's noise."""
    round: int = 0
    disturbed: bool = False
    """Whether to scatter the arms at the start and push them now and then, so that the data holds recoveries."""
    mishap: bool = False
    """Whether to spoil one grasp, or to let slip what an arm carries."""
    assisted: bool = False
    """Whether the scripted operator takes over when the policy goes wrong."""
    unrelated_stop_at: int | None = None
    """The frame at which the operator stops the robot for a cause that is not the policy's."""
    condition: Condition = Condition.POSITIVE
    chunking: Chunking | None = None
    """How the policy's chunks are executed. None means the policy's default."""
    delay_ms: float = 0
    """A delay that is added to each inference. At 0, the policy answers within the tick."""
    swapped: bool = False
    """Whether to ask for the opposite result on the same layout. It needs the task's `controls`."""
    other_images: bool = False
    """Whether to show the policy a table whose bodies lie elsewhere. It needs the task's `controls`."""
    script: tuple[tuple[float, ...], ...] = ()
    """Actions for a demonstration to replay, after which it ends with the outcome unknown."""
    variation: Variation = Variation.NONE
    demonstrator: Demonstrator = Demonstrator.EXPERT
    """The style of a demonstration. Corrections are always the expert's."""


@dataclass(frozen=True)
class TwinEpisode:
    """The result of one episode on the twin."""

    plan: Plan
    facts: EpisodeFacts
    actions: Floats
    """The actions [frames, 14], as they were sent."""
    rescued: bool
    stopped: bool
    arrangement: dict[str, str]
    """Where the task's bodies ended, by name."""
    motion: Motion
    group: str
    measures: dict[str, float]
    truth: Truth


class Runner:
    """Runs episodes one after another on one twin."""

    def __init__(
        self, profile: Profile, policy: LoadedPolicy | None = None, task: str = DEFAULT_TASK, look: Look = Look.PLAIN
    ) -> None:
        if profile.space != "tool":
            raise PaveError(f"profile {profile.name}: the scripted operator needs space: tool")
        self.twin = Twin(profile, task, look=look)
        self._look = look
        self._profile = profile
        self._policy = policy
        self._operator = self.twin.task.operator(profile)
        self._other: Twin | None = None

    def run(self, plan: Plan, bag: Path | None = None, on_tick: Callable[[], None] | None = None) -> TwinEpisode:
        """Run one episode and return its result. Record it in the folder `bag`, and call `on_tick` after each tick.

        Both `bag` and `on_tick` are optional.
        """
        pushes = np.random.default_rng([plan.seed, 1])
        noise = np.random.default_rng([plan.seed, 2])
        layout = self._lay_table(plan, pushes)
        chunking = (plan.chunking or Chunking.choose(self._policy.interface)) if self._policy else None
        shown = self._other if plan.other_images else None
        rig = LockStep(self._profile, self.twin, self._facts(plan, layout), bag, shown, chunking)
        rate_hz = self._profile.rate_hz
        progress = Progress(self._operator, layout, rate_hz)
        supervisor = Supervisor(rate_hz, np.random.default_rng([plan.seed, 4]))
        person = HumanLike(layout, rate_hz, np.random.default_rng([plan.seed, 5])) if _human_like(plan) else None
        mishap = Mishap(layout, rate_hz, pushes) if plan.mishap else None
        judge = Judge(rate_hz)
        steps: list[Step] = []
        pausing: list[bool] = []
        while True:
            scene = self.twin.scene()
            succeeded = judge.succeeded(scene)
            facts = self._ending(rig, plan, scene, succeeded)
            if facts:
                break
            state = rig.state()
            progress.observe(scene, state)
            if plan.assisted:
                _hand_over(rig.controller, supervisor.wants_control(progress.seen_work_m, progress.setback[-1]))
            if person is None:
                self._act(rig, plan, scene, state, noise)
                pausing.append(False)
            else:
                command = person.command(self._operator.action(scene, state), state)
                rig.controller.operate(Target(command.action))
                pausing.append(command.pausing)
                if command.fumbling_arm is not None:
                    progress.accident(command.fumbling_arm)
            if plan.disturbed:
                maybe_push(self.twin, state, rate_hz, pushes)
            if mishap is not None and mishap.tick(self.twin, scene, state):
                progress.accident(mishap.arm)
            steps.append(rig.tick())
            if on_tick is not None:
                on_tick()
        rig.close()
        is_frame = np.array([not step.held for step in steps], dtype=bool)
        return TwinEpisode(
            plan=plan,
            facts=facts,
            actions=np.array([step.action_sent for step in steps if not step.held]),
            rescued=any(step.source == Source.CORRECTION for step in steps),
            stopped=not rig.controller.token,
            arrangement=self.twin.task.arrangement(scene),
            motion=measure_motion(steps),
            group=layout.group,
            measures=scene.measures(),
            truth=Truth(
                work_left_m=np.array(progress.work_left_m, dtype=np.float64)[is_frame],
                setback=np.array(progress.setback, dtype=bool)[is_frame],
                pausing=np.array(pausing, dtype=bool)[is_frame],
            ),
        )

    def _lay_table(self, plan: Plan, pushes: np.random.Generator) -> Layout:
        task = self.twin.task
        layout = task.draw_layout(plan.seed)
        if plan.swapped:
            layout = task.required_controls().opposite(layout)
        self.twin.looks.vary(plan.variation, plan.seed)
        self.twin.reset(layout)
        if plan.disturbed:
            scatter_arms(self.twin, pushes)
        if plan.other_images:
            self._other = self._other or Twin(self._profile, task.name, look=self._look)
            self._other.looks.vary(plan.variation, plan.seed)
            self._other.reset(task.required_controls().rearranged(layout))
        return layout

    def _facts(self, plan: Plan, layout: Layout) -> EpisodeFacts:
        policy_id = self._policy.id if self._policy and plan.kind != Kind.DEMONSTRATION else ""
        task = self.twin.task.name
        facts = new_episode(self._profile, plan.kind, task, layout.instruction, Platform.TWIN, policy_id, plan.round)
        # An episode that is run again is a copy, and so must not count twice or land in another fold.
        given = vars(plan) | {"task": task} | self._look.key
        # The default variation, task and demonstrator stay out of the hash, because stored episodes' ids depend on it.
        given = {key: value for key, value in given.items() if value not in (Variation.NONE, DEFAULT_TASK)}
        if not _human_like(plan):
            del given["demonstrator"]
        if plan.assisted:
            given["supervisor"] = SUPERVISOR_VERSION
        repeatable_id = uuid.uuid5(uuid.NAMESPACE_OID, key_of(given, policy_id, self._profile))
        return facts.model_copy(update={"id": str(repeatable_id), "group": layout_group(task, plan.seed)})

    def _act(self, rig: LockStep, plan: Plan, scene: Scene, state: Floats, noise: np.random.Generator) -> None:
        controller = rig.controller
        if plan.script:
            controller.operate(Target(np.array(plan.script[controller.frames])))
        elif controller.source != Source.POLICY:
            controller.operate(Target(self._operator.action(scene, state)))
        elif self._policy is not None and (request := rig.request()):
            observation = rig.observation()
            chunk = self._policy.act(observation, request.instruction, noise, plan.condition, request.committed)
            delay_ns = round(plan.delay_ms * 1e6)
            rig.deliver(request.answer(self._policy.id, rig.now_ns, observation, chunk, delay_ns), delay_ns)

    def _ending(self, rig: LockStep, plan: Plan, scene: Scene, succeeded: bool) -> EpisodeFacts | None:
        """End the episode if it is over, and return its final facts. Return None while it goes on."""
        controller = rig.controller
        unrelated = controller.frames == plan.unrelated_stop_at and not controller.stop_cause
        cause = "someone reached into the workspace" if unrelated else scene.hopeless()
        if cause:
            controller.stop(cause)
        if controller.stop_cause:
            rig.tick()
            return controller.reset(policy_at_fault=not unrelated)
        if succeeded:
            return controller.end_episode(Outcome.SUCCESS)
        if plan.script and controller.frames == len(plan.script):
            return controller.end_episode(Outcome.UNKNOWN, "the script ended")
        step_limit = self._profile.task(self.twin.task.name).step_limit
        if _human_like(plan):
            step_limit *= _HUMAN_LIKE_LIMITS
        if controller.frames >= step_limit:
            return controller.end_episode(Outcome.FAILURE, "reached the step limit")
        return None


def _human_like(plan: Plan) -> bool:
    return plan.kind == Kind.DEMONSTRATION and plan.demonstrator == Demonstrator.HUMAN_LIKE


def _hand_over(controller: Controller, to_operator: bool) -> None:
    if to_operator and controller.source == Source.POLICY:
        controller.take_over(absolute=True)
    elif not to_operator and controller.source == Source.CORRECTION:
        controller.release()
        controller.resume()

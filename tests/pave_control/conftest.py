"""A controller and a follower around ideal servos, on a clock that the test turns."""

import numpy as np
import pytest

from pave_control.clocks import Clocks
from pave_control.controller import Controller
from pave_control.episode_state import new_episode
from pave_control.follower import Follower
from pave_control.teleop.takeover import Target
from pave_core.episode import Kind, Platform
from pave_core.errors import InvalidFrameError
from pave_core.messages.values import Episode, Event, Step
from pave_core.observation import Observation
from pave_core.profile import load_profile

POLICY = "a-policy"
COMMAND_NS = 10_000_000


class Rig:
    def __init__(self, step_limit=60, limits=None, task=None, make=Controller, **changes):
        profile = load_profile("s1_demo")
        task = profile.task("tabletop").model_copy(update={"step_limit": step_limit, **(task or {})})
        changes |= {"tasks": {"tabletop": task}, "limits": profile.limits.model_copy(update=limits or {})}
        self.profile = profile.model_copy(update=changes)
        self.now_ns = 1_700_000_000_000_000_000
        self.joints, self.posture = np.array(task.ready), np.array(list(task.posture.values()))
        self.camera_fault, self.jammed = "", False
        self.chassis, self.clock_error_ns = np.zeros(3), 0
        self.clocks = Clocks(lambda: self.now_ns + self.clock_error_ns, lambda: self.now_ns)
        self.controller = make(self.profile, self.clocks)
        self.follower = Follower(self.profile, self.clocks, self._measure)
        self.driver_sensing_fault = ""
        self.records, self.commands = [], []
        """What the robot was sent every 10 ms, or None."""
        self.sense()

    def _measure(self):
        if self.driver_sensing_fault:
            raise InvalidFrameError(self.driver_sensing_fault)
        return self.joints

    def sense(self):
        self.controller.sense(self.joints, self.posture, self.camera_fault, self.chassis)

    def arm(self):
        self.controller.check_arm()
        self.follower.disarm()
        while not self.follower.at_rest:
            self.drive(1)
        self.sense()
        self.follower.arm(self.controller.arm())

    def facts(self, kind=Kind.ROLLOUT):
        policy_id = "" if kind == Kind.DEMONSTRATION else POLICY
        return new_episode(self.profile, kind, "tabletop", "tidy up", Platform.TWIN, policy_id)

    def start(self, kind=Kind.ROLLOUT, absolute=False, chunking=None):
        if not self.controller.token:
            self.arm()
        self.controller.start_episode(self.facts(kind), chunking)
        if kind == Kind.DEMONSTRATION:
            self.controller.take_over(absolute)
        return self

    def rising(self, count=5, step_m=0.01):
        """Actions that lift the left tool from where it is."""
        actions = np.tile(self.controller.last_action, (count, 1))
        actions[:, 2] += step_m * np.arange(1, count + 1)
        return actions

    def chunk(self, actions):
        observation = Observation(
            {}, self.joints, self.posture, self.joints, (("/joints", self.now_ns),), self.profile.frame
        )
        request, actions = self.controller.chunk_request(), np.array(actions)
        actions.flat[: request.committed.size] = request.committed
        return request.answer(POLICY, self.now_ns, observation, actions)

    def answer(self, actions):
        return self.controller.deliver(self.chunk(actions))

    def tick(self, count=1):
        for _ in range(count):
            step = self.controller.tick()
            self._all(Step)
            self.drive(self.profile.period_ns // COMMAND_NS)
            self.sense()
        return step

    def drive(self, count):
        for _ in range(count):
            self.now_ns += COMMAND_NS
            self.commands.append(command := self.follower.command())
            if command is not None and not self.jammed:
                self.joints = command

    def hold(self, held, count=1, device="pad"):
        for _ in range(count):
            self.controller.button(device, held)
            step = self.tick()
        return step

    def operate(self, target, count=1, **fields):
        for _ in range(count):
            if fields.get("device"):
                self.controller.button(fields["device"], "take_over")
            self.controller.operate(Target(np.array(target, float), **fields))
            step = self.tick()
        return step

    def _all(self, record_type):
        for record in self.controller.drain():
            self.records.append(record)
            if isinstance(record, Step):
                self.follower.accept(record)
        return [record for record in self.records if isinstance(record, record_type)]

    @property
    def frames(self):
        return [step for step in self._all(Step) if not step.held]

    @property
    def events(self):
        return self._all(Event)

    @property
    def announced(self):
        return [episode.facts for episode in self._all(Episode)]


@pytest.fixture(scope="session")
def make_rig():
    return Rig


@pytest.fixture
def rig():
    return Rig()

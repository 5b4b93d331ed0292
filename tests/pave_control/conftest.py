"""A controller and a follower around ideal servos, on a clock that the test turns."""

import numpy as np
import pytest

from pave_control.controller import Controller
from pave_control.episode_state import new_episode
from pave_control.follower import Follower
from pave_control.records import Episode, Event, Step
from pave_core.episode import Kind, Platform
from pave_core.observation import Observation
from pave_core.profile import load_profile

POLICY = "a-policy"


class Rig:
    def __init__(self, step_limit=60, limits=None, **changes):
        profile = load_profile("s1_demo")
        task = profile.task("tabletop").model_copy(update={"step_limit": step_limit})
        changes |= {"tasks": {"tabletop": task}, "limits": profile.limits.model_copy(update=limits or {})}
        self.profile = profile.model_copy(update=changes)
        self.now_ns = 1_700_000_000_000_000_000
        self.joints, self.posture = np.array(task.ready), np.array(list(task.posture.values()))
        self.camera_fault, self.jammed = "", False
        self.controller = Controller(self.profile, lambda: self.now_ns)
        self.follower = Follower(self.profile, lambda: self.now_ns)
        self.records = []
        self.sense()

    def sense(self):
        self.controller.sense(self.joints, self.posture, self.camera_fault)

    def arm(self):
        self.follower.arm(self.controller.arm(), self.joints)

    def facts(self, kind=Kind.ROLLOUT):
        policy_id = "" if kind == Kind.DEMONSTRATION else POLICY
        return new_episode(self.profile, kind, "tabletop", "tidy up", Platform.TWIN, policy_id)

    def start(self, kind=Kind.ROLLOUT, absolute=False):
        if not self.controller.token:
            self.arm()
        self.controller.start_episode(self.facts(kind), absolute)
        return self

    def rising(self, count=5, step_m=0.01):
        """Actions that lift the left tool from where it is."""
        actions = np.tile(self.controller.last_action, (count, 1))
        actions[:, 2] += step_m * np.arange(1, count + 1)
        return actions

    def chunk(self, actions):
        observation = Observation({}, self.joints, self.posture, self.joints, {"/joints": self.now_ns})
        return self.controller.chunk_request().answer(POLICY, self.now_ns, observation, actions)

    def answer(self, actions):
        return self.controller.deliver(self.chunk(actions))

    def tick(self, count=1):
        for _ in range(count):
            step = self.controller.tick()
            self.records += self.controller.drain()
            self.follower.accept(step)
            self.now_ns += self.profile.period_ns
            command = self.follower.command(self.joints)
            if command is not None and not self.jammed:
                self.joints = command
            self.sense()
        return step

    def operate(self, target, count=1):
        for _ in range(count):
            self.controller.operate(target)
            step = self.tick()
        return step

    def _all(self, record_type):
        self.records += self.controller.drain()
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

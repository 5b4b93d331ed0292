"""What stands in for the driver, policy and twin nodes when the twin runs in the console's own process."""

from __future__ import annotations

from pave_console.seat import Supervision
from pave_console.stack import Answer
from pave_control.execution.chunking import Chunking
from pave_control.recorder.sorter import Recorder
from pave_control.safety.journal import Journal
from pave_core.messages.values import Origin, refuse
from pave_core.policies.finding import find_policy
from pave_core.policies.protocol import LoadedPolicy, LoadOptions, chunk_timeout_s, load_exactly
from pave_core.profile import Profile
from pave_core.robots import s1
from pave_sim.looks.variation import Variation
from pave_sim.runner.rig import Rig
from pave_sim.task import Judge
from pave_sim.twin import Twin
from pave_train.experiments.twin.run import TWIN_RUNTIME

_NOT_AT_REST = "commands are still coming"


class LiveParts:
    """A `pave_control.services.Surroundings`. All of it is in this process, so no method ever waits."""

    def __init__(self, profile: Profile, twin: Twin, rig: Rig, recorder: Recorder, journal: Journal) -> None:
        self._profile = profile
        self._twin = twin
        self._rig = rig
        self._recorder = recorder
        self._journal = journal
        self.policy: LoadedPolicy | None = None
        self.policy_round = 0
        self.seat = Supervision("", "")
        """The console's supervision, as it was reported before this tick."""

    @property
    def supervision(self) -> str:
        return self.seat.token

    def sense(self) -> None:
        self._rig.controller.sense(self._twin.joints(), self._twin.posture())

    def flush(self) -> None:
        self._rig.flush()

    def objection(self, *needed: Origin) -> str:
        if Origin.RECORDER in needed and (fault := self._recorder.fault()):
            return f"the recorder says: {fault}"
        return self._journal.fault

    def arming_objection(self) -> str:
        return self.objection() if self._rig.follower.at_rest else _NOT_AT_REST

    def has_recorder(self) -> bool:
        return True

    def pin(self, keep: bool = False) -> None:
        """Do nothing, since every part is in the controller's process and cannot be lost without it."""

    async def arm_driver(self, token: str, force_n: float, operator: str) -> None:
        self._rig.follower.arm(token)
        await self.limit_grip(token, force_n, operator)

    async def limit_grip(self, token: str, force_n: float, operator: str) -> None:
        if force_n:
            for side in s1.SIDES:
                self._twin.limit_grip(side, force_n)

    async def disarm_driver(self) -> None:
        self._rig.follower.disarm()

    async def ready_policy(self, task: str, instruction: str) -> tuple[str, Chunking]:
        if self.policy is None:
            refuse("start", "no bundle is loaded")
        assert self.policy is not None
        self.policy.prompt(instruction)
        refuse("start", self.policy.interface.posture_mismatch(task, self._profile.task(task)))
        return self.policy.id, Chunking.choose(self.policy.interface)

    async def load_policy(self, path: str, blind: bool) -> str:
        earlier = self.policy
        source = find_policy(path)
        card = source.describe(self._profile)
        options = LoadOptions(runtime=TWIN_RUNTIME, timeout_s=chunk_timeout_s(self._profile))
        self.policy = load_exactly(source, card.policy_id, self._profile, options)
        self.policy_round = card.round
        if earlier:
            earlier.close()
        return self.policy.id


class LiveTable:
    """The twin's own services: `twin/reset` and `twin/judge`."""

    def __init__(self, profile: Profile, twin: Twin, rig: Rig) -> None:
        self._rate_hz = profile.rate_hz
        self._twin = twin
        self._follower = rig.follower
        self._judge = Judge(profile.rate_hz)
        self._succeeded = False

    def watch(self) -> None:
        """Update the judge with the current scene. Call it once a tick."""
        self._succeeded = self._judge.succeeded(self._twin.scene())

    def reset(self, seed: int) -> Answer:
        """Lay the table for a seed, and answer with its task and instruction."""
        if not self._follower.at_rest:
            refuse("lay the table", _NOT_AT_REST)
        layout = self._twin.task.draw_layout(seed)
        self._twin.looks.vary(Variation.NONE, seed)
        self._twin.reset(layout)
        self._judge = Judge(self._rate_hz)
        self._succeeded = False
        return {"task": self._twin.task.name, "instruction": layout.instruction}

    def judge(self) -> Answer:
        """Answer whether the task is done, or why it no longer can be."""
        return {"succeeded": self._succeeded, "hopeless": self._twin.scene().hopeless()}

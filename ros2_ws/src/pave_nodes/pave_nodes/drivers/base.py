"""What every driver does."""

from __future__ import annotations

from abc import ABC, abstractmethod

from rclpy.node import Node

from pave_core.arrays import Floats
from pave_core.errors import PaveError
from pave_core.profile import Profile
from pave_nodes.drivers.rivals import Rivals
from pave_nodes.ros.timing import Waiter


class Driver(ABC):
    """One way of commanding a robot."""

    def __init__(self, node: Node, profile: Profile, waiter: Waiter) -> None:
        assert profile.driver is not None
        self._node = node
        self._profile = profile
        self._settings = profile.driver
        self._waiter = waiter
        self._rivals = Rivals(node, profile.driver)

    @abstractmethod
    def send(self, joints: Floats) -> None:
        """Command the profile's state joints."""

    async def engage(self, measured: Floats) -> None:
        """Take control, on an arm request, or raise `PaveError`. `measured` is the state joints."""
        objection = self.fault()
        if objection:
            raise PaveError(objection)
        for topic in self._settings.command_topics:
            listeners = self._node.get_subscriptions_info_by_topic(topic)
            if all(listener.node_name in ("pave_recorder", self._node.get_name()) for listener in listeners):
                raise PaveError(f"the robot does not listen to {topic}")

    async def limit_force(self, force_n: float) -> None:
        """Set the grippers' force, unless it is 0. A profile cannot ask it of a driver that has no way to."""
        assert not force_n

    def rival(self) -> str:
        """Say who else could command the robot, or nothing."""
        return self._rivals.publisher()

    def fault(self) -> str:
        """Why it must not go on commanding, or nothing. It is asked ten times a second while armed."""
        return self.rival()

    def close(self) -> None:  # noqa: B027
        """Let go of the robot."""


class DryRun(Driver):
    """It has no publisher and no SDK, so it could not command the robot if it tried."""

    def send(self, joints: Floats) -> None:
        pass

    async def engage(self, measured: Floats) -> None:
        pass

    async def limit_force(self, force_n: float) -> None:
        pass

    def rival(self) -> str:
        return ""

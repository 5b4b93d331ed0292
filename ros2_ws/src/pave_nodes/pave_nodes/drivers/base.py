"""The base class of all drivers, and the dry-run driver."""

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
        """Take control of the robot on an arm request, or raise `PaveError`. `measured` holds the state joints."""
        objection = self.fault()
        if objection:
            raise PaveError(objection)
        for topic in self._settings.command_topics:
            listeners = self._node.get_subscriptions_info_by_topic(topic)
            if all(listener.node_name in ("pave_recorder", self._node.get_name()) for listener in listeners):
                raise PaveError(f"the robot does not listen to {topic}")

    async def limit_force(self, force_n: float) -> None:
        """Set the grippers' force limit, unless `force_n` is 0.

        A profile cannot ask for a limit if its driver has no way to set one.
        """
        assert not force_n

    def rival(self) -> str:
        """Return a message that names who else could command the robot, or an empty string."""
        return self._rivals.publisher()

    def fault(self) -> str:
        """Return why the driver must stop commanding, or an empty string.

        It is called ten times a second while the robot is armed.
        """
        return self.rival()

    def close(self) -> None:  # noqa: B027
        """Give up control of the robot."""


class DryRun(Driver):
    """A driver with no publisher and no SDK, so that a dry run cannot command the robot."""

    def send(self, joints: Floats) -> None:
        pass

    async def engage(self, measured: Floats) -> None:
        pass

    async def limit_force(self, force_n: float) -> None:
        pass

    def rival(self) -> str:
        return ""

"""What every driver does."""

from __future__ import annotations

import time
from abc import ABC, abstractmethod

from rclpy.node import Node

from pave_core.arrays import Floats
from pave_core.errors import PaveError
from pave_core.profile import Profile
from pave_nodes.timing import Waiter

SDK_NODE = "pave_sdk"
"""The start of the name of the SDK's node, when PAVE made it."""
_NAMELESS = "_NODE_NAME_UNKNOWN_"


class Driver(ABC):
    """One way of commanding a robot."""

    def __init__(self, node: Node, profile: Profile, waiter: Waiter) -> None:
        assert profile.driver is not None
        self._node, self._profile, self._settings, self._waiter = node, profile, profile.driver, waiter
        self._trusted: set[bytes] = set()
        self._nameless_until_s = 0.0
        """Until then, a publisher whose node is not yet known may be the driver's own."""

    @abstractmethod
    def send(self, joints: Floats) -> None:
        """Command the profile's state joints."""

    async def engage(self, measured: Floats) -> None:
        """Take control, on an arm request, or raise `PaveError`. `measured` is the state joints."""
        if objection := self.fault():
            raise PaveError(objection)
        for topic in self._settings.command_topics:
            listeners = self._node.get_subscriptions_info_by_topic(topic)
            if all(listener.node_name == "pave_recorder" for listener in listeners):
                raise PaveError(f"the robot does not listen to {topic}")

    async def limit_force(self, force_n: float) -> None:
        """Set the grippers' force, unless it is 0. A profile cannot ask it of a driver that has no way to."""
        assert not force_n

    def fault(self) -> str:
        """Why it must not go on commanding, or nothing. It is asked ten times a second while armed."""
        own = self._node.get_fully_qualified_name()
        for topic in self._settings.command_topics:
            for publisher in self._node.get_publishers_info_by_topic(topic):
                name = f"{publisher.node_namespace.rstrip('/')}/{publisher.node_name}"
                # A killed driver stays in the graph for a while; a living second one shows by its heartbeat.
                if name in (own, *self._settings.trusted_publishers) or name.startswith(f"/{SDK_NODE}"):
                    self._trusted.add(bytes(publisher.endpoint_gid))  # It loses its name as its process ends.
                elif bytes(publisher.endpoint_gid) not in self._trusted and not (
                    publisher.node_name == _NAMELESS and time.monotonic() < self._nameless_until_s
                ):
                    return f"{name} also publishes commands on {topic}"
        return ""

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

    def fault(self) -> str:
        return ""

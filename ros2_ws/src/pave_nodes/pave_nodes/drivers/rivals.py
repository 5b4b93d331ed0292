"""Finds other programs that could command the robot, from the ROS graph alone.

A real S1's graph has endpoints whose node never announces its name, and each instance of the SDK makes nodes under
several names. So endpoints are told apart by their process, which Fast DDS puts at the start of their identifiers.
"""

from __future__ import annotations

from typing import NamedTuple

from rclpy.node import Node
from rclpy.topic_endpoint_info import TopicEndpointInfo

from pave_core.robots import s1
from pave_core.robots.driver_settings import Driver as DriverSettings

SDK_NODE = "pave_sdk"
"""The prefix of the node name of an SDK that PAVE's driver started."""
_NAMELESS = "_NODE_NAME_UNKNOWN_"
_FAST_DDS = b"\x01\x0f"
"""The vendor code that begins a Fast DDS identifier. The host, the PID and a random value follow, two bytes each."""


class Endpoint(NamedTuple):
    """A publisher, or the server of a service."""

    node: str
    """The node's full name. It is empty if that is not known."""
    gid: bytes

    @classmethod
    def of(cls, info: TopicEndpointInfo) -> Endpoint:
        """Build an endpoint from rclpy's description of it."""
        name = "" if info.node_name == _NAMELESS else f"{info.node_namespace.rstrip('/')}/{info.node_name}"
        return cls(name, bytes(info.endpoint_gid))

    @property
    def process(self) -> bytes:
        """The prefix of the identifier, which all endpoints of one process share."""
        return self.gid[:8]

    def has_pid(self, pid: int) -> bool:
        """Return whether the endpoint's process has this PID. Fast DDS keeps only its low 16 bits."""
        return self.gid.startswith(_FAST_DDS) and int.from_bytes(self.gid[4:6], "little") == pid % 2**16

    def __str__(self) -> str:
        return self.node or "a program with no node name"


def serving(node: Node, service: str) -> list[Endpoint]:
    """Return the servers of a service, named or not. They are found as readers of its requests, and never called."""
    return [Endpoint.of(info) for info in node.get_subscriptions_info_by_topic(f"rq{service}Request", no_mangle=True)]


def how_to_release(owner: Endpoint) -> str:
    """Return advice on how to make an owner of the S1's control rights give them up."""
    switch = "switch the control source from WEB to PC on the robot's web page"
    if owner.node.startswith(s1.WEB_CONTROLLER):
        return switch
    end = "end that program, which then stays in the graph for up to 20 s"
    return end if owner.node else f"{switch}, or {end}"


class Rivals:
    """Looks for other owners of the robot, and for other publishers of its commands."""

    def __init__(self, node: Node, settings: DriverSettings) -> None:
        self._node = node
        self._settings = settings
        self._sdk_pids: set[int] = set()
        # An endpoint loses its name as its process ends, so these are remembered.
        self._own_processes: set[bytes] = set()
        self._trusted_gids: set[bytes] = set()

    def add_own_sdk(self, pid: int) -> None:
        """Treat a child process as the driver's own from now on. It stays in the graph for a while after it ends."""
        self._sdk_pids.add(pid)

    def owner(self) -> str:
        """Return a message that names who else holds the S1's control rights, or an empty string."""
        for server in serving(self._node, s1.CONTROL_RIGHTS_SERVICE):
            if not self._is_own(server):
                return f"{server} holds the robot's control rights; {how_to_release(server)}"
        return ""

    def publisher(self) -> str:
        """Return a message that names who else publishes commands, or an empty string.

        The vendor's own publishers do not count. Every instance of the SDK keeps those for as long as it runs, and the
        web controller's instance always runs. An instance sends nothing without the control rights, and `owner` reports
        who has them.
        """
        for topic, publisher in self.others():
            if not self._is_vendors(publisher):
                return f"{publisher} also publishes commands on {topic}"
        for action in self._settings.command_actions:
            goals = f"rq{action}/_action/send_goalRequest"
            for client in self._untrusted(self._node.get_publishers_info_by_topic(goals, no_mangle=True)):
                return f"{client} also has a client of the action {action}"
        return ""

    def others(self) -> list[tuple[str, Endpoint]]:
        """Return (topic, publisher) for each publisher of commands that is neither the driver's own nor trusted."""
        return [
            (topic, publisher)
            for topic in self._settings.command_topics
            for publisher in self._untrusted(self._node.get_publishers_info_by_topic(topic))
        ]

    def _untrusted(self, publishers: list[TopicEndpointInfo]) -> list[Endpoint]:
        # A killed driver stays in the graph for a while. A second running driver is detected by its heartbeat.
        trusted_names = (self._node.get_fully_qualified_name(), *self._settings.trusted_publishers)
        found = []
        for publisher in map(Endpoint.of, publishers):
            if publisher.node in trusted_names:
                self._trusted_gids.add(publisher.gid)
            if publisher.gid not in self._trusted_gids and not self._is_own(publisher):
                found.append(publisher)
        return found

    def _is_own(self, endpoint: Endpoint) -> bool:
        if endpoint.node.startswith(f"/{SDK_NODE}") or any(map(endpoint.has_pid, self._sdk_pids)):
            self._own_processes.add(endpoint.process)
        return endpoint.process in self._own_processes

    def _is_vendors(self, publisher: Endpoint) -> bool:
        if not self._settings.is_s1:
            return False
        if publisher.node.startswith((s1.PART_NODE, s1.WEB_CONTROLLER)):
            return True
        return any(sdk.process == publisher.process for sdk in serving(self._node, s1.SDK_EXIT_SERVICE))

"""What the controller knows of the other nodes, from their heartbeats. It is all timed on the monotonic clock."""

from __future__ import annotations

import time
from collections import deque
from dataclasses import dataclass, field

from rclpy.node import Node

from pave_control.safety.command_layout import limits_of
from pave_core.messages.values import Hazard, Origin
from pave_core.observation import stamp_ns
from pave_msgs.msg import Status
from pave_nodes.ros import graph
from pave_nodes.ros.heartbeat import SHUT_DOWN
from pave_nodes.ros.parameters import Setup
from pave_nodes.ros.polling import Polled

_FORGET_S = 60
_RELIED_ON: tuple[Origin, ...] = (Origin.DRIVER, Origin.RECORDER, Origin.POLICY, Origin.OPERATOR)


@dataclass
class _Peer:
    status: Status
    heard_s: float = 0
    lags_ns: deque[int] = field(default_factory=lambda: deque(maxlen=10))


class Peers:
    """Tracks the other nodes by their heartbeats.

    A node that the robot relies on is pinned by its instance, so one that restarts quickly still counts as lost.
    """

    def __init__(self, node: Node, setup: Setup, timeout_s: float) -> None:
        self._setup = setup
        self._timeout_s = timeout_s
        self._keys = {origin.value: setup.key(origin.value) for origin in Origin}
        self._statuses = Polled(node, Status, graph.STATUS_TOPIC, graph.RELIABLE)
        self._peers: dict[str, _Peer] = {}
        self._pinned: dict[Origin, _Peer] = {}
        self._agreed_s: dict[Origin, float] = {}
        self._supervisors: dict[str, _Peer] = {}
        """The consoles that have supervised this arming, by the token of that supervision."""

    @property
    def supervision(self) -> str:
        """The token of the console whose page supervises the robot; empty if none does."""
        return next(iter(self._supervising()), "")

    def poll(self) -> None:
        """Read the heartbeats that have arrived, and forget nodes that have long been silent."""
        now_s = time.monotonic()
        for status, arrival_ns, _, _ in self._statuses.take():
            peer = self._peers.setdefault(status.instance, _Peer(status))
            peer.status = status
            peer.heard_s = now_s
            peer.lags_ns.append(arrival_ns - stamp_ns(status))
        self._peers = {instance: peer for instance, peer in self._peers.items() if now_s - peer.heard_s < _FORGET_S}

    def status(self, name: Origin) -> Status | None:
        """Return a node's last heartbeat, or None if it is not running."""
        return next((peer.status for peer in self._running(name)), None)

    def is_about(self, name: Origin) -> bool:
        """Return whether a node is running, or fell silent while not ready, as one may while it loads a bundle."""
        faults = (peer.status.fault for peer in self._peers.values() if peer.status.node == name)
        return bool(self._running(name)) or any(fault not in ("", SHUT_DOWN) for fault in faults)

    def rival(self, name: Origin) -> str:
        """Return a message if a node is running twice, or an empty string."""
        return f"a second {name} is running" if len(self._running(name)) > 1 else ""

    def objection(self, name: Origin) -> str:
        """Return why a node cannot be relied on from now on, or an empty string."""
        running = self._running(name)
        if not running:
            return f"the {name} is not running"
        status = running[0].status
        # The quickest of the last heartbeats spent almost no time in transit, so its lag is the clocks' offset.
        offset_ms = abs(min(running[0].lags_ns)) / 1e6
        limit_ms = limits_of(self._setup.profile).clock_offset_ms
        rival = self.rival(name)
        if rival:
            return rival
        if status.setup != self._keys[name]:
            return f"the {name} was started with another robot profile, platform or mode"
        if offset_ms > limit_ms:
            return f"the {name}'s clock is {offset_ms:.0f} ms off, and the limit is {limit_ms:g}"
        return f"the {name} says: {status.fault}" if status.fault and not status.token else ""

    def pin(self, keep: bool = False) -> None:
        """Pin the running nodes as those that `check` watches. With `keep`, nodes that are already pinned stay so."""
        running = {name: peer for name in _RELIED_ON for peer in self._running(name)}
        self._pinned = running | self._pinned if keep else running
        self._agreed_s = dict.fromkeys(self._pinned, time.monotonic())
        self._supervisors = self._supervising() | (self._supervisors if keep else {})

    def check(self, token: str, episode_id: str, policy_id: str, excused: Origin | None) -> None:
        """Raise `Hazard` if a pinned node is lost, or cannot do its part in this arming and episode.

        The driver must report the arming's `token`, the recorder `episode_id`, and the policy `policy_id`. An empty
        value is not checked. The node `excused` may be silent.
        """
        now_s = time.monotonic()
        rival = self.rival(Origin.CONTROLLER)
        if rival:
            raise Hazard(rival, Origin.CONTROLLER)
        self._supervisors |= self._supervising()
        for supervision, peer in self._supervisors.items():
            if peer.status.fault or peer.status.token != supervision:
                raise Hazard(f"the console says: {peer.status.fault or peer.status.warning}", Origin.CONSOLE)
            if now_s - peer.heard_s > self._timeout_s:
                raise Hazard("the console has gone silent", Origin.CONSOLE)
        parts = {
            Origin.DRIVER: ("token", token, "is no longer armed"),
            Origin.RECORDER: ("episode_id", episode_id, "is not recording this episode"),
            Origin.POLICY: ("policy_id", policy_id, "has loaded another bundle"),
        }
        for name, peer in self._pinned.items():
            status = peer.status
            (key, wanted, complaint) = parts.get(name, ("node", name.value, ""))
            agrees = getattr(status, key) == wanted
            if status.fault == SHUT_DOWN or (status.fault and wanted and agrees):
                raise Hazard(f"the {name} says: {status.fault}", name)
            if now_s - peer.heard_s > self._timeout_s and name != excused:
                raise Hazard(f"the {name} has gone silent", name)
            if agrees or not wanted:
                self._agreed_s[name] = now_s
            elif now_s - self._agreed_s[name] > 2 * self._timeout_s:
                raise Hazard(f"the {name} {complaint}", name)

    def _supervising(self) -> dict[str, _Peer]:
        return {peer.status.token: peer for peer in self._running(Origin.CONSOLE) if peer.status.token}

    def _running(self, name: Origin) -> list[_Peer]:
        now_s = time.monotonic()
        return [
            peer
            for peer in self._peers.values()
            if peer.status.node == name and now_s - peer.heard_s <= self._timeout_s and peer.status.fault != SHUT_DOWN
        ]

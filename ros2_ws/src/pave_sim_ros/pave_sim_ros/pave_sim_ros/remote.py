"""The operator's side of a running stack on the twin, as blocking calls."""

from __future__ import annotations

import time
from collections.abc import Callable
from functools import partial

from std_srvs.srv import SetBool, Trigger

from pave_core.errors import PaveError
from pave_core.observation import Message, stamp_ns
from pave_msgs import msg, srv
from pave_sim_ros.session import Session

_SERVICES = {
    "arm": srv.Arm,
    "home": srv.Home,
    "start_episode": srv.StartEpisode,
    "end_episode": srv.EndEpisode,
    "take_over": srv.TakeOver,
    "release": Trigger,
    "resume": Trigger,
    "stop": srv.Stop,
    "reset": srv.Reset,
    "twin/reset": srv.ResetTwin,
    "twin/judge": srv.JudgeTwin,
    "twin/scripted_operator": SetBool,
}
_SETTLE_NS = 300_000_000
_DISCOVERY_S = 15
"""Nodes that have just started refuse until they have found each other."""


class Refused(PaveError):
    """A service answered no."""


class Remote:
    """Calls the services under `pave/`, and keeps what the nodes last said."""

    def __init__(self, session: Session, timeout_s: float = 60) -> None:
        self._session, self._timeout_s = session, timeout_s
        node = session.node
        self._clients = {name: node.create_client(service, f"pave/{name}") for name, service in _SERVICES.items()}
        self.step: Message = msg.Step()
        self.statuses: dict[str, Message] = {}
        """By node."""
        self.stops: dict[str, Message] = {}
        """The stop events, by episode id."""
        self.episodes: dict[str, Message] = {}
        """The newest facts, by episode id."""
        node.create_subscription(msg.Step, "pave/step", lambda step: setattr(self, "step", step), 1)
        node.create_subscription(msg.Status, "pave/status", lambda s: self.statuses.update({s.node: s}), 20)
        node.create_subscription(msg.Episode, "pave/episode", lambda e: self.episodes.update({e.id: e}), 20)
        node.create_subscription(msg.Event, "pave/event", self._on_event, 20)

    def wait(self, what: str, done: Callable[[], object]) -> None:
        """Handle messages until `done` is true."""
        deadline_s = time.monotonic() + self._timeout_s
        while not done():
            if time.monotonic() > deadline_s:
                faults = "".join(f"; the {name}: {s.fault}" for name, s in self.statuses.items() if s.fault)
                raise PaveError(f"waited {self._timeout_s:g} s for {what}{faults}")
            self._session.spin_once()

    def wait_for_nodes(self, *names: str) -> None:
        """Wait until the controller ticks and these other nodes are ready."""
        self.wait("the controller; is the stack running, on this ROS_DOMAIN_ID?", lambda: self.step.sequence)
        for name in names:
            self.wait(f"the {name}", partial(self._ready, name))

    def let_pass(self, duration_ns: int) -> None:
        """Wait until the controller has ticked this much later than now."""
        until_ns = self._session.node.get_clock().now().nanoseconds + duration_ns
        self.wait("the controller's ticks", lambda: stamp_ns(self.step) >= until_ns)

    def call(self, name: str, **fields: object) -> Message:
        """A service's response, or `Refused`."""
        client = self._clients[name]
        self.wait(f"the service pave/{name}", client.service_is_ready)
        future = client.call_async(client.srv_type.Request(**fields))
        self.wait(f"an answer from pave/{name}", future.done)
        response = future.result()
        if not getattr(response, "success", True):
            raise Refused(response.message)
        return response

    def start(self, kind: str, seed: int, **fields: object) -> str:
        """Disarm, lay the table for a seed, arm, and start an episode. Returns its id."""
        self.call("twin/judge")  # Nothing is asked of the robot before it has proved to be a twin.
        deadline_s = time.monotonic() + _DISCOVERY_S
        while True:
            try:
                return self._start(kind, seed, **fields)
            except Refused:
                if time.monotonic() > deadline_s:
                    raise

    def _start(self, kind: str, seed: int, **fields: object) -> str:
        self.call("reset")
        layout = self.call("twin/reset", seed=seed)
        self.let_pass(_SETTLE_NS)  # Every node must have seen the new scene.
        self.call("arm")
        group = f"{layout.task}-layout-{seed}"
        started = self.call(
            "start_episode", kind=kind, task=layout.task, instruction=layout.instruction, group=group, **fields
        )
        return str(started.episode_id)

    def ended(self, episode_id: str) -> bool:
        """Whether an episode's end has been announced."""
        return episode_id in self.episodes and bool(self.episodes[episode_id].ended)

    def _ready(self, name: str) -> bool:
        # A fault with a token belongs to an arming, and only the reset in `start` clears it.
        status = self.statuses.get(name)
        return status is not None and (not status.fault or bool(status.token))

    def _on_event(self, event: Message) -> None:
        if event.kind == "stop":
            self.stops[event.episode_id] = event

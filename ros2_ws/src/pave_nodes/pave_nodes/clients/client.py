"""A client of a running stack, which offers the operator's services as blocking calls."""

from __future__ import annotations

import json
import signal
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

import rclpy
from rclpy.exceptions import InvalidNamespaceException
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions

from pave_control.services import STARTS_MOTION
from pave_control.teleop.presses import REPEAT_NS
from pave_core.episode import Platform
from pave_core.errors import PaveError
from pave_core.io.files import validate
from pave_core.observation import Message, stamp_ns
from pave_core.profile import Profile
from pave_core.system.transport import udp_only
from pave_msgs import msg
from pave_nodes.ros import graph
from pave_nodes.ros.parameters import Mode, Setup


class Refused(PaveError):
    """A service refused a request."""


class Client:
    """Calls the services under `pave/`, and keeps the nodes' latest messages. It receives them only while it waits."""

    def __init__(self, node: Node, executor: SingleThreadedExecutor, timeout_s: float = 60) -> None:
        self.node = node
        self._executor = executor
        self.timeout_s = timeout_s
        self.interrupted = False
        """Set this to make the current wait raise `KeyboardInterrupt`, between callbacks."""
        self.clients = {name: node.create_client(service, f"pave/{name}") for name, service in graph.SERVICES.items()}
        self._called_s: dict[str, float] = {}
        self.step: Message = msg.Step()
        self.statuses: dict[str, Message] = {}
        """The newest heartbeat of each node, by the node's name."""
        self.events: deque[Message] = deque(maxlen=1000)
        self.episodes: dict[str, Message] = {}
        """The newest `Episode` message of each episode, by its id."""
        node.create_subscription(msg.Step, "pave/step", lambda step: setattr(self, "step", step), 1)
        node.create_subscription(msg.Status, graph.STATUS_TOPIC, lambda s: self.statuses.update({s.node: s}), 10)
        node.create_subscription(msg.Episode, "pave/episode", lambda e: self.episodes.update({e.id: e}), 50)
        node.create_subscription(msg.Event, "pave/event", lambda event: self.events.append(event), 50)

    def wait(self, what: str, done: Callable[[], object], timeout_s: float | None = None) -> None:
        """Handle messages until `done` returns true, or raise `PaveError` after the timeout.

        `what` names the awaited thing in the error message. The timeout defaults to the client's.
        """
        timeout_s = timeout_s or self.timeout_s
        deadline_s = time.monotonic() + timeout_s
        while not done():
            if time.monotonic() > deadline_s:
                faults = "".join(f"; the {name}: {s.fault}" for name, s in self.statuses.items() if s.fault)
                raise PaveError(f"waited {timeout_s:g} s for {what}{faults}")
            if self.interrupted:
                self.interrupted = False
                raise KeyboardInterrupt
            self._executor.spin_once(0.01)

    def pause(self, duration_s: float) -> None:
        """Handle messages for a while."""
        until_s = time.monotonic() + duration_s
        self.wait("time to pass", lambda: time.monotonic() >= until_s, abs(duration_s) + 60)

    def wait_for_nodes(self, *names: str) -> None:
        """Wait until the controller ticks and these other nodes are ready."""
        self.wait("the controller; is the stack running, on this ROS_DOMAIN_ID?", lambda: self.step.sequence)
        for name in names:
            self.wait(f"the {name}", partial(self._ready, name))

    def let_pass(self, duration_ns: int) -> None:
        """Wait until the controller has ticked for this long, by its own clock."""
        seen = self.step
        self.wait("the controller's ticks", lambda: self.step is not seen)
        until_ns = stamp_ns(self.step) + duration_ns
        self.wait("the controller's ticks", lambda: stamp_ns(self.step) >= until_ns)

    def call(self, name: str, **fields: object) -> Message:
        """Call the service `pave/NAME` and return its response, or raise `Refused`.

        Before it repeats a request that starts motion, it pauses, so that the controller does not take the request for
        a key's auto-repeat.
        """
        client = self.clients[name]
        self.wait(f"the service pave/{name}", client.service_is_ready)
        if name in STARTS_MOTION and name in self._called_s:
            self.pause(self._called_s[name] + REPEAT_NS / 1e9 - time.monotonic())
        future = client.call_async(client.srv_type.Request(**fields))
        self.wait(f"an answer from pave/{name}", future.done)
        self._called_s[name] = time.monotonic()
        response = future.result()
        if not getattr(response, "success", True):
            raise Refused(response.message)
        return response

    def insist(self, name: str, patience_s: float = 20, **fields: object) -> Message:
        """Call a service as `call` does, but retry refusals for up to `patience_s`.

        Nodes that have just started refuse requests until they have discovered each other.
        """
        deadline_s = time.monotonic() + patience_s
        while True:
            try:
                return self.call(name, **fields)
            except Refused:
                if time.monotonic() > deadline_s:
                    raise
                self.pause(0.1)

    def describe(self) -> tuple[Setup, str]:
        """Return the setup that the controller was started with, and the path of its state folder."""
        answer = self.call("describe")
        profile = validate(Profile, json.loads(answer.profile), "the controller's profile")
        return Setup(profile, Platform(answer.platform), Mode(answer.mode)), answer.state_folder

    @property
    def last_stop_cause(self) -> str:
        """The cause of the newest stop that this client has received, or "it is disarmed" if there was none."""
        return next((str(event.cause) for event in reversed(self.events) if event.kind == "stop"), "it is disarmed")

    def stop_of(self, episode_id: str) -> Message | None:
        """Return the event that first stopped an episode, or None if no such event was received."""
        return next((event for event in self.events if (event.kind, event.episode_id) == ("stop", episode_id)), None)

    def ended(self, episode_id: str) -> bool:
        """Return whether an episode's end has been announced."""
        return episode_id in self.episodes and bool(self.episodes[episode_id].ended)

    def _ready(self, name: str) -> bool:
        # A fault with a token belongs to an arming, and a reset clears it.
        status = self.statuses.get(name)
        return status is not None and (not status.fault or bool(status.token))


@contextmanager
def connect(name: str, namespace: str = "", timeout_s: float = 60) -> Iterator[Client]:
    """Yield a client on a new ROS node called `name`.

    Ctrl-C and SIGTERM raise `KeyboardInterrupt` from the client's waits, while ROS is still up.
    """
    with ExitStack() as cleanup:
        with udp_only(rclpy.get_rmw_implementation_identifier()):
            rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
            cleanup.callback(rclpy.shutdown)
            try:
                node = Node(name, namespace=namespace)
            except InvalidNamespaceException:
                raise PaveError(f"{namespace!r} is not a ROS namespace") from None
            cleanup.callback(node.destroy_node)
        executor = SingleThreadedExecutor()
        executor.add_node(node)
        cleanup.callback(executor.shutdown)
        client = Client(node, executor, timeout_s)
        for number in (signal.SIGINT, signal.SIGTERM):
            earlier = signal.signal(number, lambda *_: setattr(client, "interrupted", True))
            cleanup.callback(signal.signal, number, earlier)
        yield client

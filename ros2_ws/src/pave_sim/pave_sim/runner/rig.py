"""The twin behind the real controller and driver logic, on a simulated clock and without ROS."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from pave_control.clocks import Clocks
from pave_control.controller import Controller
from pave_control.follower import Follower
from pave_core.arrays import Floats
from pave_core.errors import PaveError
from pave_core.messages.ros_types import typestore
from pave_core.messages.values import Chunk, ChunkRequest, Record, Step
from pave_core.messages.wire import header, serialise
from pave_core.observation import Message, Observation, Observer, in_space
from pave_core.profile import Profile
from pave_core.robots import s1
from pave_sim import S1_DEFINITIONS
from pave_sim.twin import Twin

_START_NS = 1_000_000_000
_NO_VALUES = np.empty(0)


class Rig:
    """A twin with a controller and driver logic. On each tick, let the policy or the operator act, then call `tick`."""

    def __init__(self, profile: Profile, twin: Twin, shown: Twin | None = None) -> None:
        """Connect the parts. `shown` is a second twin that follows the same commands and supplies the images."""
        if profile.driver is None:
            raise PaveError(f"profile {profile.name} has no driver, so the twin cannot be commanded")
        self.now_ns = _START_NS
        clocks = Clocks(lambda: self.now_ns, lambda: self.now_ns)
        self.controller = Controller(profile, clocks)
        self.follower = Follower(profile, clocks, twin.joints)
        self._observer = Observer(profile)
        self.store = typestore(S1_DEFINITIONS)
        self.record: Callable[[str, str, bytes, int], None] | None = None
        """An optional callback that gets each message's topic, type, CDR bytes and time in ns."""
        self.announce: Callable[[Record], None] = lambda _: None
        self.sense: Callable[[str, Message, int], None] = lambda *_: None
        self._profile = profile
        self._twin = twin
        self._shown = shown
        self._commands_per_tick = max(1, round(profile.driver.rate_hz / profile.rate_hz))
        self._published_ns = 0
        self._on_its_way: tuple[Chunk, int] | None = None
        self.controller.sense(twin.joints(), twin.posture())

    def state(self) -> Floats:
        """Return the measured state, in the profile's space."""
        return in_space(self._profile, self._twin.joints(), self._twin.posture())

    def observation(self) -> Observation:
        """Return the observation that a policy would get now, built from the robot's messages."""
        self._publish_sensors()
        return self._observer.at(self.now_ns)

    def request(self) -> ChunkRequest | None:
        """Return the controller's request for a chunk, or None if it has none or an earlier answer is still delayed."""
        return None if self._on_its_way else self.controller.chunk_request()

    def deliver(self, chunk: Chunk, delay_ns: int = 0) -> None:
        """Hand the policy's answer to the controller and the recorder, at once or after a delay.

        A delay comes on top of the inference itself, so an answer that would tie with a tick misses it.
        """
        if delay_ns:
            self._on_its_way = chunk, self.now_ns + delay_ns
            return
        self._pass_on(chunk)
        self.controller.deliver(chunk)

    def tick(self) -> Step:
        """Run one tick of the controller, advance the twin to the next, and return the tick's step."""
        if self.record is not None:
            self._publish_sensors()
        step = self.controller.tick()
        self.flush()
        self.follower.accept(step)
        for i in range(1, self._commands_per_tick + 1):
            dt_ns = step.stamp_ns + self._profile.period_ns * i // self._commands_per_tick - self.now_ns
            self.now_ns += dt_ns
            command = self.follower.command()
            for twin in filter(None, (self._twin, self._shown)):
                if command is not None:
                    twin.command(command)
                twin.advance(dt_ns)
        self.controller.sense(self._twin.joints(), self._twin.posture())
        if self._on_its_way and self._on_its_way[1] < self.now_ns:
            chunk = self._on_its_way[0]
            self._on_its_way = None
            self.deliver(chunk)
        return step

    def flush(self) -> None:
        """Pass the controller's pending records to `announce` and `record`."""
        for record in self.controller.drain():
            self._pass_on(record)

    def _pass_on(self, record: Record) -> None:
        self.announce(record)
        if self.record is not None:
            self.record(*serialise(record, self.store), self.now_ns)

    def _publish_sensors(self) -> None:
        """Publish the cameras and the joints, at most once for each moment.

        Rendering is most of a tick's cost, so an episode without a bag does it only when the policy needs an
        observation.
        """
        if self._published_ns == self.now_ns:
            return
        self._published_ns = self.now_ns
        types = self.store.types
        stamp = header(self.now_ns, types.__getitem__)
        for name, camera in self._profile.cameras.items():
            jpeg = np.frombuffer((self._shown or self._twin).jpeg(name), np.uint8)
            self._publish(camera.topic, types["sensor_msgs/msg/CompressedImage"](stamp, "jpeg", jpeg))
        for part, position in self._twin.part_positions().items():
            message = types["astribot_msgs/msg/RobotJointState"](stamp, 0, [], position, *[_NO_VALUES] * 3)
            self._publish(s1.part_topic(part, "joint_space_states"), message)

    def _publish(self, topic: str, message: Message) -> None:
        self._observer.add(topic, message, self.now_ns)
        self.sense(topic, message, self.now_ns)
        if self.record is not None:
            cdr = bytes(self.store.serialize_cdr(message, message.__msgtype__))
            self.record(topic, message.__msgtype__, cdr, self.now_ns)

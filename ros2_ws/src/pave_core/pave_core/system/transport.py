"""Keeping a process's ROS traffic on UDP, where no other process can make it wait.

By default, Fast DDS passes messages between the processes of one computer through queues in shared memory, each behind
a lock that its writers and its reader share. A process that freezes while it holds one stalls all that publish to it.
A full UDP socket only drops messages, and reliable topics send those again.
"""

from __future__ import annotations

import os
import socket
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from pave_core.errors import PaveError, reason

PROFILES_VARIABLE = "FASTRTPS_DEFAULT_PROFILES_FILE"
BUFFER_BYTES = 4 * 1024 * 1024
"""The size of the socket buffers that are asked for. They hold about a second of the S1's topics."""

_NAMESPACE = "http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles"
_LOCAL_PROFILES = Path("DEFAULT_FASTRTPS_PROFILES.xml")
_LOOPBACK = "127.0.0.1"
_PROCESSES_PER_PEER = 32
"""Without multicast, this many processes are looked for on each computer, as Jazzy does."""
_RESEND_NS = 100_000_000
"""The heartbeat period, 3 s by default. A lost message holds up its topic until the next heartbeat."""


def largest_buffer_bytes(direction: str) -> int:
    """Return the largest socket buffer that Linux grants, up to `BUFFER_BYTES`. `direction` is `rmem` or `wmem`."""
    try:
        return min(BUFFER_BYTES, int(Path(f"/proc/sys/net/core/{direction}_max").read_text()))
    except OSError:  # A container may hide the limit, and Linux still applies it.
        return BUFFER_BYTES


@contextmanager
def udp_only(middleware: str) -> Iterator[None]:
    """Restrict Fast DDS to UDP. Start ROS and make the process's first node inside this block.

    Afterwards the environment is as it was. `middleware` is rclpy's identifier of the middleware, and any other than
    Fast DDS is left alone. Raises `PaveError` if the user's own profiles cannot be read, or if Fast DDS has opened
    shared memory all the same.
    """
    if "fastrtps" not in middleware:
        yield
        return
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", prefix="pave-dds-", suffix=".xml") as file:
        file.write(profiles_xml())
        file.flush()
        changes = {PROFILES_VARIABLE: file.name, "SKIP_DEFAULT_XML_FILE": "1"}
        if _local_only():
            # For either setting, ROS would add shared memory again. The profiles now keep the traffic local.
            changes["ROS_LOCALHOST_ONLY"] = ""
            changes["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "SYSTEM_DEFAULT"
        with _environment(changes):
            yield
    if shared_queues(os.getpid()):
        source = _users_file() or "PAVE's profiles"
        raise PaveError(f"{source}: Fast DDS did not accept this, and uses shared memory, which can stall the robot")


def shared_queues(pid: int) -> set[str]:
    """Return the files of Fast DDS's shared memory that a process has mapped."""
    lines = Path(f"/proc/{pid}/maps").read_text(errors="replace").splitlines()
    return {line.split()[5] for line in lines if "/dev/shm/fastrtps_" in line}


def profiles_xml() -> str:
    """Return the XML of Fast DDS's profiles for this process, which use UDP alone.

    They build on the user's own, such as the vendor's list of interfaces, unless the traffic must stay on this
    computer.
    """
    local = _local_only()
    # The user's transports could lead off this computer.
    source = None if local else _users_file()
    root = _read(source) if source else Element("profiles")
    profiles = root if root.tag == "profiles" else _child(root, "profiles")
    participant = _child(_default(profiles, "participant"), "rtps")
    transports = _udp_transports(profiles, participant)
    for transport in transports:
        _child(transport, "non_blocking_send").text = "true"
        _suggest(transport, "sendBufferSize", largest_buffer_bytes("wmem"))
        _suggest(transport, "receiveBufferSize", largest_buffer_bytes("rmem"))
    if local:
        _stay_local(participant, transports[0])
    writer = _default(profiles, "data_writer", "publisher")
    if writer.find("times/heartbeatPeriod") is None:
        _suggest(writer, "times/heartbeatPeriod/sec", 0)
        _suggest(writer, "times/heartbeatPeriod/nanosec", _RESEND_NS)
    root.set("xmlns", _NAMESPACE)
    return ElementTree.tostring(root, encoding="unicode")


def _local_only() -> bool:
    if os.environ.get("ROS_LOCALHOST_ONLY") == "1":
        return True
    return _reads_discovery_range() and os.environ.get("ROS_AUTOMATIC_DISCOVERY_RANGE") == "LOCALHOST"


def _reads_discovery_range() -> bool:
    return os.environ.get("ROS_DISTRO") != "humble"


def _users_file() -> Path | None:
    if os.environ.get(PROFILES_VARIABLE):
        return Path(os.environ[PROFILES_VARIABLE])
    if os.environ.get("SKIP_DEFAULT_XML_FILE") != "1" and _LOCAL_PROFILES.exists():
        return _LOCAL_PROFILES
    return None


def _read(path: Path) -> Element:
    try:
        root = ElementTree.parse(path).getroot()
    except OSError as error:
        raise PaveError(f"{path}: Fast DDS's profiles cannot be read: {reason(error)}") from None
    except ElementTree.ParseError as error:
        raise PaveError(f"{path}: Fast DDS's profiles are not XML: {error}") from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    if root.tag not in ("dds", "profiles"):
        raise PaveError(f"{path}: Fast DDS's profiles must start with <dds> or <profiles>, not <{root.tag}>")
    return root


def _udp_transports(profiles: Element, participant: Element) -> list[Element]:
    """Remove all but UDP transports from the participant, and return the descriptors of those that it then has."""
    described = {
        each.findtext("transport_id"): each
        for each in profiles.iter("transport_descriptor")
        if each.findtext("type") in ("UDPv4", "UDPv6")
    }
    listed = _child(participant, "userTransports")
    kept = [described[each.text] for each in listed if each.text in described]
    if not kept or participant.findtext("useBuiltinTransports") != "false":
        # Fast DDS reads in order, and must know a transport before a participant names it.
        descriptors = Element("transport_descriptors")
        profiles.insert(0, descriptors)
        own = SubElement(descriptors, "transport_descriptor")
        _suggest(own, "transport_id", "pave_udp")
        _suggest(own, "type", "UDPv4")
        kept.append(own)
    listed.clear()
    for transport in kept:
        SubElement(listed, "transport_id").text = transport.findtext("transport_id")
    _child(participant, "useBuiltinTransports").text = "false"
    for builtin in participant.findall("builtinTransports"):
        participant.remove(builtin)
    return kept


def _stay_local(participant: Element, transport: Element) -> None:
    """Look for nodes on this computer and on the static peers only, without multicast."""
    peers = _static_peers()
    if not peers:
        _suggest(transport, "interfaceWhiteList/address", _LOOPBACK)
    _suggest(transport, "maxInitialPeersRange", _PROCESSES_PER_PEER)
    # Naming any unicast locator is what turns the multicast one off.
    _child(participant, "builtin/metatrafficUnicastLocatorList/locator/udpv4")
    for address in (_LOOPBACK, *peers):
        locator = SubElement(_child(participant, "builtin/initialPeersList"), "locator")
        _suggest(locator, "udpv4/address", address)


def _static_peers() -> list[str]:
    names = os.environ.get("ROS_STATIC_PEERS", "") if _reads_discovery_range() else ""
    addresses = []
    for name in filter(None, names.split(";")):
        try:
            addresses.append(socket.gethostbyname(name))
        except OSError as error:
            raise PaveError(f"ROS_STATIC_PEERS names {name}, which has no address: {reason(error)}") from None
    return addresses


def _default(profiles: Element, *tags: str) -> Element:
    """Return the default profile of a kind, creating it if there is none. Of several, Fast DDS takes the last."""
    found = [each for each in profiles if each.tag in tags and each.get("is_default_profile") == "true"]
    if found:
        return found[-1]
    return SubElement(profiles, tags[0], profile_name=f"pave_{tags[0]}", is_default_profile="true")


def _child(parent: Element, path: str) -> Element:
    """Return the element at a path, creating it if there is none."""
    for tag in path.split("/"):
        found = parent.find(tag)
        parent = SubElement(parent, tag) if found is None else found
    return parent


def _suggest(parent: Element, path: str, value: object) -> None:
    """Set a value, unless the user has already set it."""
    element = _child(parent, path)
    element.text = element.text or str(value)


@contextmanager
def _environment(changes: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in changes if name in os.environ}
    os.environ.update(changes)
    try:
        yield
    finally:
        for name in changes:
            os.environ.pop(name, None)
        os.environ.update(before)

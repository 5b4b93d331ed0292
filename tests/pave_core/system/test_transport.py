"""The profiles that keep Fast DDS on UDP. tests/ros/test_stalls.py gives them to the real middleware."""

import mmap
import os
import tempfile
from xml.etree import ElementTree

import pytest

from pave_core.errors import PaveError
from pave_core.system import transport

FAST_DDS = "rmw_fastrtps_cpp"


@pytest.fixture(autouse=True)
def _no_settings(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    for name in ("ROS_DISTRO", "ROS_LOCALHOST_ONLY", "ROS_AUTOMATIC_DISCOVERY_RANGE", "ROS_STATIC_PEERS"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.delenv(transport.PROFILES_VARIABLE, raising=False)


def texts(path):
    root = ElementTree.fromstring(transport.profiles_xml())
    return [each.text for each in root.iterfind(".//" + "/".join(f"{{*}}{tag}" for tag in path.split("/")))]


@pytest.mark.parametrize(
    ("settings", "interfaces", "peers"),
    [
        ({}, [], []),
        ({"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST"}, ["127.0.0.1"], ["127.0.0.1"]),
        ({"ROS_DISTRO": "humble", "ROS_LOCALHOST_ONLY": "1"}, ["127.0.0.1"], ["127.0.0.1"]),
        ({"ROS_DISTRO": "humble", "ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST"}, [], []),
        (
            {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST", "ROS_STATIC_PEERS": "127.0.0.2;127.0.0.3"},
            [],
            ["127.0.0.1", "127.0.0.2", "127.0.0.3"],
        ),
    ],
)
def test_each_distributions_settings_reach_as_far_as_they_do_in_ros(monkeypatch, settings, interfaces, peers):
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    assert texts("transport_descriptor/type") == ["UDPv4"]
    assert texts("useBuiltinTransports") == ["false"]
    assert texts("interfaceWhiteList/address") == interfaces
    assert texts("initialPeersList/locator/udpv4/address") == peers


def test_profiles_in_the_working_folder_keep_their_values_but_cannot_lead_the_twin_away(monkeypatch, tmp_path):
    (tmp_path / "DEFAULT_FASTRTPS_PROFILES.xml").write_text(
        """<profiles><transport_descriptors><transport_descriptor>
        <transport_id>cable</transport_id><type>UDPv4</type><receiveBufferSize>70000</receiveBufferSize>
        </transport_descriptor></transport_descriptors>
        <participant profile_name="users" is_default_profile="true"><rtps>
        <userTransports><transport_id>cable</transport_id></userTransports>
        <useBuiltinTransports>false</useBuiltinTransports></rtps></participant></profiles>"""
    )
    assert texts("userTransports/transport_id") == ["cable"]
    assert texts("receiveBufferSize") == ["70000"]
    assert texts("non_blocking_send") == ["true"]
    monkeypatch.setenv("ROS_LOCALHOST_ONLY", "1")
    assert texts("userTransports/transport_id") == ["pave_udp"]


@pytest.mark.parametrize(
    ("content", "message"),
    [(None, "cannot be read"), ("<profiles>", "are not XML"), ("<robot/>", "not <robot>")],
)
def test_profiles_that_cannot_be_read_are_refused_by_name(monkeypatch, tmp_path, content, message):
    path = tmp_path / "vendor.xml"
    if content:
        path.write_text(content)
    monkeypatch.setenv(transport.PROFILES_VARIABLE, str(path))
    with pytest.raises(PaveError, match=f"vendor.xml: .*{message}"):
        transport.profiles_xml()


def test_child_processes_and_other_middleware_keep_the_users_settings(monkeypatch):
    monkeypatch.setenv("ROS_AUTOMATIC_DISCOVERY_RANGE", "LOCALHOST")
    before = dict(os.environ)
    with transport.udp_only("rmw_cyclonedds_cpp"):
        assert os.environ == before
    with transport.udp_only(FAST_DDS):
        assert os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] == "SYSTEM_DEFAULT"
    assert os.environ == before


def test_a_process_that_has_opened_shared_memory_all_the_same_is_refused():
    with tempfile.NamedTemporaryFile(dir="/dev/shm", prefix="fastrtps_test") as file:
        file.truncate(1)
        with (
            mmap.mmap(file.fileno(), 1),
            pytest.raises(PaveError, match="uses shared memory"),
            transport.udp_only(FAST_DDS),
        ):
            pass

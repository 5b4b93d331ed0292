"""`pave doctor`'s checks of ROS, the SDK, and what the robot publishes."""

from __future__ import annotations

import os
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping

import numpy as np
import rclpy

from pave_core.episode import Platform
from pave_core.errors import PaveError
from pave_core.observation import Message, stamp_ns
from pave_core.robots import s1
from pave_core.sensing.alignment import MAX_CLOCK_LEAD_NS
from pave_core.sensing.camera_calibration import read_cameras
from pave_core.sensing.images import encoded_size
from pave_core.system.isolation import stay_on_this_computer
from pave_nodes.clients.client import connect
from pave_nodes.clients.listening import Listener
from pave_nodes.drivers import rivals
from pave_nodes.drivers.sdk_import import try_import
from pave_ops.calibration.capture import Capture
from pave_ops.calibration.views import compare_views, views_folder
from pave_ops.doctor import devices
from pave_ops.doctor.findings import Finding, Patient, Verdict, judged

_LISTEN_S = 3
_LEAST_RATE_SHARE = 0.9

Times = Mapping[str, list[tuple[int, int]]]
"""Each message's stamp and arrival time in ns, by topic."""


def checks(patient: Patient) -> Iterator[Finding]:
    """Listen to the robot for a few seconds, and yield findings about ROS, the SDK and the robot's topics.

    The robot must be on, or the twin launched. PAVE's other nodes need not run.
    """
    profile = patient.profile
    driver = patient.profile.driver
    real = patient.platform == Platform.HARDWARE
    if not real:
        stay_on_this_computer()
    ages_ms = {feed.topic: feed.max_age_ms for feed in (*profile.observed, *filter(None, [profile.chassis]))}
    ages_ms |= {each.topic: each.max_age_ms for each in (driver.fault_topics if driver else ()) if each.max_age_ms}
    capture = Capture(profile, "the robot", 0.2)
    times = defaultdict[str, list[tuple[int, int]]](list)

    def take(topic: str, message: Message, arrival_ns: int) -> None:
        times[topic].append((stamp_ns(message), arrival_ns))
        capture.add(topic, message, arrival_ns)

    with connect("pave_doctor") as client:
        yield from _ros(patient, client.node.context.get_domain_id())
        listener = Listener(client, ages_ms)
        missing = listener.unheard(ages_ms)
        end_s = time.monotonic() + _LISTEN_S
        listener.listen(take, lambda: time.monotonic() > end_s)
        owners = rivals.serving(client.node, s1.CONTROL_RIGHTS_SERVICE)
        has_joy_node = s1.JOY_NODE in client.node.get_node_names()
    if real and driver and driver.kind == "astribot_sdk":
        yield _sdk()
    if real and driver and driver.is_s1:
        yield _control(owners)
    if real:
        yield devices.gamepads(robot_reads_one=bool(driver and driver.is_s1 and has_joy_node))
    yield _topics(patient, len(ages_ms), missing, listener.unreadable)
    heard = {topic: age_ms for topic, age_ms in ages_ms.items() if topic not in missing}
    if heard:
        yield _rates(patient, heard, times)
        yield _clocks(patient, heard, times)
    if not missing:
        yield from _contents(patient, capture)


def _ros(patient: Patient, domain: int) -> Iterator[Finding]:
    distribution = os.environ.get("ROS_DISTRO", "")
    real = patient.platform == Platform.HARDWARE
    fine = f"{distribution or 'from wheels'}, on {rclpy.get_rmw_implementation_identifier()}"
    fault = f"it is {fine}" if distribution not in ("humble", "jazzy") and (real or distribution) else ""
    yield judged("ROS", fault, "source Humble or Jazzy, then: make clean-robot robot", fine, Verdict.WARNING)
    is_s1 = bool(patient.profile.driver and patient.profile.driver.is_s1)
    if is_s1 and real != (domain == s1.DOMAIN):
        remedy = f"export ROS_DOMAIN_ID={s1.DOMAIN if real else 0}"
        yield Finding(
            "domain", Verdict.FAILED, f"it is {domain}; the real S1, and only that, is on {s1.DOMAIN}", remedy
        )
    else:
        yield Finding("domain", Verdict.OK, str(domain))


def _sdk() -> Finding:
    fault = try_import()
    if fault:
        return Finding("SDK", Verdict.FAILED, f"it cannot be imported: {fault.cause}", fault.remedy)
    return Finding("SDK", Verdict.OK, "it can be imported")


def _control(owners: list[rivals.Endpoint]) -> Finding:
    for owner in owners:
        if not owner.node.startswith(f"/{rivals.SDK_NODE}"):
            return Finding("control", Verdict.WARNING, f"{owner} has the robot", rivals.how_to_release(owner))
    return Finding("control", Verdict.OK, "PAVE's driver has the robot" if owners else "nobody has the robot")


def _topics(patient: Patient, count: int, missing: list[str], unreadable: Mapping[str, str]) -> Finding:
    if not missing:
        return Finding("topics", Verdict.OK, f"all {count} are heard")
    profile = patient.profile
    real_s1 = patient.platform == Platform.HARDWARE and profile.driver and profile.driver.is_s1
    if unreadable:
        remedy = next(iter(unreadable.values()))
    elif real_s1 and set(missing) <= {camera.topic for camera in profile.cameras.values()}:
        remedy = "the cameras are off until they are asked, as any launch does: pave launch dry_run:=true"
    else:
        remedy = (
            "start the robot's drivers, check the network and the domain, "
            "and compare `ros2 topic list` with the profile"
        )
    return Finding("topics", Verdict.FAILED, f"nothing came on {', '.join(missing)}", remedy)


def _rates(patient: Patient, ages_ms: Mapping[str, float], times: Times) -> Finding:
    faults = []
    rates_hz = []
    observed = patient.profile.observation_topics
    for topic, age_ms in ages_ms.items():
        gaps_ms = np.diff([arrival_ns for _, arrival_ns in times[topic]]) / 1e6 if len(times[topic]) > 1 else np.inf
        rate_hz = 1e3 / np.mean(gaps_ms)
        if topic in observed:
            rates_hz.append(rate_hz)
        if topic in observed and rate_hz < _LEAST_RATE_SHARE * patient.profile.rate_hz:
            faults.append(f"{topic} comes at {rate_hz:.1f} Hz, and the profile ticks at {patient.profile.rate_hz:g}")
        elif np.max(gaps_ms) > age_ms:
            faults.append(f"{topic} paused for {np.max(gaps_ms):.0f} ms, and {age_ms:g} is a stop")
    remedy = "use a cable and no Wi-Fi, and close other subscribers of the images"
    return judged("rates", "; ".join(faults), remedy, f"the slowest comes at {min(rates_hz, default=0):.0f} Hz")


def _clocks(patient: Patient, ages_ms: Mapping[str, float], times: Times) -> Finding:
    faults = []
    lags_ms = [0.0]
    for topic, age_ms in ages_ms.items():
        stamped = [arrival_ns - sent_ns for sent_ns, arrival_ns in times[topic] if sent_ns]
        if stamped:
            lag_ms = float(np.median(stamped)) / 1e6
            lags_ms.append(lag_ms)
            if lag_ms < -MAX_CLOCK_LEAD_NS / 1e6:
                faults.append(f"{topic} is stamped {-lag_ms:.0f} ms ahead")
            if lag_ms > age_ms:
                faults.append(f"{topic} is {lag_ms:.0f} ms old when it comes, and {age_ms:g} is a stop")
    remedy = "set this computer's clock by the robot's, with PTP or chrony"
    return judged(
        "clocks",
        "; ".join(faults),
        remedy,
        f"messages come {min(lags_ms):.0f} to {max(lags_ms):.0f} ms after their stamps",
    )


def _contents(patient: Patient, capture: Capture) -> Iterator[Finding]:
    profile = patient.profile
    try:
        capture.times_s()
        sizes = {name: encoded_size(capture.shots(name)[-1].image) for name in profile.cameras}
    except PaveError as error:
        yield Finding(
            "messages", Verdict.FAILED, str(error), "compare the profile's names and fields with `ros2 topic echo`"
        )
        return
    yield Finding(
        "messages", Verdict.OK, ", ".join(f"{name} {width} x {height}" for name, (width, height) in sizes.items())
    )
    references = views_folder(patient.state.calibration, patient.task)
    try:
        sightings = compare_views(capture, references)
        lenses = {name: own.intrinsics for name, own in read_cameras(patient.state.cameras, profile.cameras).items()}
    except PaveError as error:
        verdict = Verdict.FAILED if references.exists() else Verdict.WARNING
        yield Finding("views", verdict, str(error), "until this passes, a camera that has moved goes unnoticed")
        return
    faults = [f"{each.camera} {each.fault}" for each in sightings if each.fault]
    if patient.platform == Platform.HARDWARE:  # The twin renders any calibration at its own size.
        resized = (name for name, lens in lenses.items() if (lens.image_width, lens.image_height) != sizes[name])
        faults += [f"{name} was calibrated at another image size" for name in resized]
    yield judged(
        "views", "; ".join(faults), "put it back as `pave calibrate views` shows", "every camera is where it was"
    )

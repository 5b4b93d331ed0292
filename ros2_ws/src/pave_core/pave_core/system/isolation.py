"""Keeping the twin's traffic away from a real S1, whose topics have the same names."""

from __future__ import annotations

import os

from pave_core.errors import PaveError
from pave_core.robots import s1


def stay_on_this_computer() -> None:
    """Keep the ROS traffic of this process and its children off the network. Call it before ROS starts."""
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    if os.environ.get("ROS_DISTRO") == "humble":
        os.environ["ROS_LOCALHOST_ONLY"] = "1"


def check_twin_domain(domain: int) -> None:
    """Raise `PaveError` if the twin would run in the real S1's ROS domain."""
    if domain == s1.DOMAIN:
        raise PaveError(f"ROS domain {s1.DOMAIN} is the real S1's; set ROS_DOMAIN_ID to another for the twin")

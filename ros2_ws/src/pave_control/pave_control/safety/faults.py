"""The S1's fault codes. They have eight digits, and the third is 0 for normal, 1 for a warning and 2 for a fault."""

from __future__ import annotations

from collections.abc import Iterable

from pave_control.clocks import Clock
from pave_core.robots.driver_settings import FaultTopic

E_STOP = 12200100
_POWER_STATUS = {12208000, 12213000, 12223000, 12233000}
"""Power codes that the vendor lists as information, although their third digit marks a fault."""
_FAULT_LASTS_NS = 2_000_000_000
"""A fault that is not repeated for this long is over, since a topic may publish only when something is wrong."""


def vendor_fault(codes: Iterable[int]) -> str:
    """Describe the faults among one message's codes, or return an empty string if there are none."""
    faults = [code for code in codes if code // 100_000 % 10 == 2 and code not in _POWER_STATUS]
    if E_STOP in faults:
        return f"the e-stop is pressed (code {E_STOP})"
    return f"the robot reports fault {', '.join(map(str, faults))}" if faults else ""


class FaultWatch:
    """Tracks the faults that the robot reports on its fault topics."""

    def __init__(self, topics: Iterable[FaultTopic], steady: Clock) -> None:
        self._topics = tuple(topics)
        self._steady = steady
        self._heard: dict[str, tuple[int, str]] = {}

    def add(self, topic: str, codes: Iterable[int]) -> str:
        """Record a message's codes. Return its fault if that is new, and otherwise an empty string."""
        codes = list(codes)
        if not codes:  # An empty message does not mean that all is well.
            return ""
        before = self._current(topic)
        fault = vendor_fault(codes)
        self._heard[topic] = self._steady(), fault
        return fault if fault != before else ""

    def fault(self) -> str:
        """Return why the robot must not move (a fault, or a topic that is silent for too long), or an empty string."""
        for each in self._topics:
            fault = self._current(each.topic)
            if fault:
                return fault
        for each in self._topics:
            heard_ns = self._heard.get(each.topic, (None,))[0]
            if each.max_age_ms and (heard_ns is None or self._steady() - heard_ns > each.max_age_ms * 1e6):
                return f"{each.topic}: silent for more than {each.max_age_ms:g} ms, which could hide a fault"
        return ""

    def _current(self, topic: str) -> str:
        heard_ns, fault = self._heard.get(topic, (0, ""))
        return fault if self._steady() - heard_ns < _FAULT_LASTS_NS else ""

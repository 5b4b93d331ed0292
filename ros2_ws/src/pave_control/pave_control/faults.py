"""The S1's fault codes. They have eight digits, and the third is 0 for normal, 1 for a warning and 2 for a fault."""

from __future__ import annotations

from collections.abc import Iterable

E_STOP = 12200100
_POWER_STATUS = {12208000, 12213000, 12223000, 12233000}
"""The vendor lists these as information, in spite of their third digit."""


def vendor_fault(codes: Iterable[int]) -> str:
    """The faults among one message's codes, in words, or nothing."""
    faults = [code for code in codes if code // 100_000 % 10 == 2 and code not in _POWER_STATUS]
    if E_STOP in faults:
        return f"the e-stop is pressed (code {E_STOP})"
    return f"the robot reports fault {', '.join(map(str, faults))}" if faults else ""

"""Telling a press that was meant from key repeat, a double press, or a button that was down all along."""

from __future__ import annotations

from typing import NamedTuple

from pave_control.clocks import Clock
from pave_core.episode import Word
from pave_core.errors import PaveError

BOUNCE_NS = 250_000_000
"""A held button must have been up for this long before a press counts."""
REPEAT_NS = 700_000_000
"""Two equal requests within this time are a repeat. It is longer than the delay before a held key repeats."""
_MAX_DEVICES = 64


class Held(Word):
    """What a held button is for."""

    TAKE_OVER = "take_over"
    HOLD = "hold"
    JOG = "jog"
    ENABLE = "enable"


class _Heard(NamedTuple):
    at_ns: int
    up_since_ns: int | None


class HeldButtons:
    """Detects fresh presses in the button states that devices report. Times are on the steady clock."""

    def __init__(self, timeout_ns: int) -> None:
        self._timeout_ns = timeout_ns
        self._devices: dict[str, _Heard] = {}

    def pressed(self, device: str, down: bool, at_ns: int) -> bool:
        """Record a device's button, and return whether this is a fresh press: down, after `BOUNCE_NS` or more up."""
        last = self._devices.pop(device, None)
        up_since_ns = last.up_since_ns if last and at_ns - last.at_ns <= self._timeout_ns else None
        if not down and up_since_ns is None:
            up_since_ns = at_ns
        self._devices[device] = _Heard(at_ns, None if down else up_since_ns)
        if len(self._devices) > _MAX_DEVICES:
            del self._devices[next(iter(self._devices))]
        return down and up_since_ns is not None and at_ns - up_since_ns >= BOUNCE_NS

    def silent(self, device: str, now_ns: int) -> bool:
        """Return whether a device has not reported within the timeout."""
        return device not in self._devices or now_ns - self._devices[device].at_ns > self._timeout_ns


class RepeatFilter:
    """Refuses a request within `REPEAT_NS` of the same one, granted or not, so that a held key asks only once."""

    def __init__(self, steady: Clock) -> None:
        self._steady = steady
        self._asked_ns: dict[str, int] = {}

    def check(self, request: str) -> None:
        """Note a request, and raise `PaveError` if it is a repeat."""
        now_ns = self._steady()
        last_ns = self._asked_ns.get(request)
        self._asked_ns[request] = now_ns
        if last_ns is not None and now_ns - last_ns < REPEAT_NS:
            raise PaveError(f"{request} came twice within {REPEAT_NS / 1e9:g} s, as from a repeating key; ask again")

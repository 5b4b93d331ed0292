"""The numbers of a signal, out of joint, pose and array messages."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from pave_core.alignment import Sample
from pave_core.arrays import Floats
from pave_core.errors import InvalidFrameError, choices_hint
from pave_core.profile import Signal

Message = Any


def names_in(message: Message) -> Sequence[str]:
    """The joints that a message names; none for a pose, an array, or the S1's joints."""
    names = getattr(message, "name", None) or getattr(message, "joint_names", ())
    return () if isinstance(names, str) else names


def field_names(message: Message) -> list[str]:
    """A message's fields in the order of its definition; none for anything else."""
    if is_dataclass(message):
        # rosbags lists the constants, which are in capitals, and its own `__msgtype__` among them.
        return [field.name for field in fields(message) if field.name[0].islower()]
    return list(getattr(message, "get_fields_and_field_types", dict)())


def field_values(topic: str, path: str, message: Message) -> Floats:
    """Every number under a field such as `position`, `pose.position` or `points.0.positions`, in order."""
    value = message
    for part in path.split("."):
        if part.isdecimal() and hasattr(value, "__len__"):
            if int(part) >= len(value):
                raise InvalidFrameError(f"{topic}: {path} is past the end of its array")
            value = value[int(part)]
        elif hasattr(value, part):
            value = getattr(value, part)
        else:
            hint = choices_hint(part, field_names(value))
            raise InvalidFrameError(f"{topic}: its messages have no field {path!r}; {hint}")
    try:
        return _flatten(value)
    except (TypeError, ValueError):
        raise InvalidFrameError(f"{topic}: {path} holds something other than numbers") from None


def _flatten(value: Message) -> Floats:
    if isinstance(value, np.ndarray):
        return value.astype(np.float64, copy=False)
    if isinstance(value, str):
        raise TypeError
    if names := field_names(value):
        value = [getattr(value, name) for name in names if name != "header"]
    if isinstance(value, list):
        return np.concatenate([np.empty(0), *map(_flatten, value)])
    return np.asarray(value, np.float64).ravel()


def gather(signal: Signal, offers: Iterable[Sample]) -> tuple[Floats, list[Sample]]:
    """A signal's values, and the messages that gave them. Each joint comes from the first offer that has it.

    So publishers may share a topic, each with some of the joints. A message that has a joint answers for it: if its
    value is unsound, no older one stands in. A recorded message that is still serialised offers `decoded`.
    """
    values: Floats = np.empty(len(signal.names))
    topic, used = signal.topic, list[Sample]()
    missing, seen = dict(zip(signal.names, range(len(values)), strict=True)), set[str]()
    for sample in offers:
        message = getattr(sample.message, "decoded", sample.message)
        names = tuple(names_in(message)) or signal.names
        seen.update(names)
        if not (found := [name for name in missing if name in names]):
            continue
        numbers = field_values(topic, signal.field, message)
        if len(numbers) != len(names):
            raise InvalidFrameError(f"{topic}: {signal.field} has {len(numbers)} values for {len(names)} joints")
        if names == signal.names and not used:
            values, used = numbers, [sample]
            break
        if repeated := [name for name in found if names.count(name) > 1]:
            raise InvalidFrameError(f"{topic}: a message names {repeated[0]} twice")
        values[[missing.pop(name) for name in found]] = numbers[[names.index(name) for name in found]]
        used.append(sample)
        if not missing:
            break
    else:
        others = seen.difference(signal.names)
        hint = f"; {choices_hint(next(iter(missing)), others)}" if others else ""
        raise InvalidFrameError(f"{topic}: no joint named {', '.join(missing)} in its recent messages{hint}")
    if not np.isfinite(values).all():
        raise InvalidFrameError(f"{topic}: a value of {signal.field} is not finite")
    return values, used


def signal_values(signal: Signal, message: Message) -> Floats:
    """The values of a signal's joints in one message, in the signal's order."""
    return gather(signal, [Sample(0, 0, message)])[0]

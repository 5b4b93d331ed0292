"""Extracting a signal's numbers from joint, pose and array messages."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from pave_core.arrays import Floats
from pave_core.errors import InvalidFrameError, choices_hint
from pave_core.profile import Signal
from pave_core.sensing.alignment import Sample

Message = Any


def names_in(message: Message) -> Sequence[str]:
    """Return the joint names in a message. There are none in a pose, an array, or the S1's joint messages."""
    names = getattr(message, "name", None) or getattr(message, "joint_names", ())
    return () if isinstance(names, str) else names


def names_along(path: str, message: Message) -> Sequence[str]:
    """Return the first joint names in a message or along `path` to one of its fields, as in an action's goal."""
    value = message
    try:
        for part in path.split("."):
            names = names_in(value) or getattr(value, "dof_names", ())
            if names:
                return names
            value = _member(value, part)
            if part == "dof_states":
                return [state.name for state in value]
    except (AttributeError, IndexError):
        pass  # `field_values` says what is wrong with the path.
    return ()


def named_joints(signal: Signal, message: Message) -> tuple[str, ...]:
    """Return the name of the joint that each number of a signal's field stands for."""
    names = names_in(message)
    if names:
        return tuple(names)
    if signal.field != "position":
        names = names_along(signal.field, message)
        # A profile may give such numbers names of its own, which go by order.
        if any(name in signal.names for name in names):
            return tuple(names)
    return signal.names


def field_names(message: Message) -> list[str]:
    """Return a message's field names in the order of its definition, or an empty list if it is not a message."""
    if is_dataclass(message):
        # rosbags lists the constants, which are in capitals, and its own `__msgtype__` among them.
        return [field.name for field in fields(message) if field.name[0].islower()]
    return list(getattr(message, "get_fields_and_field_types", dict)())


def field_at(topic: str, path: str, message: Message) -> Message:
    """Return what a message holds at a path such as `position`, `pose.position` or `points.0.positions`.

    A path that the message lacks raises `InvalidFrameError`, which names `topic`.
    """
    value = message
    for part in path.split("."):
        try:
            value = _member(value, part)
        except IndexError:
            raise InvalidFrameError(f"{topic}: {path} is past the end of its array") from None
        except AttributeError:
            hint = choices_hint(part, field_names(value[0] if isinstance(value, list) else value))
            raise InvalidFrameError(f"{topic}: its messages have no field {path!r}; {hint}") from None
    return value


def field_values(topic: str, path: str, message: Message) -> Floats:
    """Return every number at a message's field `path` as a flat array, or raise `InvalidFrameError`."""
    value = field_at(topic, path, message)
    try:
        return _flatten(value)
    except (TypeError, ValueError):
        raise InvalidFrameError(f"{topic}: {path} holds something other than numbers") from None


def _member(value: Message, part: str) -> Message:
    """Follow one step of a path. A name after a list of messages gives that field of each."""
    if part.isdecimal() and hasattr(value, "__len__"):
        return value[int(part)]
    if isinstance(value, list):
        return [getattr(each, part) for each in value]
    return getattr(value, part)


def _flatten(value: Message) -> Floats:
    if isinstance(value, np.ndarray):
        return value.astype(np.float64, copy=False)
    if isinstance(value, str):
        raise TypeError
    names = field_names(value)
    if names:
        value = [getattr(value, name) for name in names if name != "header"]
    if isinstance(value, list):
        return np.concatenate([np.empty(0), *map(_flatten, value)])
    return np.asarray(value, np.float64).ravel()


def in_profile_units(signal: Signal, values: Floats) -> Floats:
    """Apply a signal's scale and offset to values [..., joints] as its messages hold them."""
    if signal.scale:
        values = values * signal.scale
    if signal.offset:
        values = values + signal.offset
    return values


def gather(signal: Signal, offers: Iterable[Sample]) -> tuple[Floats, list[Sample]]:
    """Return a signal's values [joints] in the profile's units, and the messages that gave them.

    Each joint comes from the first of `offers` that has it, so publishers may share a topic, each with some of the
    joints. If that value is unsound, no older message stands in, and `InvalidFrameError` is raised. A recorded message
    that is still serialised is read through its attribute `decoded`.
    """
    values: Floats = np.empty(len(signal.names))
    topic = signal.topic
    used = list[Sample]()
    missing = dict(zip(signal.names, range(len(values)), strict=True))
    seen = set[str]()
    for sample in offers:
        message = getattr(sample.message, "decoded", sample.message)
        names = named_joints(signal, message)
        seen.update(names)
        found = [name for name in missing if name in names]
        if not found:
            continue
        numbers = field_values(topic, signal.field, message)
        if len(numbers) != len(names):
            raise InvalidFrameError(f"{topic}: {signal.field} has {len(numbers)} values for {len(names)} joints")
        if names == signal.names and not used:
            values = numbers
            used = [sample]
            break
        repeated = [name for name in found if names.count(name) > 1]
        if repeated:
            raise InvalidFrameError(f"{topic}: a message names {repeated[0]} twice")
        values[[missing.pop(name) for name in found]] = numbers[[names.index(name) for name in found]]
        used.append(sample)
        if not missing:
            break
    else:
        others = seen.difference(signal.names)
        hint = f"; {choices_hint(next(iter(missing)), others)}" if others else ""
        raise InvalidFrameError(f"{topic}: no joint named {', '.join(missing)} in its recent messages{hint}")
    values = in_profile_units(signal, values)
    if not np.isfinite(values).all():
        raise InvalidFrameError(f"{topic}: a value of {signal.field} is not finite")
    return values, used


def signal_values(signal: Signal, message: Message) -> Floats:
    """Return the values [joints] of a signal in one message, in the signal's order and the profile's units."""
    return gather(signal, [Sample(0, 0, message)])[0]

"""Converting records to and from ROS messages, by field name. It serves rclpy's classes and rosbags' alike."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import fields
from enum import Enum
from typing import Any, TypeVar, get_type_hints

import numpy as np
from rosbags.typesys.store import Typestore

from pave_core.arrays import Floats, Ints
from pave_core.episode import BAG_FORMAT_VERSION, CHUNK_TOPIC, EPISODE_TOPIC, EVENT_TOPIC, STEP_TOPIC, EpisodeFacts
from pave_core.io.files import validate
from pave_core.messages.values import Chunk, ChunkRequest, Episode, Event, Record, Step
from pave_core.observation import Message, stamp_ns

TOPICS: dict[type, str] = {Step: STEP_TOPIC, Chunk: CHUNK_TOPIC, Episode: EPISODE_TOPIC, Event: EVENT_TOPIC}
REPLAYED_NS = 5_000_000_000
"""A record that arrives this far from its stamp comes from a bag that is being played."""

Classes = Callable[[str], Any]
"""A function that returns the class of a message type such as `std_msgs/msg/Header`."""

R = TypeVar("R", Step, Event, Chunk, ChunkRequest)


def message_type(record_type: type) -> str:
    """Return the name of the ROS type that carries a kind of record."""
    return f"pave_msgs/msg/{record_type.__name__}"


def header(time_ns: int, classes: Classes, frame_id: str = "") -> Message:
    """Return a `std_msgs/Header` with this stamp and frame."""
    stamp = classes("builtin_interfaces/msg/Time")(sec=time_ns // 1_000_000_000, nanosec=time_ns % 1_000_000_000)
    return classes("std_msgs/msg/Header")(stamp=stamp, frame_id=frame_id)


def to_message(record: Record | ChunkRequest, classes: Classes, arrays_as_lists: bool = False) -> Message:
    """Convert a record to its ROS message. Set `arrays_as_lists` for rclpy; rosbags needs NumPy arrays."""
    if isinstance(record, Episode):
        values = {"format_version": BAG_FORMAT_VERSION, **record.facts.model_dump()}
    else:
        values = {name: value for name, value in vars(record).items() if name != "stamp_ns"}
    for name, value in values.items():
        if isinstance(value, Enum):
            values[name] = value.value
        elif arrays_as_lists and isinstance(value, np.ndarray):
            values[name] = value.tolist()
    stamped = header(record.stamp_ns, classes, values.pop("frame_id", ""))
    return classes(message_type(type(record)))(header=stamped, **values)


def from_message(record_type: type[R], message: Message) -> R:
    """Convert a ROS message to the record that it carries."""
    values = {name: convert(getattr(message, name)) for name, convert in _CONVERTERS[record_type].items()}
    if "frame_id" in record_type.__dataclass_fields__:
        values["frame_id"] = message.header.frame_id
    return record_type(stamp_ns=stamp_ns(message), **values)


def facts_from_message(message: Message) -> EpisodeFacts:
    """Return the validated facts in a `pave_msgs/Episode` message."""
    return validate(EpisodeFacts, {name: getattr(message, name) for name in EpisodeFacts.model_fields}, EPISODE_TOPIC)


def serialise(record: Record, store: Typestore) -> tuple[str, str, bytes]:
    """Return a record's topic, message type and CDR bytes, without using ROS."""
    msgtype = message_type(type(record))
    message = to_message(record, store.types.__getitem__)
    return TOPICS[type(record)], msgtype, bytes(store.serialize_cdr(message, msgtype))


def _converters(record_type: type) -> dict[str, Callable[[Any], Any]]:
    arrays: dict[Any, Callable[[Any], Any]] = {
        Floats: lambda values: np.array(values, np.float64),
        Ints: lambda values: np.array(values, np.int64),
    }
    hints = get_type_hints(record_type)
    names = [field.name for field in fields(record_type) if field.name not in ("stamp_ns", "frame_id")]
    return {name: arrays.get(hints[name], hints[name]) for name in names}


_CONVERTERS: dict[type, dict[str, Callable[[Any], Any]]] = {
    record_type: _converters(record_type) for record_type in (Step, Event, Chunk, ChunkRequest)
}

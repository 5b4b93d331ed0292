"""From serialised bytes to messages, by the definitions that the bag carries."""

from __future__ import annotations

import struct
from collections.abc import Callable
from functools import lru_cache
from pathlib import PurePosixPath

import zstandard
from rosbags.serde import SerdeError
from rosbags.typesys import Stores, TypesysError, get_types_from_idl, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from pave_core.errors import InvalidFrameError, PaveError
from pave_core.messages import typestore
from pave_core.observation import Message
from pave_train.bags.records import MAX_RECORD_BYTES, Record, Topic

_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_IDL_SEPARATOR = "=" * 80 + "\nIDL: "


def decode(record: Record) -> Message:
    """The message in a record. Damaged bytes raise `InvalidFrameError`; an unknown type raises `PaveError`."""
    deserialise, type_name = _decoder(record.topic)
    data = record.data
    try:
        # Only metadata.yaml says that messages are compressed, and it may be lost. CDR never starts like this.
        if record.topic.encoding == "cdr" and data.startswith(_ZSTD_MAGIC):
            data = zstandard.ZstdDecompressor().stream_reader(data).read(_decompressed_size(data))
        return deserialise(data, type_name)
    except (SerdeError, zstandard.ZstdError, struct.error, ValueError, IndexError, AssertionError):
        raise InvalidFrameError(f"{record.topic.name}: a message cannot be decoded as {type_name}") from None


def _decompressed_size(data: bytes) -> int:
    size = zstandard.frame_content_size(data)
    return size if 0 <= size <= MAX_RECORD_BYTES else MAX_RECORD_BYTES


@lru_cache(1024)
def _decoder(topic: Topic) -> tuple[Callable[[bytes, str], Message], str]:
    if topic.encoding not in ("cdr", "ros1"):
        raise PaveError(f"{topic.name}: its messages are serialised as {topic.encoding}, which PAVE does not read")
    parts = PurePosixPath(topic.type).parts
    type_name = f"{parts[0]}/msg/{parts[1]}" if len(parts) == 2 else topic.type
    try:
        store = _typestore(type_name, topic.definition_encoding, topic.definition) if topic.definition else typestore()
        store.get_msgdef(type_name)
    except (TypesysError, KeyError):
        cause = "cannot be read" if topic.definition else "is not in the bag; record with MCAP storage"
        raise PaveError(f"{topic.name}: the definition of {type_name or 'its type'} {cause}") from None
    return (store.deserialize_cdr if topic.encoding == "cdr" else store.deserialize_ros1), type_name


@lru_cache(256)
def _typestore(type_name: str, encoding: str, definition: str) -> Typestore:
    """Cached, because parsing a definition and compiling its decoder take longer than converting a short bag."""
    types = {}
    if encoding != "ros2idl":
        types = get_types_from_msg(definition, type_name)
    elif _IDL_SEPARATOR not in definition:
        types = get_types_from_idl(definition)
    else:
        for part in definition.split(_IDL_SEPARATOR)[1:]:
            types.update(get_types_from_idl(part.partition("\n")[2]))
    store = get_typestore(Stores.EMPTY)
    store.register(types)
    return store

"""Decoding serialised bytes into messages, by the definitions that the bag carries."""

from __future__ import annotations

import struct
from functools import lru_cache
from pathlib import Path, PurePosixPath

import zstandard
from rosbags.interfaces import Nodetype
from rosbags.interfaces.typing import Typesdict
from rosbags.serde import SerdeError
from rosbags.typesys import Stores, TypesysError, get_types_from_idl, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from pave_bags.storage.common_types import common_types
from pave_bags.storage.records import MAX_MESSAGE_BYTES, Record, Topic
from pave_core.errors import InvalidFrameError, PaveError
from pave_core.messages.ros_types import typestore
from pave_core.observation import Message

_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_IDL_SEPARATOR = "=" * 80 + "\nIDL: "
_HEADER = (Nodetype.NAME, "std_msgs/msg/Header")


class Decoder:
    """Decodes the messages of one topic."""

    def __init__(self, topic: Topic, folders: tuple[Path, ...] = (), built_in: tuple[Path, ...] = ()) -> None:
        """Find the definition of the topic's type, or raise `PaveError` if it is unknown.

        Args:
            topic: The topic, with its definition if the bag carries one.
            folders: Folders of the user's `.msg` files, for a bag that carries no definition.
            built_in: More folders of definitions, which are passed to `typestore`.
        """
        if topic.encoding not in ("cdr", "ros1"):
            raise PaveError(f"{topic.name}: its messages are serialised as {topic.encoding}, which PAVE does not read")
        parts = PurePosixPath(topic.type).parts
        self._topic = topic.name
        self._type = f"{parts[0]}/msg/{parts[1]}" if len(parts) == 2 else topic.type
        try:
            # A goal's event is described by the text of its whole action, which is no message definition.
            if topic.definition and not self._type.endswith("GripperCommand_SendGoal_Event"):
                store = _own_types(self._type, topic.definition_encoding, topic.definition)
            else:
                store = typestore(*built_in)
                if folders or self._type not in store.fielddefs:
                    store = _known_types(folders, built_in)
            store.get_msgdef(self._type)
        except (TypesysError, KeyError):
            cause = "cannot be read" if topic.definition else "is not in the bag; give its folder with --definitions"
            raise PaveError(f"{topic.name}: the definition of {self._type or 'its type'} {cause}") from None
        self._deserialise = store.deserialize_cdr if topic.encoding == "cdr" else store.deserialize_ros1
        fields = dict(store.fielddefs[self._type][1])
        self.has_header = fields.get("header") == _HEADER
        self.header_first = self.has_header and next(iter(fields)) == "header"

    def __call__(self, data: bytes) -> Message:
        """Decode one message. Damaged bytes raise `InvalidFrameError`."""
        try:
            return self._deserialise(data, self._type)
        except (SerdeError, struct.error, ValueError, IndexError, AssertionError, OverflowError, MemoryError):
            raise InvalidFrameError(f"{self._topic}: a message cannot be decoded as {self._type}") from None


def plain_bytes(record: Record) -> bytes:
    """Return a message's bytes, decompressed if they are compressed, or no bytes if that fails.

    A message larger than `MAX_MESSAGE_BYTES` raises `PaveError`.
    """
    data = record.data
    # Only metadata.yaml says that messages are compressed, and it may be lost. CDR never starts like this.
    if data.startswith(_ZSTD_MAGIC) and record.topic.encoding == "cdr":
        try:
            size = zstandard.frame_content_size(data)
            limit = size if 0 <= size <= MAX_MESSAGE_BYTES else MAX_MESSAGE_BYTES + 1
            data = zstandard.ZstdDecompressor().stream_reader(data).read(limit)
        except zstandard.ZstdError:
            return b""
    if len(data) > MAX_MESSAGE_BYTES:
        raise PaveError(f"{record.topic.name}: a message is larger than the limit of {MAX_MESSAGE_BYTES >> 20} MiB")
    return data


@lru_cache(256)
def _own_types(type_name: str, encoding: str, definition: str) -> Typestore:
    """Return a type store made from a definition that a bag carries.

    It is cached, because parsing a definition and compiling its decoder take longer than converting a short bag.
    """
    types: Typesdict = {}
    if encoding != "ros2idl":
        # The parser takes every type to be under `msg/`, which an action's feedback is not.
        parts = PurePosixPath(type_name).parts
        as_message = "/".join([*parts[:1], "msg", *parts[-1:]])
        types = get_types_from_msg(definition, as_message)
        types[type_name] = types[as_message]
    elif _IDL_SEPARATOR not in definition:
        types = get_types_from_idl(definition)
    else:
        for part in definition.split(_IDL_SEPARATOR)[1:]:
            types.update(get_types_from_idl(part.partition("\n")[2]))
    return _store_of(types)


@lru_cache(4)
def _known_types(folders: tuple[Path, ...], built_in: tuple[Path, ...]) -> Typestore:
    """Return the types that need no definition in the bag. The user's `PACKAGE/msg/NAME.msg` override all others."""
    types = common_types() | typestore(*built_in).fielddefs
    for folder in folders:
        paths = sorted(folder.resolve().rglob("*.msg"))
        if not paths:
            raise PaveError(f"{folder}: holds no .msg file")
        for path in paths:
            package = path.parent.parent if path.parent.name == "msg" else path.parent
            try:
                text = path.read_text(encoding="utf-8-sig")
                types.update(get_types_from_msg(text, f"{package.name}/msg/{path.stem}"))
            except UnicodeDecodeError:
                raise PaveError(f"{path}: not UTF-8, as a message definition must be") from None
            except TypesysError:
                raise PaveError(f"{path}: not a message definition") from None
    return _store_of(types)


def _store_of(types: Typesdict) -> Typestore:
    store = get_typestore(Stores.EMPTY)
    store.register(types)
    return store

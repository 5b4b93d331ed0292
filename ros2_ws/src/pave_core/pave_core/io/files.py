"""Atomic writes, content hashes and checked reads of the files that PAVE stores."""

from __future__ import annotations

import fcntl
import getpass
import hashlib
import json
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar, TypeVar

from pydantic import (
    BaseModel,
    ConfigDict,
    SerializerFunctionWrapHandler,
    ValidationError,
    field_validator,
    model_serializer,
)

from pave_core.errors import PaveError, reason

_CHECKSUM = "checksum"
_LOCKS: set[int] = set()
"""The descriptors by which this process holds its locks."""


class Model(BaseModel):
    """Immutable settings in which an unknown key or a non-finite number is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Extensible(Model):
    """A model that writes its optional keys only where they are used, so that they change no other profile's hash."""

    _WRITTEN_IF_USED: ClassVar[tuple[str, ...]] = ()

    @model_serializer(mode="wrap")
    def _without_unused(self, serialise: SerializerFunctionWrapHandler) -> dict[str, Any]:
        fields: dict[str, Any] = serialise(self)
        for key in self._WRITTEN_IF_USED:
            if not getattr(self, key):
                fields.pop(key, None)
        return fields


class Stored(Model):
    """The top level of a stored format. A subclass that raises `NEWEST_VERSION` must migrate the older ones."""

    NEWEST_VERSION: ClassVar[int] = 1
    format_version: int = 1

    @field_validator("format_version")
    @classmethod
    def _known(cls, version: int) -> int:
        if not 1 <= version <= cls.NEWEST_VERSION:
            raise ValueError(f"this release reads versions up to {cls.NEWEST_VERSION}, not {version}; upgrade PAVE")
        return version


M = TypeVar("M", bound=BaseModel)
Place = tuple[int | str, ...]
"""The keys and indices that lead to a value."""


def validate(model: type[M], data: object, origin: object, where: Callable[[Place], str] = lambda _: "") -> M:
    """Check `data` against `model`. An error names `origin` and each offending key, after what `where` says of it."""
    try:
        return model.model_validate(data)
    except ValidationError as error:
        lines = []
        for problem in error.errors()[:5]:
            place = ".".join(map(str, problem["loc"]))
            cause = "unknown key" if problem["type"] == "extra_forbidden" else problem["msg"]
            lines.append(where(problem["loc"]) + (f"{place}: " if place else "") + cause.removeprefix("Value error, "))
        raise PaveError(f"{origin}: {'; '.join(lines)}") from None


class DamagedFileError(PaveError):
    """A stored file is not as it was written. A derived one can be made again."""


def to_json(value: BaseModel, indent: int | None = 1, exclude_none: bool = False) -> str:
    """Return the JSON text that stores `value`. Its last key is a checksum of all the others."""
    data = json.loads(value.model_dump_json(exclude_none=exclude_none))
    return json.dumps(data | {_CHECKSUM: _checksum(data)}, indent=indent, ensure_ascii=False)


def from_json(model: type[M], text: str | bytes, origin: object) -> M:
    """Parse what `to_json` wrote. Damage raises `DamagedFileError`, whose message starts with `origin`.

    A text without a checksum is accepted, since older files and those of other programs have none.
    """
    try:
        data = json.loads(text)
        stated = data.pop(_CHECKSUM, None) if isinstance(data, dict) else None
        changed = stated is not None and stated != _checksum(data)
    except (ValueError, RecursionError) as error:
        raise DamagedFileError(f"{origin}: not valid JSON, or cut short ({error})") from None
    version = data.get("format_version") if isinstance(data, dict) else None
    if issubclass(model, Stored) and isinstance(version, int) and version > model.NEWEST_VERSION:
        # A later release's file is refused for its version. It is not damaged, and must not be replaced.
        return validate(model, data, origin)
    if changed:
        raise DamagedFileError(f"{origin}: has changed since it was written, for its {_CHECKSUM} does not fit")
    try:
        return validate(model, data, origin)
    except PaveError as error:
        raise DamagedFileError(str(error)) from None


def _checksum(data: object) -> str:
    """Return the SHA-256 of parsed JSON.

    Spacing and line endings do not count. The order of keys does, since the cameras' order has a meaning.
    """
    return hashlib.sha256(json.dumps(data).encode()).hexdigest()


def read_json(model: type[M], path: Path) -> M:
    """Read a JSON file that PAVE wrote."""
    try:
        text = path.read_bytes()
    except OSError as error:
        raise PaveError(f"{path}: {reason(error)}") from None
    return from_json(model, text, path)


def read_derived(model: type[M], path: Path) -> M | None:
    """Read a JSON file that can be regenerated, or return None if it is missing or damaged."""
    try:
        return read_json(model, path) if path.is_file() else None
    except DamagedFileError:
        return None


def write_json(path: Path, value: BaseModel, durable: bool = False) -> None:
    """Write `value` as JSON atomically. With `durable`, also sync it so that it survives a power cut."""
    write_text(path, to_json(value) + "\n", durable)


def write_text(path: Path, text: str, durable: bool = False) -> None:
    """Write UTF-8 text atomically. With `durable`, also sync it so that it survives a power cut."""
    with atomic(path) as partial:
        partial.write_text(text, encoding="utf-8")
        if durable:
            sync(partial)
    if durable:
        sync(path.parent)


def user_path(text: str) -> Path:
    """Return the path that a setting gives, with `~` expanded. A `~` that names no user stays, as in a shell."""
    return Path(os.path.expanduser(text))  # noqa: PTH111


def user_cache(name: str, variable: str) -> Path:
    """Return the folder that the environment variable `variable` names, or else `pave/NAME` in the user's cache."""
    usual = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "pave", name)
    return user_path(os.environ.get(variable) or str(usual))


def user_name() -> str:
    """Return the user's name for a log, or an empty string for a user who has none, as in some containers."""
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return ""


def sync(path: Path) -> None:
    """Wait until a file's bytes, or a folder's names, are on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a hidden path beside `path` at which to make a file or folder. It becomes `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial-{os.getpid()}-{path.name}")
    replaced = path.with_name(f".replaced-{os.getpid()}-{path.name}")
    try:
        yield partial
        if partial.is_dir() and path.is_dir():
            path.rename(replaced)
        partial.replace(path)
        shutil.rmtree(replaced, ignore_errors=True)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
        partial.unlink(missing_ok=True)


@contextmanager
def locked(folder: Path, if_busy: str = "") -> Iterator[None]:
    """Lock a folder against other processes. If it is taken, wait, or raise `PaveError` with `if_busy` if given."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | (fcntl.LOCK_NB if if_busy else 0))
        except BlockingIOError:
            raise PaveError(f"{folder}: {if_busy}") from None
        _LOCKS.add(descriptor)
        yield
    finally:
        _LOCKS.discard(descriptor)
        os.close(descriptor)


def _let_go_of_locks() -> None:
    """Close inherited locks in a forked worker, which would otherwise hold them after its parent was killed."""
    while _LOCKS:
        os.close(_LOCKS.pop())


os.register_at_fork(after_in_child=_let_go_of_locks)


def file_digest(path: Path) -> str:
    """Return the SHA-256 of a file, in hex."""
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def key_of(*parts: object) -> str:
    """Return a short hash of JSON-like values and settings, to tell whether derived data is still current.

    Settings at their defaults are left out, so that a release which adds a setting invalidates nothing.
    """
    text = json.dumps(parts, sort_keys=True, default=lambda value: value.model_dump(mode="json", exclude_defaults=True))
    return hashlib.sha256(text.encode()).hexdigest()[:16]

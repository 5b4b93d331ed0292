"""Atomic writes, content hashes and checked reads of the files that PAVE stores or users write."""

from __future__ import annotations

import hashlib
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError, field_validator

from pave_core.errors import PaveError

MAX_YAML_BYTES = 1 << 20
MAX_YAML_VALUES = 100_000


class Model(BaseModel):
    """Immutable settings in which an unknown key or a non-finite number is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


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


def validate(model: type[M], data: object, origin: object) -> M:
    """Check `data` against `model`; an error names `origin` and each offending key."""
    try:
        return model.model_validate(data)
    except ValidationError as error:
        lines = []
        for problem in error.errors()[:5]:
            place = ".".join(map(str, problem["loc"]))
            cause = "unknown key" if problem["type"] == "extra_forbidden" else problem["msg"]
            lines.append(f"{place}: " * bool(place) + cause.removeprefix("Value error, "))
        raise PaveError(f"{origin}: {'; '.join(lines)}") from None


def read_json(model: type[M], path: Path) -> M:
    """Read a JSON file that PAVE wrote."""
    try:
        data = json.loads(path.read_bytes())
    except OSError as error:
        raise PaveError(f"{path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise PaveError(f"{path}: not valid JSON ({error})") from None
    return validate(model, data, path)


def write_json(path: Path, value: BaseModel, durable: bool = False) -> None:
    """Write `value` atomically; if `durable`, so that it also outlasts a power cut."""
    write_text(path, value.model_dump_json(indent=1) + "\n", durable)


def write_text(path: Path, text: str, durable: bool = False) -> None:
    """As `write_json`, for any text."""
    with atomic(path) as partial:
        partial.write_text(text, encoding="utf-8")
        if durable:
            sync(partial)
    if durable:
        sync(path.parent)


def sync(path: Path) -> None:
    """Wait until a file's bytes, or a folder's names, are on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        # YAML parsers keep the last of two equal keys, which would silently drop a camera or a limit.
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(problem=f"the key {key.value} is repeated", problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


def read_yaml(path: Path) -> dict[str, Any]:
    """Read a YAML mapping that a user wrote, in UTF-8 or UTF-16."""
    try:
        if path.stat().st_size > MAX_YAML_BYTES:
            raise PaveError(f"{path}: larger than the limit of {MAX_YAML_BYTES} bytes")
        data = yaml.load(path.read_bytes(), _Loader)
    except OSError as error:
        raise PaveError(f"{path}: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        cause = "indent with spaces, not tabs" if "'\\t'" in str(error.problem) else error.problem
        raise PaveError(f"{path}: {line}{cause}") from None
    except yaml.YAMLError:
        raise PaveError(f"{path}: not text in UTF-8 or UTF-16") from None
    except RecursionError:
        raise PaveError(f"{path}: nested too deeply") from None
    if not isinstance(data, dict):
        raise PaveError(f"{path}: expected lines of the form `key: value`")
    pending: list[object] = [data]
    for _ in range(MAX_YAML_VALUES):  # Aliases let a small file stand for an endless tree.
        if not pending:
            return data
        value = pending.pop()
        pending.extend(value.values() if isinstance(value, dict) else value if isinstance(value, list) else ())
    raise PaveError(f"{path}: holds more than the limit of {MAX_YAML_VALUES} values")


def read_settings(name: str | Path, built_in: Path, what: str) -> dict[str, Any]:
    """Read the settings that `name` gives: a YAML file in `built_in` by its stem, or any other by its path.

    A file with `extends: NAME` changes the built-in file of that name: mappings merge, all else replaces.
    """
    known = {path.stem: path for path in sorted(built_in.glob("*.yaml"))}
    path = known.get(str(name), Path(name))
    if not path.is_file():
        raise PaveError(f"{name}: no such file, and no built-in {what} of that name ({', '.join(known)})")
    data = read_yaml(path)
    parent = data.pop("extends", None)
    if parent is None:
        return data
    if str(parent) not in known:
        raise PaveError(f"{path}: extends: {parent} is no built-in {what} ({', '.join(known)})")
    return _merge(read_settings(parent, built_in, what), data)


def _merge(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in changes.items():
        both = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = _merge(base[key], value) if both else value
    return merged


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Give a hidden name beside `path` to make a file or folder under; it becomes `path` if the block succeeds."""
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


def file_digest(path: Path) -> str:
    """The SHA-256 of a file, in hex."""
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def key_of(*parts: object) -> str:
    """A short hash of JSON-like values and settings, to tell whether derived data is still current.

    Settings at their defaults are left out, so that a release which adds a setting outdates nothing.
    """
    text = json.dumps(parts, sort_keys=True, default=lambda value: value.model_dump(mode="json", exclude_defaults=True))
    return hashlib.sha256(text.encode()).hexdigest()[:16]

"""The YAML files that users write: robot profiles and presets."""

from __future__ import annotations

import re
from collections.abc import Sequence
from enum import Enum
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import yaml
from pydantic import BaseModel

from pave_core.errors import PaveError, choices_hint, reason
from pave_core.io.files import M, Place, validate

MAX_YAML_BYTES = 1 << 20
MAX_YAML_VALUES = 100_000
MAX_CHANGE_LENGTH = 2000
_MAX_NUMBER_LENGTH = 1000
_STANDARD_TAG = "tag:yaml.org,2002:"
_PLAIN_TAGS = (f"{_STANDARD_TAG}null", f"{_STANDARD_TAG}merge")


class _Mapping(dict[Any, Any]):
    """A mapping that knows the line number of each of its keys."""

    lines: dict[Any, int]


class _Loader(yaml.SafeLoader):
    """A YAML loader that leaves values as text for the model to parse, since YAML makes `no` false and `010` eight."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        first: [resolver for resolver in resolvers if resolver[0] in _PLAIN_TAGS]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    _entries_seen = 0

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:  # noqa: ANN401
        """Refuse a repeated key. YAML parsers keep the last, which would silently drop a camera or a limit."""
        node = super().compose_mapping_node(anchor)
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(problem=f"the key {key.value} is repeated", problem_mark=key.start_mark)
                seen.add(key.value)
        return node

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:  # noqa: ANN401
        """Build a value, and raise a YAML error if it does not fit its tag, where PyYAML raises arbitrary errors."""
        tag = node.tag.replace(_STANDARD_TAG, "!!")
        misfit = f"the value does not fit its tag {tag}"
        if tag in ("!!int", "!!float") and len(node.value) > _MAX_NUMBER_LENGTH:
            raise yaml.MarkedYAMLError(problem=misfit, problem_mark=node.start_mark)
        try:
            return super().construct_object(node, deep)
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
            raise yaml.MarkedYAMLError(problem=misfit, problem_mark=node.start_mark) from None

    def mapping(self, node: yaml.MappingNode) -> _Mapping:
        """Build a mapping with the line of each of its keys."""
        lines = {key.value: key.start_mark.line + 1 for key, _ in node.value if isinstance(key, yaml.ScalarNode)}
        mapping = _Mapping(self.construct_mapping(node))
        mapping.lines = lines
        return mapping

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        """Count entries over the whole file, because each merge key copies those of another mapping."""
        super().flatten_mapping(node)
        self._entries_seen += len(node.value)
        # A merged entry is seen in its source and in its copy, and may then be overridden.
        if self._entries_seen > 4 * MAX_YAML_VALUES:
            raise yaml.MarkedYAMLError(problem=f"holds more than the limit of {MAX_YAML_VALUES} values")


_Loader.add_constructor(f"{_STANDARD_TAG}map", _Loader.mapping)


def fold(text: str) -> str:
    """Return a key or a word in lower case, with one underscore for each run of spaces, dashes and underscores."""
    return re.sub(r"[\s_-]+", "_", text.strip()).lower()


def load_settings(model: type[M], name: str | Path, built_in: Path | None, what: str) -> M:
    """Read the settings that `name` gives: a YAML file in `built_in` by its stem, or any other by its path.

    A file with `extends: NAME` changes the built-in file of that name: mappings merge, and all else replaces. `what`
    names the kind of file in errors, such as `robot profile`.
    """
    known = {path.stem: path for path in sorted(built_in.glob("*.yaml"))} if built_in else {}
    path = known.get(str(name), Path(name))
    if not path.is_file():
        path = known.get(fold(str(name)), path)
    if not path.is_file():
        raise PaveError(f"{name}: no such file, and no built-in {what} of that name ({', '.join(known)})")
    data, lines = _read(model, path, known, what)

    def where(place: Place) -> str:
        return next((f"line {lines[place[:n]]}: " for n in range(len(place), 0, -1) if place[:n] in lines), "")

    return validate(model, data, name, where)


def change_settings(settings: M, changes: Sequence[str]) -> M:
    """Apply changes of the form `outer.inner=VALUE`, where VALUE is what a settings file would have after the colon."""
    data = settings.model_dump(mode="json")
    for change in changes:
        keys, equals, text = change.partition("=")
        if not equals or len(change) > MAX_CHANGE_LENGTH:
            raise PaveError(f"--set {change[:80]}: expected KEY=VALUE, in at most {MAX_CHANGE_LENGTH} characters")
        origin = f"--set {keys}"
        value = _parse(origin, text)
        for key in reversed(keys.split(".")):
            value = _Mapping({key: value})
            value.lines = {}
        data = _merge(data, _Speller(origin, numbered=False).spell(value, type(settings), ()))
    return validate(type(settings), data, "--set")


def _read(
    model: type[BaseModel], path: Path, known: dict[str, Path], what: str
) -> tuple[dict[str, Any], dict[Place, int]]:
    raw = read_yaml(path)
    speller = _Speller(path)
    parents = [raw.pop(key) for key in list(raw) if fold(str(key)) == "extends"]
    data = speller.spell(raw, model, ())
    for parent in parents:
        if fold(str(parent)) not in known:
            raise PaveError(f"{path}: extends: {parent} is no built-in {what} ({', '.join(known)})")
        data = _merge(_read(model, known[fold(parent)], known, what)[0], data)
    return data, speller.lines


def read_yaml(path: Path) -> dict[str, Any]:
    """Read a YAML mapping within the limits of size, with every untagged value as text."""
    try:
        if path.stat().st_size > MAX_YAML_BYTES:
            raise PaveError(f"{path}: larger than the limit of {MAX_YAML_BYTES} bytes")
        data = _parse(path, path.read_bytes())
    except OSError as error:
        raise PaveError(f"{path}: {reason(error)}") from None
    if not isinstance(data, dict):
        raise PaveError(f"{path}: expected lines of the form `key: value`")
    return data


def _parse(path: Path | str, text: bytes | str) -> Any:  # noqa: ANN401
    try:
        data = yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        cause = "indent with spaces, not tabs" if "'\\t'" in str(error.problem) else error.problem
        raise PaveError(f"{path}: {line}{cause}") from None
    except yaml.YAMLError:
        raise PaveError(f"{path}: not text in UTF-8 or UTF-16") from None
    except ValueError as error:
        raise PaveError(f"{path}: {error}") from None
    except RecursionError:
        raise PaveError(f"{path}: nested too deeply") from None
    pending: list[object] = [data]
    for _ in range(MAX_YAML_VALUES):  # Aliases let a small file stand for an endless tree.
        if not pending:
            return data
        value = pending.pop()
        if isinstance(value, dict):
            pending.extend(value.values())
        elif isinstance(value, list | tuple):
            pending.extend(value)
        if len(pending) > MAX_YAML_VALUES:
            break
    raise PaveError(f"{path}: holds more than the limit of {MAX_YAML_VALUES} values")


class _Speller:
    """Spells keys and fixed words as the model does. Names that the user chose, such as a camera's, stay as written."""

    def __init__(self, path: Path | str, numbered: bool = True) -> None:
        self._path = path
        self._numbered = numbered
        self.lines: dict[Place, int] = {}

    def spell(self, value: Any, kind: Any, place: Place) -> Any:  # noqa: ANN401
        while get_origin(kind) in (Annotated, Union, UnionType):
            kind = get_args(kind)[0]
        origin = get_origin(kind)
        arguments = get_args(kind)
        if (origin is Literal or (isinstance(kind, type) and issubclass(kind, Enum))) and isinstance(value, str):
            return fold(value)
        if origin is tuple and isinstance(value, list):
            return [self.spell(item, arguments[0], (*place, i)) for i, item in enumerate(value)]
        if isinstance(value, _Mapping) and origin is dict:
            self.lines.update(((*place, key), line) for key, line in value.lines.items())
            return {key: self.spell(item, arguments[1], (*place, key)) for key, item in value.items()}
        if isinstance(value, _Mapping) and isinstance(kind, type) and issubclass(kind, BaseModel):
            return self._fields(value, kind, place)
        return value

    def _fields(self, value: _Mapping, model: type[BaseModel], place: Place) -> dict[str, Any]:
        spelt = {}
        for key, item in value.items():
            name = fold(str(key))
            line = value.lines.get(key, min(value.lines.values(), default=1))
            where = f"{self._path}: " + (f"line {line}: " if self._numbered else "") + ".".join(map(str, (*place, key)))
            if name not in model.model_fields:
                raise PaveError(f"{where}: unknown key; {choices_hint(name, model.model_fields)}")
            if name in spelt:
                raise PaveError(f"{where}: the key {name} is repeated")
            self.lines[(*place, name)] = line
            spelt[name] = self.spell(item, model.model_fields[name].annotation, (*place, name))
        return spelt


def _merge(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in changes.items():
        both = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = _merge(base[key], value) if both else value
    return merged

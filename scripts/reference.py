"""Write the manual's reference of commands, launch arguments and settings from the code.

With `--check` it writes nothing, and fails if a page is out of date. With `--names` it prints the names as JSON.
"""

from __future__ import annotations

import argparse
import ast
import inspect
import json
import re
import runpy
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from enum import Enum
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from importlib.metadata import entry_points
from itertools import pairwise
from pathlib import Path
from types import ModuleType
from typing import Any, Literal, NamedTuple, TypeVar, get_args, get_origin, get_type_hints
from unittest.mock import MagicMock

import typer
from pydantic import BaseModel
from pydantic.fields import FieldInfo

from pave_core.cli import by_job
from pave_train.presets import Preset

ROOT = Path(__file__).resolve().parents[1]
PAGES = ROOT / "docs" / "reference"
NOTICE = "<!-- `make reference` writes this page from the code. -->"
SHARED_BY = 3
"""An option that so many commands have is described once."""
ROS_PACKAGE = re.compile(r"rclpy|rcl_interfaces|ament_index_python|std_srvs|\w+_msgs")

T = TypeVar("T")
Command = Any
"""Typer does not export the type of a command."""


class Parameter(NamedTuple):
    """An argument or an option of a command."""

    title: str
    flags: list[str]
    """An argument has none."""
    required: bool
    help: str
    choices: list[str]
    default: object

    @property
    def usage(self) -> str:
        """How the command's usage line shows it."""
        return self.title if self.required or self.title.startswith("[") else f"[{self.title}]"

    @property
    def bullet(self) -> str:
        """Its line in a list."""
        notes = [", ".join(self.choices)] if self.choices else []
        if self.default and not isinstance(self.default, bool):
            notes.append(f"default {self.default}")
        in_brackets = f" ({'; '.join(notes)})" if notes else ""
        return f"- `{self.title}`{in_brackets}: {self.help}".removesuffix(": ")


class RosStandIns(MetaPathFinder, Loader):
    """Lets ROS's modules be imported on a workstation, as mocks."""

    def find_spec(self, fullname: str, path: object = None, target: object = None) -> ModuleSpec | None:
        package = fullname.partition(".")[0]
        return ModuleSpec(fullname, self, is_package=True) if ROS_PACKAGE.fullmatch(package) else None

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return MagicMock(__path__=[])

    def exec_module(self, module: ModuleType) -> None:
        """A mock has no code to run."""


def load_commands() -> dict[str, Command]:
    """Return every command by its entry point's name. ROS is replaced by stand-ins, since no command is run."""
    sys.path.append(str(ROOT / "ros2_ws/src/pave_nodes"))
    sys.meta_path.insert(0, RosStandIns())
    return {point.name: typer.main.get_command(point.load()) for point in entry_points(group="pave.commands")}


def launch_arguments() -> dict[str, dict[str, tuple[str, str]]]:
    """Return each argument's default and description, by launch file."""
    lists = runpy.run_path(str(ROOT / "ros2_ws/src/pave_bringup/nodes/s1_nodes.py"))
    return {"s1.launch.py": lists["ARGUMENTS"], "policy.launch.py": lists["POLICY_ARGUMENTS"]}


def commands_page() -> str:
    """Return the page of all commands, grouped as `pave --help` groups them."""
    commands = load_commands()
    shared = _shared_bullets(commands.values())
    lines = [
        "# Commands",
        "Results go to standard output, and progress to standard error. With `--json` the result is one JSON value. "
        "Bad input gives one message and a non-zero status; `PAVE_DEBUG=1` adds the traceback. "
        "An option in a heading that is not described below it is a [shared one](#shared-options).",
    ]
    described_under: dict[str, str] = {}
    for job, names in by_job(commands).items():
        lines.append(f"## {job}")
        for name in names:
            lines += _command_section(name.replace(".", " "), commands[name], shared, described_under)
    lines += ["## Shared options", "\n".join(sorted(shared))]
    return _page(lines)


def _shared_bullets(commands: Iterable[Command]) -> set[str]:
    """Return the usual description of each option that many commands have."""
    uses = Counter((each.title, each.bullet) for command in commands for each in _parameters(command))
    usual: dict[str, str] = {}
    for (title, bullet), count in uses.most_common():
        if count >= SHARED_BY:
            usual.setdefault(title, bullet)
    return set(usual.values())


def _command_section(name: str, command: Command, shared: set[str], described_under: dict[str, str]) -> list[str]:
    """Return a command's paragraphs. Several options that an earlier command has too become a reference to it.

    `described_under` gives the first command that has each bullet, and gains this command's new ones.
    """
    parameters = _parameters(command)
    in_usage = [each.usage for each in parameters if each.required or not each.flags or each.bullet in shared]
    own = [each for each in parameters if each.bullet not in shared and (each.flags or each.help)]
    firsts = [described_under.setdefault(each.bullet, name) for each in own]
    referred = [first for first, count in Counter(firsts).items() if first != name and count > 1]
    bullets = [each.bullet for each, first in zip(own, firsts, strict=True) if first not in referred]
    for other in referred:
        titles = [f"`{each.title}`" for each, first in zip(own, firsts, strict=True) if first == other]
        bullets.append(f"- {', '.join(titles)}: As for `pave {other}`.")
    usage = " ".join(["pave", name, *in_usage])
    return [f"### `{usage}`", inspect.cleandoc(command.help), "\n".join(bullets)]


def _parameters(command: Command) -> list[Parameter]:
    hints = get_type_hints(inspect.unwrap(command.callback))
    parameters = []
    for each in command.params:
        flags = [] if each.param_type_name == "argument" else [*each.opts, *each.secondary_opts]
        enum = _class_in(hints[each.name], Enum)
        parameter = Parameter(
            title="/".join(flags) or each.metavar or each.name.upper(),
            flags=flags,
            required=each.required,
            help=each.help or "",
            choices=[member.value for member in enum] if enum else [],
            default=getattr(each.default, "value", each.default),
        )
        parameters.append(parameter)
    return parameters


def _class_in(annotation: object, base: type[T]) -> type[T] | None:
    """Return the subclass of `base` that an annotation names, alone or as optional."""
    kinds = get_args(annotation) or (annotation,)
    plain_classes = [kind for kind in kinds if inspect.isclass(kind) and not get_args(kind)]
    return next((kind for kind in plain_classes if issubclass(kind, base)), None)


def launch_page() -> str:
    """Return the page of both launch files' arguments."""
    stack, policy = launch_arguments().values()
    bullets = [Parameter(name, [], False, text, [], default).bullet for name, (default, text) in stack.items()]
    lines = [
        "# Launch arguments",
        "`ros2 launch pave_bringup s1.launch.py` and `pave launch` take these, as `NAME:=VALUE`.",
        "\n".join(bullets),
        "`policy.launch.py` and `pave launch policy` start only the policy's node, for a stack with `policy:=remote`. "
        f"They take {', '.join(f'`{name}`' for name in policy)}.",
    ]
    return _page(lines)


def setting_keys(model: type[BaseModel] = Preset, prefix: str = "") -> Iterator[tuple[str, type[BaseModel] | None]]:
    """Yield every dotted key of a preset, with its model if the key is a section."""
    for name, field in model.model_fields.items():
        section = _class_in(field.annotation, BaseModel)
        yield prefix + name, section
        if section:
            yield from setting_keys(section, f"{prefix}{name}.")


def settings_page() -> str:
    """Return the page of a preset's keys. Sections of one kind are described together."""
    keys_by_model: dict[type[BaseModel], list[str]] = {}
    for key, section in setting_keys():
        if section:
            keys_by_model.setdefault(section, []).append(f"`{key}`")
    lines = [
        "# Settings",
        "These are the keys of a [preset](presets.md). A default holds where the preset does not give the key.",
        *_settings_section(Preset),
    ]
    for model, keys in keys_by_model.items():
        lines += [f"## {', '.join(keys)}", inspect.cleandoc(model.__doc__ or ""), *_settings_section(model)]
    return _page(lines)


def _settings_section(model: type[BaseModel]) -> list[str]:
    descriptions = _field_docstrings(model)
    bullets = []
    plain = []
    for name, field in model.model_fields.items():
        title = f"`{name}`{_values(field)}"
        if name in descriptions:
            bullets.append(f"- {title}: {descriptions[name]}")
        elif not _class_in(field.annotation, BaseModel):
            plain.append(title)
    if plain:
        bullets.append(f"- {', '.join(plain)}")
    return ["\n".join(bullets)]


def _values(field: FieldInfo) -> str:
    if get_origin(field.annotation) is Literal:
        others = [choice for choice in get_args(field.annotation) if choice != field.default]
        return f" ({field.default}; or {', '.join(others)})"
    if field.is_required() or isinstance(field.default, BaseModel) or field.default in (None, "", ()):
        return ""
    default = field.default if isinstance(field.default, str) else json.dumps(field.default)
    return f" ({default})"


def _field_docstrings(model: type[BaseModel]) -> dict[str, str]:
    (definition,) = ast.parse(inspect.getsource(model)).body
    assert isinstance(definition, ast.ClassDef)
    return {
        ast.unparse(statement.target): " ".join(ast.literal_eval(following.value).split())
        for statement, following in pairwise(definition.body)
        if isinstance(statement, ast.AnnAssign) and isinstance(following, ast.Expr)
    }


def _page(paragraphs: list[str]) -> str:
    return "\n\n".join([NOTICE, *filter(None, paragraphs)]) + "\n"


def all_names() -> dict[str, Any]:
    """Return the commands with their options, the launch arguments and the settings."""
    options = {
        name: [flag for each in _parameters(command) for flag in each.flags]
        for name, command in load_commands().items()
    }
    arguments = {file: list(names) for file, names in launch_arguments().items()}
    return {"commands": options, "launch_arguments": arguments, "settings": [key for key, _ in setting_keys()]}


def main() -> None:
    """Write the pages, check them, or print the names."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true")
    parser.add_argument("--names", action="store_true")
    arguments = parser.parse_args()
    if arguments.names:
        print(json.dumps(all_names()))
        return
    pages = {"commands.md": commands_page(), "launch-arguments.md": launch_page(), "settings.md": settings_page()}
    for name, text in pages.items():
        path = PAGES / name
        if not arguments.check:
            path.write_text(text, encoding="utf-8")
        elif path.read_text(encoding="utf-8") != text:
            sys.exit(f"{path} is out of date; run `make reference`")


if __name__ == "__main__":
    main()

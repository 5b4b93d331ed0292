"""Reading a URDF's links and joints, and reporting what is wrong with them."""

from __future__ import annotations

import math
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import numpy as np

from pave_core.arrays import Floats
from pave_core.errors import PaveError, choices_hint, reason
from pave_core.io.files import user_path
from pave_core.robots.urdf.settings import Urdf

MAX_BYTES = 16 << 20
_KINDS = ("fixed", "revolute", "continuous", "prismatic")
_KEPT = {"parent": ("link",), "child": ("link",), "origin": ("xyz", "rpy")}
_KEPT_IF_MOVABLE = {"axis": ("xyz",), "limit": ("lower", "upper"), "mimic": ("joint", "multiplier", "offset")}


class Mimic(NamedTuple):
    """A joint's value is `multiplier` times that of another joint, plus `offset`."""

    joint: str
    multiplier: float
    offset: float


class Joint(NamedTuple):
    """What PAVE itself needs of a joint. MuJoCo reads its place and its axis."""

    name: str
    parent: str
    child: str
    movable: bool
    range: tuple[float, float]
    """The joint's lowest and highest value, in rad or m. They are infinite where the URDF gives none."""
    mimic: Mimic | None


class Document:
    """A URDF whose links form one tree. Every error names `origin`."""

    def __init__(self, text: str | bytes, origin: str) -> None:
        self.origin = origin
        self._robot = self._parse(text)
        self.links = self._named("link")
        self.joints = {name: self._joint(name, element) for name, element in self._named("joint").items()}
        self._above = {joint.child: joint for joint in self.joints.values()}
        self._check_tree()

    @classmethod
    def read(cls, path: Path) -> Document:
        """Read a file, or raise `PaveError`."""
        try:
            if path.stat().st_size > MAX_BYTES:
                raise PaveError(f"{path}: larger than the limit of {MAX_BYTES} bytes")
            return cls(path.read_bytes(), str(path))
        except OSError as error:
            raise PaveError(f"{path}: {reason(error)}") from None

    def error(self, cause: str) -> PaveError:
        """Return the error to raise for a fault in this URDF."""
        return PaveError(f"{self.origin}: {cause}")

    def check_link(self, name: str, asker: str) -> None:
        """Raise `PaveError` unless there is such a link. `asker` says, for the error, what named it."""
        if name not in self.links:
            raise self.error(f"has no link {name!r}, which {asker} names; {choices_hint(name, self.links)}")

    def chain(self, link: str) -> list[Joint]:
        """Return the joints from a link up to the root."""
        joints: list[Joint] = []
        while link in self._above:
            if len(joints) > len(self.joints):
                raise self.error(f"its joints form a loop through the link {link}")
            joints.append(self._above[link])
            link = joints[-1].parent
        return joints

    def numbers(self, element: Element | None, attribute: str, default: str, count: int, owner: str) -> Floats:
        """Return the `count` finite numbers of an attribute. `owner` is the link or joint, for the error."""
        text = default if element is None else element.get(attribute, default)
        try:
            values = np.array([float(word) for word in text.split()])
        except ValueError:
            values = np.empty(0)
        if len(values) != count or not np.isfinite(values).all():
            wanted = "a number" if count == 1 else f"{count} numbers with spaces between them"
            raise self.error(f"{owner}: {attribute}={text[:80]!r} is not {wanted}")
        return values

    def skeleton(self) -> str:
        """Return a URDF with only the links' names and the joints' geometry, whatever the file's spacing."""
        robot = Element("robot", name="robot")
        for name in self.links:
            SubElement(robot, "link", name=name)
        for name, source in self._named("joint").items():
            joint = SubElement(robot, "joint", name=name, type=source.attrib["type"])
            for tag, keys in (_KEPT | _KEPT_IF_MOVABLE if self.joints[name].movable else _KEPT).items():
                part = source.find(tag)
                if part is not None:
                    SubElement(joint, tag, {key: _tidy(key, part.attrib[key]) for key in keys if key in part.attrib})
        return ElementTree.tostring(robot, encoding="unicode")

    def _parse(self, text: str | bytes) -> Element:
        try:
            # ROS's own parser takes blank lines before the declaration, which strict XML forbids.
            robot = ElementTree.fromstring(text.lstrip())
        except (ElementTree.ParseError, LookupError, ValueError) as error:
            raise self.error(f"not a URDF, for its XML cannot be read: {error}") from None
        if any("xacro}" in element.tag for element in robot.iter()):
            raise self.error("this is a xacro file; make a URDF of it with `xacro FILE > robot.urdf`")
        for element in robot.iter():
            element.tag = element.tag.rpartition("}")[2]
        if robot.tag != "robot":
            raise self.error(f"not a URDF, for its top element is <{robot.tag}> and not <robot>")
        return robot

    def _named(self, tag: str) -> dict[str, Element]:
        named: dict[str, Element] = {}
        for element in self._robot.findall(tag):
            name = element.get("name", "")
            if not name or name in named:
                raise self.error(f"has two {tag}s named {name}" if name else f"has a {tag} without a name")
            named[name] = element
        return named

    def _joint(self, name: str, element: Element) -> Joint:
        owner = f"the joint {name}"
        kind = element.get("type", "")
        if kind not in _KINDS:
            raise self.error(f"{owner} has the type {kind!r}; PAVE follows only {', '.join(_KINDS)}")
        parent, child = (self._linked(element, tag, owner) for tag in ("parent", "child"))
        for attribute in ("xyz", "rpy"):
            self.numbers(element.find("origin"), attribute, "0 0 0", 3, owner)
        if kind == "fixed":
            return Joint(name, parent, child, movable=False, range=(0, 0), mimic=None)
        if not self.numbers(element.find("axis"), "xyz", "1 0 0", 3, owner).any():
            raise self.error(f"{owner} moves, but its axis is zero")
        low, high = (self.numbers(element.find("limit"), end, "0", 1, owner).item() for end in ("lower", "upper"))
        # Exporters write 0 for both ends where nobody has given them.
        span = (low, high) if kind != "continuous" and low < high else (-math.inf, math.inf)
        return Joint(name, parent, child, movable=True, range=span, mimic=self._mimic(element.find("mimic"), owner))

    def _linked(self, joint: Element, tag: str, owner: str) -> str:
        element = joint.find(tag)
        if element is None:
            raise self.error(f"{owner} has no <{tag}>")
        self.check_link(element.get("link", ""), owner)
        return element.attrib["link"]

    def _mimic(self, element: Element | None, owner: str) -> Mimic | None:
        if element is None:
            return None
        multiplier = self.numbers(element, "multiplier", "1", 1, owner).item()
        offset = self.numbers(element, "offset", "0", 1, owner).item()
        return Mimic(element.get("joint", ""), multiplier, offset)

    def _check_tree(self) -> None:
        for joint in self.joints.values():
            if self._above[joint.child] is not joint:
                raise self.error(f"{joint.name} and {self._above[joint.child].name} both carry the link {joint.child}")
            self.chain(joint.child)
        roots = [link for link in self.links if link not in self._above]
        if not roots:
            raise self.error("has no links")
        if len(roots) > 1:
            raise self.error(f"a joint is missing, for nothing joins the links {roots[0]} and {roots[1]}")


def _tidy(attribute: str, text: str) -> str:
    """Spell numbers in one way, so that saving a file again changes no hash."""
    return text if attribute in ("link", "joint") else " ".join(repr(float(word)) for word in text.split())


def with_skeleton(urdf: Urdf, folder: Path) -> Urdf:
    """Make the paths of a profile in `folder` absolute, and take the skeleton from the file if that is there.

    A missing file is an error only when it is needed: a workstation converts bags without it.
    """
    if not urdf.file:
        return urdf
    path = (folder / user_path(urdf.file)).absolute()
    packages = {name: str((folder / user_path(place)).absolute()) for name, place in urdf.packages.items()}
    skeleton = Document.read(path).skeleton() if path.exists() else urdf.skeleton
    return urdf.model_copy(update={"file": str(path), "packages": packages, "skeleton": skeleton})

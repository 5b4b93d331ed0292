"""The convex hulls of a URDF's collision shapes."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator, Mapping
from itertools import product
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np
import trimesh
from scipy.spatial import ConvexHull, QhullError

from pave_core.arrays import Floats
from pave_core.errors import PaveError
from pave_core.robots.limits import Point
from pave_core.robots.rotations import rpy_matrix
from pave_core.robots.urdf.document import Document
from pave_core.robots.urdf.tree import Hull

_MESH_FORMATS = (".stl", ".obj", ".ply")
_LARGEST_MESH_M = 10
_SIDES = 32
"""The number of sides of the prism around a cylinder. With 32, it stands out by 0.5% of the radius."""
_SPHERE_MARGIN = 1.02
"""An icosphere of 162 vertices encloses the unit sphere once it is this much larger."""


def corners_m(low_m: Point | Floats, high_m: Point | Floats) -> Floats:
    """Return the corners [8, 3] of the box between two opposite ones."""
    return np.array(list(product(*zip(low_m, high_m, strict=True))), np.float64)


def outermost_m(points_m: Floats) -> Floats:
    """Return the vertices of the convex hull of points [n, 3]."""
    return np.asarray(points_m[ConvexHull(points_m).vertices])


def collision_hulls(document: Document, packages: Mapping[str, str]) -> list[Hull]:
    """Return a hull for each `<collision>` of a URDF that was read from a file. Visual meshes need not exist."""
    hulls = []
    for link, element in document.links.items():
        owner = f"the link {link}"
        for collision in element.findall("collision"):
            shape = collision.find("geometry/*")
            if shape is None:
                raise document.error(f"{owner} has a <collision> without a shape")
            try:
                vertices_m = outermost_m(_points_m(document, shape, owner, packages))
            except QhullError:
                raise document.error(f"{owner} has a collision {shape.tag} that is flat or empty") from None
            origin = collision.find("origin")
            turn = rpy_matrix(document.numbers(origin, "rpy", "0 0 0", 3, owner))
            shift_m = document.numbers(origin, "xyz", "0 0 0", 3, owner)
            hulls.append(Hull(link, link, vertices_m @ turn.T + shift_m))
    return hulls


def _points_m(document: Document, shape: Element, owner: str, packages: Mapping[str, str]) -> Floats:
    if shape.tag == "box":
        size_m = document.numbers(shape, "size", "", 3, owner)
        return corners_m(-size_m / 2, size_m / 2)
    if shape.tag == "sphere":
        radius_m = document.numbers(shape, "radius", "", 1, owner).item()
        return np.asarray(trimesh.creation.icosphere(subdivisions=2, radius=radius_m * _SPHERE_MARGIN).vertices)
    if shape.tag == "cylinder":
        radius_m = document.numbers(shape, "radius", "", 1, owner).item() / math.cos(math.pi / _SIDES)
        half_m = document.numbers(shape, "length", "", 1, owner).item() / 2
        angles = np.linspace(0, 2 * np.pi, _SIDES, endpoint=False)
        return np.array([(radius_m * np.cos(a), radius_m * np.sin(a), z) for a in angles for z in (-half_m, half_m)])
    if shape.tag != "mesh":
        raise document.error(f"{owner} has the collision shape <{shape.tag}>; use a box, cylinder, sphere or mesh")
    scale = document.numbers(shape, "scale", "1 1 1", 3, owner)
    try:
        path = _find_mesh(shape.get("filename", ""), Path(document.origin).parent, packages)
        points_m = _mesh_vertices(path) * scale
    except PaveError as error:
        raise document.error(f"{owner}: {error}") from None
    across_m = np.ptp(points_m, axis=0).max()
    if across_m > _LARGEST_MESH_M:
        raise document.error(
            f'{owner}: {path} is {across_m:.0f} m across; if it is in mm, add scale="0.001 0.001 0.001"'
        )
    return points_m


def _find_mesh(address: str, folder: Path, packages: Mapping[str, str]) -> Path:
    address = address.replace("\\", "/")
    if not address.startswith("package://"):
        path = folder / address.removeprefix("file://")
    else:
        package, _, inside = address.removeprefix("package://").partition("/")
        places = [Path(packages[package])] if package in packages else list(_package_folders(package, folder))
        if not places:
            raise PaveError(
                f"the package of its mesh {address} is not found; source that package's workspace, "
                f"or give its folder as urdf.packages.{package}"
            )
        path = next((place / inside for place in places if (place / inside).is_file()), places[0] / inside)
    if not path.is_file():
        raise PaveError(f"its mesh {address} is missing: there is no file {path}")
    return path


def _package_folders(package: str, near: Path) -> Iterator[Path]:
    """Yield the folders of this name in the sourced ROS workspaces, and then those around the URDF."""
    prefixes = filter(None, os.environ.get("AMENT_PREFIX_PATH", "").split(os.pathsep))
    parents = [*(Path(prefix, "share") for prefix in prefixes), near, *near.parents]
    return (parent / package for parent in parents if (parent / package).is_dir())


def _mesh_vertices(path: Path) -> Floats:
    # COLLADA has units and an up axis of its own, which ROS's programs read in different ways.
    if path.suffix.lower() not in _MESH_FORMATS:
        raise PaveError(f"its collision mesh {path} must be one of {', '.join(_MESH_FORMATS)}; convert it")
    try:
        vertices = np.asarray(trimesh.load_mesh(path, process=False, skip_materials=True).vertices, np.float64)
    except Exception:  # trimesh raises whatever its parsers meet.
        vertices = np.empty((0, 3))
    if len(vertices) < 4 or not np.isfinite(vertices).all():
        raise PaveError(f"its mesh {path} is damaged or empty; if it comes from Git LFS, run `git lfs pull`")
    return vertices

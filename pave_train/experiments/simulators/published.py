"""The columns of the paper's Tables 1 to 3, and its figures for its own three policies."""

from __future__ import annotations

from typing import NamedTuple

from pave_train.experiments.simulators.design import Track

_COLUMNS = {
    "libero_spatial": "Spatial",
    "libero_object": "Object",
    "libero_goal": "Goal",
    "libero_10": "Long",
    "Camera Viewpoints": "Camera",
    "Robot Initial States": "Robot",
    "Language Instructions": "Language",
    "Light Conditions": "Light",
    "Background Textures": "Background",
    "Sensor Noise": "Noise",
    "Objects Layout": "Layout",
    "robotwin_clean": "Clean",
    "robotwin_random": "Random",
}
AVERAGE = "Average"


class Table(NamedTuple):
    """One of the paper's tables: success in percent, as the mean and the standard deviation of five training seeds."""

    title: str
    columns: tuple[str, ...]
    rows: dict[str, tuple[tuple[float, float], ...]]
    trials: int
    """The number of trials of each task, by the benchmark's own protocol."""
    suites: int


TABLES = {
    1: Table(
        "LIBERO",
        ("Spatial", "Object", "Goal", "Long", AVERAGE),
        {
            "demo-only": ((95.5, 0.5), (99.3, 0.2), (97.1, 0.3), (94.5, 0.5), (96.6, 0.4)),
            "Local+QC": ((97.0, 0.6), (99.4, 0.3), (97.4, 0.5), (96.2, 0.3), (97.5, 0.3)),
            "PAVE": ((98.6, 0.4), (99.5, 0.3), (98.9, 0.3), (98.5, 0.5), (98.9, 0.2)),
        },
        trials=50,
        suites=4,
    ),
    2: Table(
        "LIBERO-Plus",
        ("Camera", "Robot", "Language", "Light", "Background", "Noise", "Layout", AVERAGE),
        {
            "demo-only": (
                *((78.8, 1.0), (59.4, 1.1), (67.9, 0.8), (93.2, 0.5)),
                *((94.2, 0.4), (83.4, 0.8), (76.1, 0.9), (79.0, 0.8)),
            ),
            "Local+QC": (
                *((81.0, 0.9), (64.0, 1.0), (72.5, 0.6), (94.3, 0.5)),
                *((95.2, 0.4), (87.0, 0.5), (80.0, 1.0), (82.0, 0.7)),
            ),
            "PAVE": (
                *((86.0, 0.6), (71.0, 1.0), (80.5, 0.9), (97.4, 0.4)),
                *((97.4, 0.3), (91.2, 0.9), (85.7, 0.7), (87.0, 0.7)),
            ),
        },
        trials=1,
        suites=4,
    ),
    3: Table(
        "RoboTwin 2.0",
        ("Clean", "Random"),
        {
            "demo-only": ((79.6, 1.1), (36.7, 0.8)),
            "Local+QC": ((82.5, 0.9), (40.7, 1.4)),
            "PAVE": ((86.8, 1.3), (45.2, 0.7)),
        },
        trials=100,
        suites=20,
    ),
}


def column_of(track: Track, suite: str, perturbation: str) -> str:
    """Return the title of the table's column in which a task's trials count."""
    key = perturbation or (track.value if track.robot == "robotwin" else suite)
    return _COLUMNS.get(key, key)

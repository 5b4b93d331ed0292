"""The demonstrations of LIBERO and RoboTwin, as HDF5 or as LeRobot copies, in the conventions of their simulators."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np
import pyarrow as pa

from pave_core.arrays import Floats
from pave_core.episode import EpisodeFacts, Platform, Source
from pave_core.errors import PaveError, choices_hint
from pave_core.io.files import key_of
from pave_core.profile import Profile, load_profile
from pave_core.sensing.camera_names import CAMERA_ALIASES
from pave_train.data.convert.conversion import Report, add_inputs
from pave_train.data.convert.staging import Input
from pave_train.data.convert.ticks.timeline import Tick
from pave_train.data.formats.benchmark_hdf5 import HELD_OUT, libero_inputs, robotwin_inputs
from pave_train.data.formats.hdf5 import find_hdf5
from pave_train.data.formats.lerobot.columns import Choices
from pave_train.data.formats.lerobot.episode import LeRobotInput
from pave_train.data.formats.lerobot.inputs import lerobot_inputs
from pave_train.data.formats.lerobot.layout import IMAGES, INFO, read_info
from pave_train.data.formats.lerobot.rows import after_gap, floats_of

BENCHMARKS = ("libero", "robotwin")
CLEAN_PER_TASK = 50
_OPEN_FINGER_M = 0.03


@dataclass(frozen=True)
class _Copy(LeRobotInput):
    """An episode of a benchmark's LeRobot copy. Each row is one simulator step, whatever rate the metadata claims."""

    def _facts(self, key: str) -> EpisodeFacts:
        return super()._facts(key).model_copy(update={"platform": Platform.TWIN, "step_limit": 0})

    def _ticks(self, table: pa.Table, times_s: Floats, action: Floats) -> list[Tick]:
        if self.profile.name == "libero":
            finger_m = floats_of(table, self.columns.state.feature)[:, self.columns.state.indices[6]]
            action = np.column_stack([action[:, :6], _libero_gripper(action[:, 6], finger_m)])
        gaps = after_gap(table)
        period_ns = self.profile.period_ns
        source = Source.DEMONSTRATION.value
        return [
            Tick(time_ns=t * period_ns, source=source, action=row, action_asked=row, breaks=bool(gaps[t]))
            for t, row in enumerate(action)
        ]


def _libero_gripper(command: Floats, finger_m: Floats) -> Floats:
    """Convert gripper commands to the simulator's convention, in which -1 opens and 1 closes.

    Some copies have 1 to open and 0 to close.
    """
    if (command < 0).any() or ((command > 0.5).all() and finger_m[-1] < _OPEN_FINGER_M):
        return command
    return 1 - 2 * command


def import_demonstrations(
    path: Path,
    benchmark: str,
    out: Path,
    report: Report,
    tasks: Sequence[str] = (),
    names: Mapping[str, str] | None = None,
    features: Mapping[str, str] | None = None,
) -> None:
    """Add a LeRobot dataset, an HDF5 file or a folder of those to the dataset `out`.

    Args:
        path: What to read.
        benchmark: One of `BENCHMARKS`.
        out: The dataset.
        report: Gets what became of each episode.
        tasks: The tasks to import; all if empty. A LeRobot copy of RoboTwin does not name its task, so it needs one.
        names: LIBERO's name for the task of each instruction, which is all that a LeRobot copy keeps.
        features: For a LeRobot copy, the feature to read for each part of a frame, as in `Choices.features`.
    """
    if benchmark not in BENCHMARKS:
        raise PaveError(f"no benchmark {benchmark!r}; {choices_hint(benchmark, BENCHMARKS)}")
    profile = load_profile(benchmark)
    inputs = list[Input]()
    with report.noting(path):
        if (path / INFO).is_file():
            inputs += _copies(path, profile, tasks, names or {}, features or {}, report)
        elif not (files := find_hdf5(path)):
            raise PaveError(f"holds no HDF5 file and no {INFO}" if path.exists() else "no such file or folder")
        else:
            read = libero_inputs if benchmark == "libero" else robotwin_inputs
            for file in files:
                with report.noting(file):
                    inputs += read(file, profile, tasks)
    if inputs:
        add_inputs(inputs, profile, None, out, False, report)


def _copies(
    root: Path,
    profile: Profile,
    tasks: Sequence[str],
    names: Mapping[str, str],
    features: Mapping[str, str],
    report: Report,
) -> list[_Copy]:
    if re.search(r"libero.?plus|randomi[sz]ed|(\b|_)random(\b|_)", "/".join(root.resolve().parts[-2:]), re.IGNORECASE):
        raise PaveError(f"by its name it is not clean; {HELD_OUT}")
    info = read_info(root)
    given = {"source": "demonstration", "outcome": "success"}
    usual = {
        camera: key
        for camera, aliases in CAMERA_ALIASES.items()
        for key in info.features
        if camera in profile.cameras and key.removeprefix(IMAGES) in aliases
    }
    if profile.name == "robotwin":
        if len(tasks) != 1:
            raise PaveError("a copy of RoboTwin does not name its task; keep one copy for each, and give --task")
        given["task"] = tasks[0]
    as_labelled = profile.model_copy(update={"rate_hz": info.fps})
    choices = Choices(features=usual | {"outcome": "none"} | dict(features), by_order=True)
    copies = []
    for each in lerobot_inputs(root, as_labelled, {**given}, choices, report):
        words = each.tags.instruction.strip()
        task = names.get(words, words.replace(" ", "_")) if profile.name == "libero" else tasks[0]
        own = {field.name: getattr(each, field.name) for field in fields(each)}
        own.update(profile=profile, tags=each.tags.model_copy(update={"task": task}), piece=None)
        own["key"] = each.key + key_of(task)
        copies.append(_Copy(**own))
    if not copies:
        return []
    task, count = Counter(copy.tags.task for copy in copies).most_common(1)[0]
    if count > CLEAN_PER_TASK:
        more = f"it has {count} episodes of {task}, and the clean demonstrations are {CLEAN_PER_TASK}"
        raise PaveError(f"{more}; nothing in it tells them from perturbed ones, and {HELD_OUT}")
    return [copy for copy in copies if not tasks or copy.tags.task in tasks]

"""The `pave calibrate` command, which runs one calibration step on bags or on the live topics."""

from __future__ import annotations

import json
import shutil
from collections.abc import Callable, Sequence
from functools import partial
from importlib.metadata import entry_points
from pathlib import Path
from typing import Annotated, NamedTuple

import typer
import yaml

from pave_core.commands.options import AsJson
from pave_core.episode import Word
from pave_core.errors import PaveError, choices_hint
from pave_core.io.files import atomic, sync, write_json, write_text
from pave_core.io.progress import console
from pave_core.io.tables import format_table
from pave_core.profile import Profile, load_profile
from pave_core.sensing.camera_calibration import write_camera
from pave_ops.calibration import teaching
from pave_ops.calibration.board import SQUARE_MM, board_svg
from pave_ops.calibration.capture import Capture, read_bag
from pave_ops.commands import robot_options as options

app = typer.Typer(add_completion=False)


class Step(Word):
    """The calibration steps, in the order in which a new robot needs them."""

    GRIPPERS = "grippers"
    TABLE = "table"
    WORKSPACE = "workspace"
    POSTURE = "posture"
    DELAYS = "delays"
    VIEWS = "views"
    BOARD = "board"
    CAMERAS = "cameras"


_TO_DO = {
    Step.GRIPPERS: "Open and close each empty gripper fully, and wait a second at each end.",
    Step.TABLE: "Rest the closed fingertips on the table for a second, at three places, with the other hand high.",
    Step.WORKSPACE: "Move the tools to the far corners of where they may go, and nowhere beyond.",
    Step.DELAYS: "Move each arm in the head's view for half a minute, in short strokes with pauses between.",
    Step.CAMERAS: "Leave the board where it lies. Rest each camera for a second at about 20 poses that see it.",
}
_TEACHING = Step.GRIPPERS, Step.TABLE, Step.WORKSPACE, Step.POSTURE
_AT_REST_S = 3
_IMAGE_PERIOD_S = {Step.DELAYS: 0.0, Step.VIEWS: 0.2, Step.CAMERAS: 0.3}


class _Measured(NamedTuple):
    """What a step of the calibration found."""

    data: object
    """The result for `--json`."""
    text: str
    """The same result for people."""
    faults: Sequence[str] = ()


@app.command()
def calibrate(
    step: Step,
    bags: Annotated[
        list[Path] | None, typer.Argument(metavar="[BAG]...", help="Bags to read. Without any, it listens live.")
    ] = None,
    robot: options.Robot = "",
    task: Annotated[str, typer.Option(help="For posture and views. Default: the profile's first.")] = "",
    task_seconds: Annotated[float, typer.Option(min=1, max=3600, help="The time limit of a new task.")] = 30,
    save: Annotated[bool, typer.Option("--save", help="For views: make these the reference.")] = False,
    camera: Annotated[list[str] | None, typer.Option(help="For cameras: only this one. May be repeated.")] = None,
    square_mm: Annotated[float, typer.Option(min=5, max=500, help="The side of a square, as printed.")] = SQUARE_MM,
    seconds: Annotated[float, typer.Option(min=0, max=1800, help="Listen for this long, and not until Enter.")] = 0,
    sim: options.Sim = False,
    namespace: options.Namespace = "",
    state: options.State = None,
    as_json: AsJson = False,
) -> None:
    """Measure a robot's grippers, table, workspace, posture, delays or cameras, or check its views."""
    folder = options.state_folder(sim, namespace, state)
    profile = load_profile(options.profile_source(robot, folder))
    own = folder.taught_profile
    if step in _TEACHING and own.exists() and Path(robot or own).resolve() != own.resolve():
        raise PaveError(f"{own}: holds what was taught before; leave out --robot to add to it, or delete it")
    if task and step == Step.VIEWS and profile.tasks:
        profile.task(task)
    if not task and len(profile.tasks) > 1 and (step == Step.POSTURE or (step == Step.VIEWS and save)):
        raise PaveError(f"profile {profile.name}: has the tasks {', '.join(profile.tasks)}; name one with --task")
    task = task or next(iter(profile.tasks), "task")
    names = camera or list(profile.cameras)
    unknown = [name for name in names if name not in profile.cameras]
    if unknown:
        raise PaveError(
            f"profile {profile.name} has no camera {unknown[0]!r}; {choices_hint(unknown[0], profile.cameras)}"
        )
    folder.prepare()
    if step == Step.BOARD:
        page = folder.calibration / "board.svg"
        write_text(page, board_svg())
        print(json.dumps({"board": str(page)}) if as_json else f"Print {page}")
        return
    captures = _captures(step, profile, bags or [], seconds, sim)
    lessons: dict[Step, Callable[[Sequence[Capture]], teaching.Changes]] = {
        Step.GRIPPERS: teaching.grippers,
        Step.TABLE: teaching.table,
        Step.WORKSPACE: teaching.workspace,
        Step.POSTURE: partial(teaching.posture, task=task, seconds=task_seconds),
    }
    if step == Step.DELAYS:
        measured = _delays(captures, folder.delays)
    elif step == Step.VIEWS:
        measured = _views(captures[-1], folder.calibration, task, save)
    elif step == Step.CAMERAS:
        measured = _cameras(captures, folder.cameras, names, square_mm)
    else:
        measured = _teach(profile, lessons[step](captures), folder.taught_profile)
    print(json.dumps(measured.data) if as_json else measured.text)
    if measured.faults:
        raise PaveError("\n".join(measured.faults))


def _captures(step: Step, profile: Profile, bags: Sequence[Path], seconds: float, sim: bool) -> list[Capture]:
    origins = [str(bag) for bag in bags] or ["the live topics"]
    captures = [Capture(profile, origin, _IMAGE_PERIOD_S.get(step)) for origin in origins]
    for bag, capture in zip(bags, captures, strict=False):
        read_bag(bag, capture)
    if not bags:
        try:
            listen = entry_points(group="pave.live")["capture"].load()
        except ImportError:
            raise PaveError("listening needs ROS; name a bag, or run this in the robot's environment") from None
        if not seconds and step not in _TO_DO:
            seconds = _AT_REST_S
        listen(captures[0], _TO_DO.get(step, ""), seconds, sim)
    return captures


def _teach(profile: Profile, changes: teaching.Changes, path: Path) -> _Measured:
    taught = teaching.changed(profile, changes)
    if path.exists():
        with atomic(path.with_suffix(".yaml.old")) as copy:
            shutil.copyfile(path, copy)
            sync(copy)
    fields = taught.model_dump(mode="json", exclude_defaults=True) | {"format_version": 1}
    write_text(path, _as_yaml(fields), durable=True)
    for fault in teaching.unreachable_starts(taught):
        console.print(f"Warning: {fault}; teach its posture, or the limits, again")
    return _Measured(changes | {"profile": str(path)}, f"{_as_yaml(changes)}Saved in {path}; the next launch takes it")


def _as_yaml(fields: object) -> str:
    return yaml.safe_dump(fields, sort_keys=False, default_flow_style=None, allow_unicode=True)


def _delays(captures: Sequence[Capture], path: Path) -> _Measured:
    from pave_ops.calibration.delays import measure_delays

    found = measure_delays(captures)
    write_json(path, found, durable=True)
    rows: list[tuple[object, ...]] = [(topic, delay_ms, None, None) for topic, delay_ms in found.arms_ms.items()]
    for name, own in found.cameras.items():
        rows.append((name, round(own.before_stamp_ms + own.after_stamp_ms, 1), own.after_stamp_ms, own.fit))
    return _Measured(found.model_dump(), format_table(("Stream", "Delay, ms", "Of that, after its stamp", "Fit"), rows))


def _views(capture: Capture, calibration: Path, task: str, save: bool) -> _Measured:
    from pave_ops.calibration.views import check_at_start, compare_views, save_views, views_folder

    folder = views_folder(calibration, task)
    if save:
        if task in capture.profile.tasks:
            check_at_start(capture, capture.profile.tasks[task])
        save_views(capture, folder)
    sightings = compare_views(capture, folder)
    table = format_table(("Camera", "Likeness", "Shift, %"), [each[:3] for each in sightings])
    faults = [f"the camera {each.camera} {each.fault}; compare it with {folder}" for each in sightings if each.fault]
    return _Measured([each._asdict() for each in sightings], f"Saved in {folder}" if save else table, faults)


def _cameras(captures: Sequence[Capture], folder: Path, names: Sequence[str], square_mm: float) -> _Measured:
    """Calibrate and save each named camera. If one fails, the others still get their results."""
    from pave_ops.calibration.lenses import calibrate_camera

    found = {}
    faults = []
    for name in names:
        try:
            found[name] = calibrate_camera(captures, name, square_mm)
        except PaveError as error:
            faults.append(str(error))
        else:
            write_camera(folder, name, found[name])
    rows = [
        (name, lens.views, round(lens.camera_matrix.data[0], 1), lens.focal_error_percent)
        + ((pose.position_error_mm, pose.rotation_error_deg) if pose else (None, None))
        for name, (lens, pose) in found.items()
    ]
    table = format_table(("Camera", "Views", "Focal length, px", "Error: %", "mm", "degrees"), rows)
    result = {
        name: {key: part and part.model_dump() for key, part in own._asdict().items()} for name, own in found.items()
    }
    return _Measured(result, f"{table}\nSaved in {folder}; the next launch publishes them" if found else "", faults)

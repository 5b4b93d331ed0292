"""The `pave doctor` command, which runs a computer's checks and prints their findings."""

from __future__ import annotations

import json
from importlib.metadata import entry_points
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from pave_core.commands.options import AsJson
from pave_core.episode import Word
from pave_core.errors import PaveError
from pave_core.io.tables import printable
from pave_core.profile import load_profile
from pave_ops.commands import robot_options as options
from pave_ops.doctor import computer
from pave_ops.doctor.findings import Finding, Patient, Verdict
from pave_ops.promotion.history import Promotions

app = typer.Typer(add_completion=False)


class Role(Word):
    """What a computer is for."""

    ROBOT = "robot"
    WORKSTATION = "workstation"


@app.command()
def doctor(
    role: Annotated[Role | None, typer.Argument(help="Default: robot in the robot's environment.")] = None,
    robot: options.Robot = "",
    bundle: Annotated[str | None, typer.Option(help="Any policy. Default: on a robot, the promoted one.")] = None,
    folder: Annotated[Path | None, typer.Option(help="Where the bags or the workspace go. Default: here.")] = None,
    task: Annotated[str, typer.Option(help="Whose posture and views to check. Default: the first.")] = "",
    preset: Annotated[str, typer.Option(help="Whose weights a workstation needs.")] = "paper",
    sim: options.Sim = False,
    namespace: options.Namespace = "",
    state: options.State = None,
    as_json: AsJson = False,
) -> None:
    """Check a robot's computer or a workstation, and say how to mend what fails. It moves and downloads nothing."""
    role = role or (Role.ROBOT if find_spec("pave_nodes") else Role.WORKSTATION)
    own = options.state_folder(sim, namespace, state)
    if role == Role.ROBOT and not bundle:
        bundle = str(Promotions(own).in_use() or "") or None
    try:
        profile = load_profile(options.profile_source(robot, own, bundle))
    except PaveError:  # If the bundle is the cause, its own check says so.
        profile = load_profile(options.profile_source(robot, own))
    task = task or next(iter(profile.tasks), "")
    patient = Patient(
        on_robot=role == Role.ROBOT,
        platform=options.platform(sim),
        profile=profile,
        state=own,
        bundle=bundle,
        folder=folder or Path(),
        preset=preset,
        task=task,
    )
    try:
        findings: list[Finding] = list(entry_points(group="pave.checks")[role].load()(patient))
    except (ImportError, KeyError) as error:
        remedy = "make robot; source scripts/robot-env" if patient.on_robot else "make setup; source .venv/bin/activate"
        findings = [Finding("environment", Verdict.FAILED, f"this is no {role}'s ({error})", remedy)]
    findings += computer.checks(patient)
    failed = [finding.check for finding in findings if finding.verdict == Verdict.FAILED]
    if as_json:
        print(json.dumps({"role": role, "passed": not failed, "checks": [each._asdict() for each in findings]}))
    else:
        for finding in findings:
            _show(finding)
    if failed:
        raise PaveError(f"this {role} is not ready: {', '.join(dict.fromkeys(failed))}")


def _show(finding: Finding) -> None:
    check, verdict, detail, remedy = finding
    print(f"{verdict.upper() if verdict == Verdict.FAILED else verdict:<9}{printable(check):<20}{printable(detail)}")
    if remedy:
        print(f"{'':<29}-> {printable(remedy)}")

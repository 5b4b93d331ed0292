"""The `pave promote` command, which chooses the policy that a robot's launch uses."""

from __future__ import annotations

import json
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from pave_core.bundle.manifest import MANIFEST
from pave_core.commands.options import AsJson
from pave_core.episode import Platform
from pave_core.errors import PaveError
from pave_core.io.progress import console
from pave_core.io.tables import format_table, printable
from pave_core.policies.finding import find_policy
from pave_core.policies.protocol import PolicyCard
from pave_core.profile import load_profile
from pave_ops.commands import robot_options as options
from pave_ops.promotion.evidence import weigh, workspace_sheets
from pave_ops.promotion.history import Candidate, Promotions

app = typer.Typer(add_completion=False)


@app.command()
def promote(
    source: Annotated[
        str | None, typer.Argument(metavar="[WORKSPACE|POLICY]", help="Without it, earlier decisions are listed.")
    ] = None,
    number: Annotated[int | None, typer.Option("--round", min=0, help="Default: the last with a bundle.")] = None,
    sheets: Annotated[list[Path] | None, typer.Option("--trials", help="A sheet to judge by. May be repeated.")] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask, even if it is not shown to be better.")] = False,
    rollback: Annotated[bool, typer.Option("--rollback", help="Go back to the bundle before.")] = False,
    robot: Annotated[
        str, typer.Option(help="The profile, for a policy that names none. Default: the taught one.")
    ] = "",
    sim: options.Sim = False,
    namespace: options.Namespace = "",
    state: options.State = None,
    as_json: AsJson = False,
) -> None:
    """Make a policy the one that the launch file uses, after showing the evidence against the present one."""
    if (rollback and source) or (not source and (sheets or robot or number is not None)):
        raise PaveError("name a workspace or a bundle to promote, or give --rollback alone")
    platform = options.platform(sim)
    own = options.state_folder(sim, namespace, state)
    promotions = Promotions(own)
    if source:
        location = _policy_in(source, number)
        if not (robot or find_policy(location).robot):
            robot = options.profile_source(robot, own, location)
        _promote(promotions, location, options.lasting(robot), sheets or [], platform, yes)
    elif rollback:
        with promotions.deciding():
            promotions.roll_back()
    record = promotions.read()
    policy_id, folder = (
        (record.present.policy_id, promotions.folder / record.present.folder) if record.present else ("", "")
    )
    if as_json:
        decisions = [decision.model_dump(mode="json") for decision in record.decisions]
        print(json.dumps({"policy_id": policy_id or None, "bundle": str(folder) or None, "decisions": decisions}))
        return
    if record.decisions and not (source or rollback):
        rows = [
            (f"{d.time.astimezone():%Y-%m-%d %H:%M}", d.user, d.policy_id or None, d.note) for d in record.decisions
        ]
        print(format_table(("Time", "User", "Policy", "Why"), rows))
    in_use = f"{printable(policy_id)}, from {folder}" if policy_id else "no bundle"
    print(f"The next launch on the {platform} uses {in_use}")


def _policy_in(source: str, number: int | None) -> str:
    """Return a workspace's bundle, or else the policy as it was named."""
    rounds = Path(source, "rounds")
    if not rounds.is_dir():
        if number is not None:
            raise PaveError(f"{source}: not a workspace, so it has no round {number}")
        return source
    names = [path.parts[-3] for path in rounds.glob(f"*/bundle/{MANIFEST}")]
    last = max((int(name) for name in names if name.isdecimal()), default=0)
    return str(rounds / str(last if number is None else number) / "bundle")


def _promote(
    promotions: Promotions, location: str, robot: str, sheets: Sequence[Path], platform: Platform, yes: bool
) -> None:
    source = find_policy(location)
    source.check_files()
    card = source.describe(load_profile(robot) if robot else None)
    card.check_platform(platform, location, "; add --sim for the twin")
    candidate = Candidate(source, card.policy_id, robot)
    with promotions.deciding() as record:
        if record.present and record.present.policy_id == card.policy_id:
            renewed = "; it was copied anew" if promotions.renew(candidate) else ""
            console.print(printable(f"{card.policy_id} is in use already{renewed}"))
            return
        sources = [sheets] if sheets else list(workspace_sheets(Path(location)))
        trials, lines, doubt = weigh(card.policy_id, record.present, sources, platform)
        doubt = _outdated(Path(location), card) or doubt
        console.print("\n".join(map(printable, lines)))
        if doubt and not (yes or _agreed(f"{doubt}. Promote it all the same?")):
            raise PaveError(printable(f"{location}: not promoted: {doubt}; --yes promotes it all the same"))
        promotions.promote(candidate, trials, f"although {doubt}" if doubt else "; ".join(lines))


def _outdated(bundle: Path, card: PolicyCard) -> str:
    with suppress(OSError, ValueError, LookupError, TypeError):  # A bundle need not lie beside its actor.
        actor = json.loads((bundle.resolve().with_name("actor") / "actor.json").read_bytes())
        if card.inputs_key not in ("", actor["lineage"]["inputs_key"]):
            return "its round has been trained again since `pave export` wrote it"
    return ""


def _agreed(question: str) -> bool:
    """Ask a yes-or-no question on the terminal. If there is no input, the answer is no."""
    print(f"{printable(question)} [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")

"""`pave commission`."""

from __future__ import annotations

import sys
from datetime import datetime, timezone
from pathlib import Path
from typing import Annotated

import typer

from pave_control.safety.commissioning import LOST_LINK, Check, Commissioning, check_names, wiring_key
from pave_control.state_folder import StateFolder
from pave_core.commands.options import AsJson
from pave_core.errors import PaveError, choices_hint
from pave_core.io.files import read_json, write_json
from pave_nodes.clients.client import connect
from pave_nodes.clients.enable import Enable
from pave_nodes.commands import Namespace, Pedal, PedalButton
from pave_nodes.commissioning import Checks, Finding
from pave_nodes.ros.parameters import Mode

app = typer.Typer(add_completion=False)


class _Terminal:
    def say(self, words: str) -> None:
        print(words, file=sys.stderr, flush=True)

    def confirm(self, question: str) -> bool:
        while (answer := self.describe(f"{question} [y/n]").lower()) not in ("y", "yes", "n", "no"):
            pass
        return answer.startswith("y")

    def describe(self, question: str) -> str:
        self.say(question)
        line = sys.stdin.readline()
        if not line:
            raise PaveError("the input ended before the answer; what has passed is kept")
        return line.strip()


@app.command()
def commission(
    operator: Annotated[str, typer.Option(help="Who answers the questions; it goes into the record.")] = "",
    again: Annotated[list[str] | None, typer.Option(help="Repeat a check that has passed, or `all`.")] = None,
    no_link: Annotated[bool, typer.Option("--no-link", help="No cable lies between the driver and the robot.")] = False,
    pedal: Pedal = "",
    pedal_button: PedalButton = 0,
    namespace: Namespace = "",
    as_json: AsJson = False,
) -> None:
    """Check signs, frames, grippers, lag and stops under a held button. It goes on where it left off."""
    terminal = _Terminal()
    with connect("pave_commission", namespace) as client:
        client.wait_for_nodes()
        (profile, platform, mode), folder = client.describe()
        path = StateFolder(Path(folder)).commissioning
        names = check_names(profile)
        if mode != Mode.COMMAND or not path.parent.is_dir():
            raise PaveError("run this on the controller's computer, with the stack launched to command the robot")
        unknown = sorted(set(again or ()) - {"all", *names})
        if unknown:
            raise PaveError(f"no check {unknown[0]!r}; {choices_hint(unknown[0], names)}")
        record = read_json(Commissioning, path) if path.exists() else None
        if record is not None and record.wiring != wiring_key(profile, platform):
            path.rename(path.with_name(f"commissioning-{record.wiring}.json"))
        if record is None or not path.exists():
            record = Commissioning(wiring=wiring_key(profile, platform))
        due = [name for name in names if name in record.missing(profile) or {name, "all"} & set(again or ())]
        checks = Checks(client, profile, terminal, Enable(pedal, pedal_button)) if due else None
        terminal.say("Empty the grippers, clear the table, and keep a hand on the e-stop.\n" if due else "")
        for name in due:
            assert checks is not None
            finding = Finding("", {}, "there is no link") if name == LOST_LINK and no_link else checks.run(name)
            check = Check(
                passed=not finding.failure,
                time=datetime.now(timezone.utc),
                operator=operator,
                measured={key: round(value, 4) for key, value in finding.measured.items()},
                note="; ".join(filter(None, (finding.failure, finding.seen))),
            )
            record = record.model_copy(update={"checks": record.checks | {name: check}})
            write_json(path, record, durable=True)
            figures = ", ".join(f"{key} {value:g}" for key, value in check.measured.items())
            terminal.say(f"{name}: {'passed' if check.passed else 'FAILED'} ({figures})")
            if finding.failure:  # Nothing more should move until that is understood.
                client.call("stop", cause=f"commissioning: {name}: {finding.failure}")
                raise PaveError(f"{name}: {finding.failure}; the robot is stopped, and the record is {path}")
    relaunch = " Launch the stack again, since its driver was killed." if names[-1] in due else ""
    print(record.model_dump_json() if as_json else f"Every check has passed; the record is {path}.{relaunch}")

"""A planned evaluation on the twin in lock step, with the twin's judge in the operator's place."""

from __future__ import annotations

import secrets
from datetime import datetime, timezone
from pathlib import Path

from pave_core.episode import Kind
from pave_core.errors import PaveError
from pave_core.policies.finding import find_policy
from pave_core.profile import Profile
from pave_core.seeds import Split, trial_seeds
from pave_ops.evaluation.attempts import Attempt, Ledger
from pave_ops.evaluation.plan import Configuration
from pave_sim.runner.episodes import Plan
from pave_sim.task import DEFAULT_TASK, load_task
from pave_train.experiments.twin.look import look_of_bundle, look_of_evaluation
from pave_train.experiments.twin.run import run_plans

_TWIN_LAYOUTS = 1_000_000
_BATCH = 200
"""The number of due trials that are taken at a time. Each policy's share of them is saved once it has run."""


def run_planned(ledger: Ledger, profile: Profile) -> None:
    """Run the trials that are due. The twin does not drift, so each policy runs its share of a batch at once."""
    plan = ledger.plan
    session = secrets.token_hex(4)
    if any(scene.twin_seed is None for scene in plan.configurations):
        raise PaveError(f"{ledger.folder}: planned for hardware; launch the robot with evaluation:={ledger.folder}")
    for entrant in plan.entrants:
        if find_policy(entrant.path).describe(profile).policy_id != entrant.policy_id:
            raise PaveError(f"{entrant.path}: has been replaced since the plan was made")
    shared_look = look_of_evaluation(ledger.folder, [entrant.path for entrant in plan.entrants])
    while batch := ledger.due()[:_BATCH]:
        started = datetime.now(timezone.utc).replace(microsecond=0)
        for entrant in plan.entrants:
            numbers = [number for number in batch if plan.trial(number)[1] == entrant]
            if not numbers:
                continue
            plans = [Plan(Kind.EVALUATION, plan.trial(number)[0].twin_seed or 0) for number in numbers]
            look = look_of_bundle(Path(entrant.path), shared_look)
            title = f"Trials of {entrant.policy_id}"
            results = run_plans(profile, entrant.path, plans, title, task=plan.twin_task, look=look)
            if results[0].facts.policy_id != entrant.policy_id:
                raise PaveError(f"{entrant.path}: has been replaced since the plan was made")
            for number, result in zip(numbers, results, strict=True):
                episode = f"{session}-{number}"  # No bag is recorded.
                attempt = Attempt(trial=number, episode=episode, started=started, session=session, operator="scripted")
                seconds = result.motion.ticks / profile.rate_hz
                ledger.attempts[episode] = attempt.judged(result.facts, 0, result.stopped, seconds)
            ledger.save(list(ledger.attempts.values()))


def twin_configurations(split: Split, trials: int, task_name: str = DEFAULT_TASK) -> list[Configuration]:
    """Return the first layouts of a split that fall into each of the task's groups, `trials` for each group."""
    task = load_task(task_name)
    missing = dict.fromkeys(task.groups, trials)
    found = []
    for seed in trial_seeds(split, _TWIN_LAYOUTS):
        layout = task.draw_layout(seed)
        if layout.group not in missing:
            raise PaveError(f"the task {task.name} gives a layout the group {layout.group!r}, which it does not list")
        if missing[layout.group]:
            missing[layout.group] -= 1
            words = {"group": layout.group, "task": task.name, "instruction": layout.instruction}
            found.append(Configuration(layout=str(seed), twin_seed=seed, **words))
        if not any(missing.values()):
            return found
    rare = max(missing, key=missing.__getitem__)
    raise PaveError(f"the task {task.name} has too few layouts of the group {rare!r} among {_TWIN_LAYOUTS:,}")

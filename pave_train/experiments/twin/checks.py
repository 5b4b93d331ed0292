"""Evidence that a round's policy uses pixels and words, and that its critics can tell good chunks from bad."""

from __future__ import annotations

from pave_core.io.files import key_of, read_derived, write_json
from pave_core.profile import Profile
from pave_core.seeds import Split, trial_seeds
from pave_sim.task import DEFAULT_TASK, load_task
from pave_train.experiments.twin.evaluate import Control, evaluate
from pave_train.experiments.twin.look import read_look
from pave_train.experiments.twin.mistakes import mistakes_ranked_lower
from pave_train.features.cache import cache_folder
from pave_train.labelling.baselines import return_errors
from pave_train.labelling.crossfit import load_critics
from pave_train.labelling.folds import assign_folds
from pave_train.labelling.inputs import CriticInputs
from pave_train.labelling.store import read_labels, rollouts_of
from pave_train.workspace.folders import Workspace
from pave_train.workspace.results import Checks, Count, ReturnError, read_actor_record


def run_checks(
    workspace: Workspace, number: int, profile: Profile, trials: int, split: Split, task: str = DEFAULT_TASK
) -> Checks:
    """Check a round's policy and critics on `trials` layouts, unless exactly those results are stored."""
    folder = workspace.round(number)
    controls = Control.NONE, Control.OTHER_IMAGES, Control.SWAPPED
    plain, other_images, swapped = (
        evaluate(folder, profile, trials, split, control=control, task=task) for control in controls
    )
    key = key_of(plain.inputs_key, split, trials)
    stored = read_derived(Checks, folder.checks)
    if stored and stored.inputs_key == key:
        return stored
    errors, mistakes = check_critics(workspace, number, profile, trials, split, task)
    both = sum(a.succeeded and b.succeeded for a, b in zip(plain.trials, swapped.trials, strict=True))
    checks = Checks(
        inputs_key=key,
        policy_id=plain.policy_id,
        split=split,
        own_images=plain.successes,
        other_images=other_images.successes,
        both_instructions=Count(hits=both, trials=trials),
        return_errors=errors,
        mistakes=mistakes,
    )
    write_json(folder.checks, checks)
    return checks


def check_critics(
    workspace: Workspace, number: int, profile: Profile, trials: int, split: Split, task: str = DEFAULT_TASK
) -> tuple[dict[str, ReturnError], dict[str, Count]]:
    """Test a round's critics against baselines, and on the task's planted mistakes if it has any.

    Returns:
        The errors in predicting the return, of the critics and of the baselines; and by kind of planted mistake, how
        often it is ranked below the clean chunk. Both are empty for a round without critics.
    """
    if not number:
        return {}, {}
    folder = workspace.round(number)
    preset = read_actor_record(folder.actor).preset
    if not preset.needs_labels:
        return {}, {}
    dataset, episodes = workspace.training_episodes(number, preset.tasks)
    rollouts = rollouts_of(episodes)
    cache = cache_folder(preset.cache, workspace.features)
    record = read_labels(folder.labels, episodes, preset).record
    frames = CriticInputs(dataset.profile, rollouts, preset, cache).frames()
    seats = assign_folds(workspace.folds, [episode.facts for episode in rollouts], preset.critic)
    critics = load_critics(folder.critics, record.critics, preset, frames[0].widths)
    seeds = trial_seeds(split, trials)
    mistakes = mistakes_ranked_lower(critics, preset, profile, seeds, load_task(task), read_look(workspace))
    return return_errors(critics, frames, seats, preset), mistakes

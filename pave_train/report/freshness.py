"""Finding what in a workspace is out of date with its inputs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime, timezone
from typing import NamedTuple

from pave_bags.layout import CHECKSUMS
from pave_bags.own_episode import read_own_episode
from pave_core.bundle.manifest import MANIFEST, read_manifest
from pave_core.episode import Kind
from pave_core.errors import PaveError, noting
from pave_core.io.files import read_json
from pave_core.seeds import Split
from pave_train.data.dataset import Episode
from pave_train.data.edit_log import read_edits
from pave_train.data.edits import Edit, in_force
from pave_train.evaluation.offline.record import OfflineEvaluation
from pave_train.labelling.store import labels_key
from pave_train.report import commands
from pave_train.report.recordings import Recordings
from pave_train.report.rounds import RoundResults, round_name
from pave_train.workspace.eligibility import exclusion
from pave_train.workspace.folders import Workspace
from pave_train.workspace.manifest import RoundManifest
from pave_train.workspace.results import ACTOR_RECORD, Checks, LabelRecord


class Outdated(NamedTuple):
    """One thing that is out of date."""

    sentence: str
    command: str
    """The command line that brings it up to date."""


def outdated_actors(
    workspace: Workspace, rounds: Mapping[int, RoundResults], recordings: Recordings | None, faults: list[str]
) -> dict[int, Outdated]:
    """Find the actors whose episodes or parent actor have changed, by round.

    Without `recordings`, only the parents are compared.
    """
    digests = {"", *(each.actor.digest for each in rounds.values())}
    every_actor_is_read = len(rounds) == len(workspace.rounds())
    found = {}
    for number, results in rounds.items():
        causes = _changed_episodes(workspace, results, recordings, faults) if recordings else []
        if every_actor_is_read and results.actor.lineage.parent_actor not in digests:
            causes.append("the actor that it started from has been replaced")
        if causes:
            sentence = f"The actor of {results.name} is out of date: since it was trained, {' and '.join(causes)}."
            found[number] = Outdated(sentence, commands.for_round("round", workspace, number))
    return found


def _changed_episodes(
    workspace: Workspace, results: RoundResults, recordings: Recordings, faults: list[str]
) -> list[str]:
    log = results.actor.log
    used = {*log.episodes, *log.validation_episodes}
    eligible = {each.facts.id: each for each in _eligible(recordings, results.number, results.actor.preset.tasks)}
    kept = [episode for episode_id, episode in eligible.items() if episode_id in used]
    then = _keys_at_training(workspace, results, kept, faults)
    counts = {
        "edited or converted again": sum(episode.key != then.get(episode.facts.id) for episode in kept),
        "excluded or removed": len(used - eligible.keys() - recordings.unreadable_ids),
        "added": len(eligible.keys() - used),
    }
    return [f"{_episodes(number)} been {what}" for what, number in counts.items() if number]


def _eligible(recordings: Recordings, number: int, tasks: Sequence[str]) -> list[Episode]:
    return [episode for episode in recordings.episodes if not exclusion(episode, number, tasks)]


def _episodes(number: int) -> str:
    return "1 episode has" if number == 1 else f"{number} episodes have"


def _keys_at_training(
    workspace: Workspace, results: RoundResults, episodes: Sequence[Episode], faults: list[str]
) -> dict[str, str]:
    """Return the keys that the episodes had when the round's actor was trained, by id.

    `pave round` stores them in the manifest. After `pave train` alone, they are rebuilt from the edits made up to the
    actor's date.
    """
    folder = results.folder
    if folder.manifest.is_file():
        with noting(faults):
            manifest = read_json(RoundManifest, folder.manifest)
            if manifest.actor == results.actor.digest:
                return {episode.id: episode.key for episode in manifest.episodes}
    trained = datetime.fromtimestamp((folder.actor / ACTOR_RECORD).stat().st_mtime, timezone.utc)
    earlier = defaultdict[str, list[Edit]](list)
    for edit in read_edits(workspace.dataset):
        if edit.time <= trained:
            earlier[edit.episode_id].append(edit)
    return {each.facts.id: each.with_edits(in_force(earlier[each.facts.id])).key for each in episodes}


def outdated_labels(workspace: Workspace, labels: Mapping[int, LabelRecord], recordings: Recordings) -> list[Outdated]:
    """Find the labels that were made from other episodes than those there now."""
    if recordings.unreadable_ids:  # Their keys are unknown, so the labels' key cannot be made again.
        return []
    return [
        Outdated(
            f"The labels of {round_name(number)} are out of date: its episodes have changed since.",
            commands.for_round("round", workspace, number),
        )
        for number, record in labels.items()
        if record.inputs_key != labels_key(_eligible(recordings, number, record.preset.tasks), record.preset)
    ]


def untrained_round(workspace: Workspace, recordings: Recordings) -> list[Outdated]:
    """Find episodes that were collected for a round after the last trained one."""
    last = workspace.latest().number
    due = [
        max(facts.round, 1 if facts.kind == Kind.ROLLOUT else 0)
        for facts in (episode.facts for episode in recordings.episodes)
        if facts.kind != Kind.EVALUATION and not facts.outcome.excluded
    ]
    later = [number for number in due if number > last]
    if not later:
        return []
    sentence = f"{_episodes(len(later))} been collected for {round_name(max(later))}, which is not trained yet."
    return [Outdated(sentence, commands.for_round("round", workspace, max(later)))]


def unconverted_bags(workspace: Workspace, recordings: Recordings, faults: list[str]) -> list[Outdated]:
    """Find PAVE's closed bags whose episodes the dataset lacks, so that no figure of the report counts them."""
    converted_names = {episode.provenance.bag for episode in recordings.episodes}
    converted_ids = {episode.facts.id for episode in recordings.episodes} | recordings.unreadable_ids
    missing = set()
    for bag in (checksums.parent for checksums in workspace.bags.rglob(CHECKSUMS)):
        is_hidden = any(part.startswith(".") for part in bag.relative_to(workspace.bags).parts)
        if is_hidden or bag.name in converted_names:
            continue
        with noting(faults):
            stored = read_own_episode(bag)
            if stored.has_frames and not stored.facts.outcome.excluded:
                missing.add(stored.facts.id)
    missing = missing - converted_ids
    if not missing:
        return []
    sentence = f"{_episodes(len(missing))} been recorded, but not converted."
    return [Outdated(sentence, commands.pave("convert", workspace.bags, "--out", workspace.dataset))]


def outdated_results(workspace: Workspace, results: RoundResults, split: Split, faults: list[str]) -> list[Outdated]:
    """Find what a round has stored of an actor that has since been replaced. The report leaves all that out."""
    return [
        Outdated(f"The {what} of {results.name} came from an earlier actor.", command)
        for what, command in _of_earlier_actor(workspace, results, split, faults)
    ]


def _of_earlier_actor(
    workspace: Workspace, results: RoundResults, split: Split, faults: list[str]
) -> Iterator[tuple[str, str]]:
    folder = results.folder
    policy_id = results.actor.policy_id
    if (folder.bundle / MANIFEST).is_file():
        with noting(faults):
            if read_manifest(folder.bundle, check_files=False).policy_id != policy_id:
                yield "bundle", commands.for_round("export", workspace, folder.number)
    for mishap, what in ((False, "trials"), (True, "trials with a mishap")):
        is_sound = folder.trials_file(split, mishap).is_file() and mishap not in results.unsound_trials
        if is_sound and not results.trials(mishap):
            yield what, commands.twin_trials(workspace, folder.number, split, mishap)
    # A missing file is not out of date, and a damaged one has been named already.
    with suppress(PaveError):
        if read_json(OfflineEvaluation, folder.offline).policy_id != policy_id:
            yield "offline evaluation", commands.for_round("eval", workspace, folder.number, "--offline")
    with suppress(PaveError):
        if read_json(Checks, folder.checks).policy_id != policy_id:
            yield "checks", commands.for_round("eval", workspace, folder.number, "--checks")

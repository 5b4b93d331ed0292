"""A round's `manifest.json`: the provenance that the paper's Appendix A.2 asks for."""

from __future__ import annotations

from pave_core.episode import Kind, Outcome, Platform
from pave_core.io.files import Model, Stored, read_json, write_json
from pave_core.profile import Profile
from pave_core.robots.registry import kinematics_of
from pave_core.sensing.images import PREPROCESSING
from pave_train.data.dataset import Episode
from pave_train.presets import Preset
from pave_train.workspace.eligibility import exclusion, group_of
from pave_train.workspace.folders import Workspace
from pave_train.workspace.release import Release
from pave_train.workspace.results import LABEL_RECORD, RECIPE_VERSION, LabelRecord, read_actor_record


class UsedEpisode(Model):
    """An episode that the round learnt from, or validated on."""

    id: str
    key: str
    kind: Kind
    task: str
    round: int
    outcome: Outcome
    platform: Platform
    initial_state: str
    """The episode's group, which names the state that it started from."""
    policies: tuple[str, ...]
    """The ids of the policies that were in control."""
    validation: bool


class CollectionPolicy(Model):
    """A policy that rollouts came from. Only its id is known unless this workspace still holds it."""

    episodes: int
    round: int | None = None
    actor: str = ""
    parent_actor: str = ""


class Pretrained(Model):
    """Weights that came from elsewhere."""

    source: str
    digest: str


class RoundManifest(Stored):
    """What went into a round, and what was left out of it."""

    round: int
    policy_id: str
    preset: str
    seed: int
    code: Release
    """The release of PAVE that trained the actor."""
    evaluator_version: int
    tasks: tuple[str, ...]
    episodes: tuple[UsedEpisode, ...]
    left_out: dict[str, str]
    """The reason why each unused episode was left out, by episode id."""
    collection_policies: dict[str, CollectionPolicy]
    pretrained: dict[str, Pretrained]
    parent_actor: str
    actor: str
    critics: tuple[str, ...]
    preprocessing: dict[str, str | int | float | tuple[str, ...]]
    action_units: dict[str, str]
    training_device_hours: float


def write_manifest(workspace: Workspace, number: int, preset: Preset) -> None:
    """Write round `number`'s manifest. Its labels and actor must be up to date."""
    folder = workspace.round(number)
    record = read_actor_record(folder.actor)
    (dataset, episodes) = workspace.training_episodes(number, preset.tasks)
    used = tuple(_used(episode, episode.facts.id in record.log.validation_episodes) for episode in episodes)
    trained = record.preset
    interface = record.interface
    sources = {"encoder": trained.encoder.weights, "target_encoder": trained.targets.weights}
    sources["language"] = trained.language.weights
    pretrained = {part: (source, record.pretrained[part]) for part, source in sources.items()}
    labels = read_json(LabelRecord, folder.labels / LABEL_RECORD) if number and preset.needs_labels else None
    if labels:
        text = labels.preset.critic.text
        pretrained["critic_encoder"] = labels.preset.critic_encoder.weights, labels.pretrained["encoder"]
        pretrained["critic_text"] = text.weights if text else None, labels.pretrained["text"]
    manifest = RoundManifest(
        round=number,
        policy_id=record.policy_id,
        preset=trained.name,
        seed=trained.seed,
        code=record.log.code,
        evaluator_version=RECIPE_VERSION,
        tasks=tuple(sorted({episode.task for episode in used})),
        episodes=used,
        left_out={e.facts.id: why for e in dataset if (why := exclusion(e, number, preset.tasks))},
        collection_policies=_collection_policies(workspace, used),
        pretrained={part: Pretrained(source=s, digest=digest) for part, (s, digest) in pretrained.items() if s},
        parent_actor=record.lineage.parent_actor,
        actor=record.digest,
        critics=tuple(critic.sha256 for critic in labels.critics) if labels else (),
        preprocessing={
            "images": PREPROCESSING,
            "image_size_px": interface.image_size_px,
            "cameras": interface.cameras,
            "rate_hz": interface.rate_hz,
            "prompt": interface.prompt.template,
        },
        action_units=_action_units(dataset.profile),
        training_device_hours=record.log.seconds * record.log.processes / 3600,
    )
    write_json(folder.manifest, manifest)


def _used(episode: Episode, validation: bool) -> UsedEpisode:
    return UsedEpisode(
        **episode.facts.model_dump(include={"id", "kind", "task", "round", "outcome", "platform"}),
        key=episode.key,
        initial_state=group_of(episode.facts),
        policies=tuple(sorted(set(episode.policy_id.tolist()) - {""})),
        validation=validation,
    )


def _collection_policies(workspace: Workspace, episodes: tuple[UsedEpisode, ...]) -> dict[str, CollectionPolicy]:
    here = {record.policy_id: record for record in (read_actor_record(each.actor) for each in workspace.rounds())}
    policies = {}
    for policy_id in sorted({policy for episode in episodes for policy in episode.policies}):
        known = {}
        record = here.get(policy_id)
        if record:
            known = {"actor": record.digest, **record.lineage.model_dump(include={"round", "parent_actor"})}
        policies[policy_id] = CollectionPolicy(episodes=sum(policy_id in e.policies for e in episodes), **known)
    return policies


def _action_units(profile: Profile) -> dict[str, str]:
    if profile.space == "joint":
        fields = [f"{signal.field} of {signal.topic}" for signal in profile.action for _ in signal.names]
        return {name: f"as the {field}" for name, field in zip(profile.action_names, fields, strict=True)}
    position = f"m, absolute, in {profile.frame}"
    rotation = "rad, of the rotation vector from the home orientation"
    units = []
    for arm in kinematics_of(profile).arms:
        units += [position] * 3 + [rotation] * 3 + ["{:g} open to {:g} closed".format(*arm.gripper_ends)]
    return dict(zip(profile.action_names, units, strict=True))

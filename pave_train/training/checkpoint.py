"""A trained actor on disk: `actor.json`, `actor.safetensors` and `tokenizer.json`.

The frozen encoders are not copied into it. It names them, with the digests of their weights.
"""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_file
from tokenizers import Tokenizer

from pave_core.bundle.manifest import TOKENIZER, Interface
from pave_core.errors import PaveError
from pave_core.io.files import DamagedFileError, atomic, file_digest, read_derived, sync, write_json, write_text
from pave_core.io.progress import console
from pave_train.compute.tensor_files import save_tensors
from pave_train.models.actor import Actor, Deployed
from pave_train.models.encoders import load_encoder
from pave_train.models.weights.sources import tokenizer_file, weights_digest
from pave_train.presets import Preset
from pave_train.workspace.results import ACTOR_RECORD, ActorRecord, read_actor_record

WEIGHTS = "actor.safetensors"
REPLACED = "replaced"


def new_actor(preset: Preset, interface: Interface, tokenizer: Tokenizer) -> Actor:
    """Build an actor for this interface and tokenizer, with fresh weights."""
    sizes = len(interface.cameras), len(interface.state_names), len(interface.action_names)
    return Actor(preset, *sizes, preset.language.vocabulary or tokenizer.get_vocab_size())


@dataclass(frozen=True)
class Checkpoint:
    """A trained actor, loaded."""

    folder: Path
    record: ActorRecord
    actor: Actor
    tokenizer: Tokenizer

    def deployed(self, encoder_weights: str | None = None) -> Deployed:
        """Return the actor joined to the encoder that it was trained with.

        `encoder_weights` says where the encoder's weights are, if they have moved since.
        """
        settings = self.record.preset.encoder
        settings = settings.model_copy(update={"weights": encoder_weights or settings.weights})
        check_encoder(self.record, "encoder", settings.weights, self.folder)
        return Deployed(load_encoder(settings), self.actor).eval()


def pretrained_digests(preset: Preset, parent: ActorRecord | None) -> dict[str, str]:
    """Return the digest of each pretrained part. This finds unavailable weights before any long work starts."""
    tokenizer = preset.language.tokenizer
    digests = dict(parent.pretrained) if parent else {"language": weights_digest(preset.language.weights)}
    if tokenizer and not parent:
        digests["tokenizer"] = file_digest(tokenizer_file(tokenizer))
    return digests | {
        "encoder": weights_digest(preset.encoder.weights),
        "target_encoder": weights_digest(preset.targets.weights),
    }


def check_encoder(record: ActorRecord, part: str, source: str | None, folder: Path) -> None:
    """Refuse weights for an encoder that differ from those that an actor was trained with."""
    if weights_digest(source) != record.pretrained[part]:
        raise PaveError(f"{source}: not the weights of the {part} that {folder} was trained with")


def save_actor(folder: Path, actor: Actor, tokenizer: Tokenizer, record: ActorRecord) -> ActorRecord:
    """Write an actor's folder atomically, and return the record with its files' hashes.

    An actor that was there may have taken days, so it moves to `replaced/`.
    """
    with atomic(folder) as partial:
        partial.mkdir()
        save_tensors(actor.state_dict(), partial / WEIGHTS)
        sync(partial / WEIGHTS)  # The run's last checkpoint is deleted next.
        write_text(partial / TOKENIZER, tokenizer.to_str(pretty=True))
        record = record.model_copy(
            update={"sha256": {name: file_digest(partial / name) for name in (WEIGHTS, TOKENIZER)}}
        )
        write_json(partial / ACTOR_RECORD, record, durable=True)
        _set_aside(folder)
    return record


def _set_aside(folder: Path) -> None:
    if not (folder / WEIGHTS).is_file():
        return
    record = sound_actor(folder)
    kept = folder.with_name(REPLACED) / (record.policy_id if record else f"damaged-{file_digest(folder / WEIGHTS)[:8]}")
    if not kept.exists():
        kept.parent.mkdir(exist_ok=True)
        folder.rename(kept)
        console.print(f"The actor that this one replaces is kept in {kept}")


def _check_files(folder: Path, record: ActorRecord) -> None:
    for name, digest in record.sha256.items():
        if not (folder / name).is_file() or file_digest(folder / name) != digest:
            raise DamagedFileError(f"{folder / name}: missing, or changed since it was trained")


def sound_actor(folder: Path) -> ActorRecord | None:
    """Return the record of the actor in a folder, or None if there is none or any of its files is damaged."""
    record = read_derived(ActorRecord, folder / ACTOR_RECORD)
    try:
        if record is not None:
            _check_files(folder, record)
    except DamagedFileError:
        return None
    return record


def load_actor(folder: Path, preset: Preset | None = None) -> Checkpoint:
    """Load an actor strictly, in evaluation mode. A `preset` of the same shape gives it other loss weights."""
    record = read_actor_record(folder)
    _check_files(folder, record)
    tokenizer = Tokenizer.from_file(str(folder / TOKENIZER))
    actor = new_actor(preset or record.preset, record.interface, tokenizer)
    try:
        actor.load_state_dict(load_file(folder / WEIGHTS))
    except (RuntimeError, SafetensorError) as error:
        raise PaveError(f"{folder / WEIGHTS}: does not fit the settings in {ACTOR_RECORD} ({error})") from None
    return Checkpoint(folder, record, actor.eval(), tokenizer)

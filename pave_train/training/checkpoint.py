"""A trained actor on disk: `actor.json`, `actor.safetensors` and `tokenizer.json`."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer

from pave_core.bundle import TOKENIZER, Interface, Lineage
from pave_core.errors import PaveError
from pave_core.files import atomic, file_digest, write_json
from pave_train.models.actor import Actor
from pave_train.presets import Preset
from pave_train.results import ACTOR_RECORD, ActorRecord, TrainingLog, read_actor_record

WEIGHTS = "actor.safetensors"


def new_actor(preset: Preset, interface: Interface, tokenizer: Tokenizer) -> Actor:
    """An actor of the right shape, with fresh weights."""
    sizes = len(interface.cameras), len(interface.state_names), len(interface.action_names)
    return Actor(preset, *sizes, tokenizer.get_vocab_size())


@dataclass(frozen=True)
class Checkpoint:
    """A trained actor, loaded."""

    record: ActorRecord
    actor: Actor
    tokenizer: Tokenizer


def save_actor(
    folder: Path,
    actor: Actor,
    tokenizer: Tokenizer,
    preset: Preset,
    interface: Interface,
    lineage: Lineage,
    log: TrainingLog,
) -> None:
    """Write the folder atomically."""
    with atomic(folder) as partial:
        partial.mkdir()
        save_file(actor.state_dict(), partial / WEIGHTS)
        tokenizer.save(str(partial / TOKENIZER))
        digests = {name: file_digest(partial / name) for name in (WEIGHTS, TOKENIZER)}
        record = ActorRecord(sha256=digests, preset=preset, interface=interface, lineage=lineage, log=log)
        write_json(partial / ACTOR_RECORD, record)


def load_actor(folder: Path, preset: Preset | None = None) -> Checkpoint:
    """Load an actor strictly, in evaluation mode. A `preset` of the same shape gives it other loss weights."""
    record = read_actor_record(folder)
    for name, digest in record.sha256.items():
        if not (folder / name).is_file() or file_digest(folder / name) != digest:
            raise PaveError(f"{folder / name}: missing, or changed since it was trained")
    tokenizer = Tokenizer.from_file(str(folder / TOKENIZER))
    actor = new_actor(preset or record.preset, record.interface, tokenizer)
    try:
        actor.load_state_dict(load_file(folder / WEIGHTS))
    except (RuntimeError, SafetensorError) as error:
        raise PaveError(f"{folder / WEIGHTS}: does not fit the settings in {ACTOR_RECORD} ({error})") from None
    return Checkpoint(record, actor.eval(), tokenizer)

"""From a round's trained actor to its bundle."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pave_core.bundle.manifest import REFERENCE, Interface, read_manifest
from pave_core.bundle.reference import read_reference
from pave_core.errors import PaveError
from pave_core.io.files import atomic
from pave_core.io.progress import console
from pave_core.policy import Policy
from pave_core.sensing.images import encode_jpeg
from pave_train.data.dataset import Episode, open_dataset
from pave_train.export.bundling import Frame, Source, write_bundle
from pave_train.training.checkpoint import load_actor
from pave_train.workspace.folders import Workspace
from pave_train.workspace.results import read_actor_record

_REFERENCE_FRAMES = 4


def export_round(workspace: Workspace, number: int, encoder_weights: str | None = None) -> Path:
    """Export a round's actor, unless its bundle is up to date. The bundle is loaded and checked before it is kept."""
    folder = workspace.round(number)
    record = read_actor_record(folder.actor)
    policy_id = record.policy_id
    try:
        manifest = read_manifest(folder.bundle)
        same = (manifest.policy_id, manifest.interface, manifest.lineage) == (
            policy_id,
            record.interface,
            record.lineage,
        )
        if same and read_reference(folder.bundle / REFERENCE, manifest.interface):
            console.print(f"Round {number}: the bundle is up to date")
            return folder.bundle
    except PaveError:
        pass  # There is none yet, or it is damaged. Either way it is made anew.
    console.print(f"Round {number}: exporting {policy_id}")
    checkpoint = load_actor(folder.actor)
    trained_on = set(checkpoint.record.log.episodes)
    episodes = [e for e in open_dataset(workspace.dataset) if e.facts.id in trained_on and e.valid.any()]
    if not episodes:
        raise PaveError(f"{workspace.dataset}: holds none of the actor's episodes, to check a bundle with")
    source = Source(checkpoint.deployed(encoder_weights), record.preset, record.interface, checkpoint.tokenizer)
    with atomic(folder.bundle) as partial:
        write_bundle(
            partial, source, _frames(episodes[:_REFERENCE_FRAMES], record.interface), policy_id, record.lineage
        )
        del source, checkpoint  # The runtime needs their memory.
        Policy(partial, runtime="onnx").close()
    return folder.bundle


def _frames(episodes: Sequence[Episode], interface: Interface) -> list[Frame]:
    """Return the frames that a bundle is checked on.

    Each episode gives one, and their committed actions range from none to `max_delay`. An all-black and an all-white
    frame follow, since half precision can fail on those.
    """
    frames = []
    for i, episode in enumerate(episodes):
        valid = np.flatnonzero(episode.valid)
        ahead = valid[len(valid) * i // len(episodes) :]
        images = {camera: episode.image_bytes(camera, int(ahead[0])) for camera in interface.cameras}
        committed = episode.action[ahead[: interface.max_delay * i // max(1, len(episodes) - 1)]]
        frames.append(Frame(images, episode.state[ahead[0]], episode.facts.instruction, committed))
    for level in (0, 255):
        blank = encode_jpeg(np.full((16, 16, 3), level, np.uint8))
        frames.append(frames[0]._replace(images=dict.fromkeys(interface.cameras, blank)))
    return frames

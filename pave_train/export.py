"""From a trained actor to a bundle."""

from __future__ import annotations

import logging
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from pave_core import bundle
from pave_core.episode import Condition
from pave_core.errors import PaveError
from pave_core.files import atomic, file_digest, write_json
from pave_core.images import encode_jpeg
from pave_core.policy import Policy, graph_inputs
from pave_core.progress import console
from pave_core.runtimes import GraphInputs
from pave_train.data.dataset import Episode, open_dataset
from pave_train.models.actor import Deployed
from pave_train.results import read_actor_record
from pave_train.training.checkpoint import Checkpoint, load_actor
from pave_train.workspace import Workspace

OPSET = 18
"""TensorRT 10.0 reads up to 20, and later opsets bring fused operators that its older versions lack."""
_REFERENCE_FRAMES = 4
_INLINE_BYTES = 1 << 30
"""An ONNX file holds at most 2 GB, so larger weights go in `actor.onnx.data`."""


def export_round(workspace: Workspace, number: int, encoder_weights: str | None = None) -> Path:
    """Export a round's actor, unless its bundle is up to date. The bundle is loaded and checked before it is kept."""
    folder = workspace.round(number)
    policy_id = read_actor_record(folder.actor).policy_id
    try:
        if bundle.read_manifest(folder.bundle).policy_id == policy_id:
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
    model, record = checkpoint.deployed(encoder_weights), checkpoint.record
    with atomic(folder.bundle) as partial:
        partial.mkdir()
        example = _write_reference(model, checkpoint, episodes[:_REFERENCE_FRAMES], partial / bundle.REFERENCE)
        _write_graph(model, example, partial / bundle.GRAPH)
        checkpoint.tokenizer.save(str(partial / bundle.TOKENIZER))
        del model, checkpoint  # The runtime needs their memory.
        manifest = bundle.Manifest(
            policy_id=policy_id,
            interface=record.interface,
            lineage=record.lineage,
            sha256={path.name: file_digest(path) for path in sorted(partial.iterdir())},
        )
        write_json(partial / bundle.MANIFEST, manifest)
        Policy(partial)
    return folder.bundle


def _write_reference(model: Deployed, checkpoint: Checkpoint, episodes: Sequence[Episode], path: Path) -> GraphInputs:
    """Store PyTorch's actions for recorded frames, and for black and white images, on which half precision fails."""
    interface = checkpoint.record.interface
    cases = []
    for i, episode in enumerate(episodes):
        valid = np.flatnonzero(episode.valid)
        t = int(valid[len(valid) * i // len(episodes)])
        images = {camera: episode.image_bytes(camera, t) for camera in interface.cameras}
        cases.append((images, episode.state[t], episode.facts.instruction))
    for level in (0, 255):
        blank = encode_jpeg(np.full((16, 16, 3), level, np.uint8))
        cases.append((dict.fromkeys(interface.cameras, blank), *cases[0][1:]))
    noise = np.random.default_rng(0).standard_normal((len(cases), interface.horizon, len(interface.action_names)))
    arrays: dict[str, np.ndarray] = {}
    actions = []
    for i, (images, state, instruction) in enumerate(cases):
        prompt = interface.prompt.encode(checkpoint.tokenizer, instruction, Condition.POSITIVE)
        inputs = graph_inputs(interface, images, state, prompt, noise[i])
        with torch.no_grad():
            actions.append(model(*map(torch.from_numpy, inputs))[0].numpy())
        arrays |= {f"image/{i}/{camera}": np.frombuffer(data, np.uint8) for camera, data in images.items()}
    arrays |= {
        "states": np.array([case[1] for case in cases]),
        "instructions": np.array([case[2] for case in cases]),
        "noise": noise,
        "actions": interface.action_normaliser.restore(np.array(actions)),
    }
    np.savez(path, allow_pickle=False, **arrays)
    return inputs


def _write_graph(model: Deployed, example: GraphInputs, path: Path) -> None:
    model.actor.backbone.prepare_for_export()
    # The exporter reports on libraries and operators that this graph does not use.
    for name in ("torch.onnx", "onnxscript"):
        logging.getLogger(name).setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        program = torch.onnx.export(
            model,
            tuple(map(torch.from_numpy, example)),
            input_names=GraphInputs._fields,
            output_names=["actions"],
            opset_version=OPSET,
            verbose=False,
        )
    assert program is not None
    for node in program.model.graph:  # It holds stack traces, with the paths of the computer that exported it.
        node.metadata_props.clear()
    program.save(path, external_data=sum(weight.nbytes for weight in model.parameters()) > _INLINE_BYTES)

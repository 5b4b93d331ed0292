"""Writing a bundle's folder from a model in memory."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from tokenizers import Tokenizer

from pave_core.arrays import Floats
from pave_core.bundle.manifest import (
    GRAPH_PRECISIONS,
    MANIFEST,
    REFERENCE,
    STAGES,
    TOKENIZER,
    WHOLE,
    Interface,
    Lineage,
    Manifest,
    Precision,
    graph_file,
    weights_file,
)
from pave_core.bundle.reference import Case, write_reference
from pave_core.episode import Condition
from pave_core.io.files import file_digest, write_json, write_text
from pave_core.runtimes.inputs import GraphInputs, graph_inputs
from pave_train.export.stages.decoders import write_decoder
from pave_train.export.stages.encoders import VisionWriter
from pave_train.export.stages.graph import Graph, Weights, save
from pave_train.export.stages.language import write_language
from pave_train.models.actor import Deployed
from pave_train.models.encoders import token_shape
from pave_train.presets import Preset


class Source(NamedTuple):
    """What a bundle is made of."""

    model: Deployed
    preset: Preset
    interface: Interface
    tokenizer: Tokenizer


class Frame(NamedTuple):
    """An observation on which a bundle is checked."""

    images: Mapping[str, bytes]
    state: Floats
    instruction: str
    committed: Floats
    """[actions, action size]: the committed actions, in the robot's units. It may have no rows."""


def write_bundle(folder: Path, source: Source, frames: Sequence[Frame], policy_id: str, lineage: Lineage) -> None:
    """Write a bundle into a new folder, with the PyTorch model's outputs for `frames` as its reference."""
    folder.mkdir()
    write_reference(folder / REFERENCE, [_case(source, frame, i) for i, frame in enumerate(frames)], source.interface)
    write_graphs(folder, source)
    write_text(folder / TOKENIZER, source.tokenizer.to_str(pretty=True))
    digests = {path.name: file_digest(path) for path in sorted(folder.iterdir())}
    manifest = Manifest(policy_id=policy_id, interface=source.interface, lineage=lineage, sha256=digests)
    write_json(folder / MANIFEST, manifest)


@torch.no_grad()
def write_graphs(folder: Path, source: Source) -> None:
    """Write each stage's weights, and at each precision each stage's graph and the whole graph."""
    (model, preset, interface, _) = source
    views = len(source.interface.cameras)
    features = token_shape(preset.encoder, views)
    writers: tuple[Callable[[Graph], None], ...] = (
        VisionWriter(model.encoder, preset.encoder, views),
        partial(
            write_language, actor=model.actor, settings=preset.language, prompt=interface.prompt, features=features
        ),
        partial(write_decoder, decoder=model.actor.decoder, interface=interface),
    )
    graphs: dict[Precision, list[Graph]] = {precision: [] for precision in GRAPH_PRECISIONS}
    for stage, write in zip(STAGES, writers, strict=True):
        with (folder / weights_file(stage)).open("wb") as file:
            weights = Weights(file)
            for precision, stages in graphs.items():
                stages.append(Graph(stage, weights, precision))
                write(stages[-1])
                save(stages[-1:], folder / graph_file(stage, precision))
    for precision, stages in graphs.items():
        save(stages, folder / graph_file(WHOLE, precision))


@torch.no_grad()
def run_eager(model: Deployed, inputs: GraphInputs) -> Floats:
    """Run the trained PyTorch modules, and return the normalised chunk [1, horizon, action size]."""
    device = model.actor.decoder.carry.device
    tensors = {name: torch.from_numpy(array).to(device) for name, array in inputs.typed().items()}
    return np.asarray(model(**tensors).float().cpu().numpy())


def _case(source: Source, frame: Frame, seed: int) -> Case:
    interface = source.interface
    noise = np.random.default_rng(seed).standard_normal((interface.horizon, len(interface.action_names)))
    prompt = interface.prompt.encode(source.tokenizer, frame.instruction, Condition.POSITIVE)
    normalised = run_eager(
        source.model, graph_inputs(interface, frame.images, frame.state, prompt, noise, frame.committed)
    )
    return Case(*frame, noise, interface.action_normaliser.restore(normalised[0]))

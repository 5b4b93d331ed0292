"""Models with random weights, for measuring and checking what does not depend on training. Nothing is downloaded."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import torch

from pave_core.bundle.manifest import Interface, Lineage
from pave_core.bundle.normalisation import Normaliser
from pave_core.profile import Profile
from pave_train.export.bundling import Frame, Source, write_bundle
from pave_train.models.actor import Deployed
from pave_train.models.encoders import load_encoder
from pave_train.models.vocabulary import make_tokenizer
from pave_train.perf.s1_bags import S1_IMAGES, jpegs
from pave_train.presets import Preset, load_preset
from pave_train.training.checkpoint import new_actor
from pave_train.training.interface import interface_of

INSTRUCTION = "sway"
_PROMPT_TOKENS = 64
"""The tokens in a prompt. The paper's template has 40 and the condition 5, which leaves 19 for an instruction."""


def random_paper(depth: float = 1) -> Preset:
    """Return the `paper` preset with random weights, its full widths, and the share `depth` of its layers."""
    paper = load_preset("paper")
    layers = {part: getattr(paper, part).layers for part in ("encoder", "language", "decoder")}
    cut = [f"{part}.layers={max(round(depth * count), 1 + (part == 'decoder'))}" for part, count in layers.items()]
    # Words that are all different stand in for Qwen's tokenizer.
    template = " ".join(f"w{i}" for i in range(_PROMPT_TOKENS - 2)) + " {instruction}"
    own = ["encoder.weights=random", "language.weights=random", "language.tokenizer=null"]
    return paper.changed([*cut, *own, f'language.template="{template}"'])


def random_compact() -> Preset:
    """Return the `compact` preset at its full size, with random weights.

    Its prompt takes the same time whatever the words, so any tokenizer will do.
    """
    random = [
        "encoder.weights=random",
        "language={weights: random, tokenizer: null, template: '<start> {instruction}'}",
    ]
    return load_preset("compact").changed(random)


def random_source(preset: Preset, profile: Profile) -> Source:
    """Return an untrained model for a robot, ready to export, whose actions range from -1 to 1."""
    tokenizer, prompt = make_tokenizer(preset.language, [INSTRUCTION])
    state, action = (
        Normaliser(centre=(0,) * n, half_range=(1,) * n) for n in (profile.state_size, profile.action_size)
    )
    interface = interface_of(profile, preset, prompt, state, action)
    torch.manual_seed(preset.seed)
    model = Deployed(load_encoder(preset.encoder), new_actor(preset, interface, tokenizer))
    return Source(model.requires_grad_(False).eval(), preset, interface, tokenizer)


def random_frame(interface: Interface, committed: int = 0) -> Frame:
    """Return a random frame with images of the S1's sizes, and `committed` committed actions."""
    rng = np.random.default_rng(committed)
    images = {camera: jpegs(*S1_IMAGES[min(i, 1)])[i % 5] for i, camera in enumerate(interface.cameras)}
    actions = rng.uniform(-1, 1, (committed, len(interface.action_names)))
    return Frame(images, rng.uniform(-1, 1, len(interface.state_names)), INSTRUCTION, actions)


def write_random_bundle(folder: Path, source: Source) -> None:
    """Write the bundle of an untrained model. It names no platform, so hardware refuses it."""
    lineage = Lineage(
        round=0, preset=source.preset.name, platforms=(), instructions=(INSTRUCTION,), parent_actor="", inputs_key=""
    )
    write_bundle(folder, source, [random_frame(source.interface, source.interface.max_delay)], "random", lineage)

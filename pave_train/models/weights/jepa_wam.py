"""Reading JEPA-WAM's released checkpoints under PAVE's parameter names.

Its base checkpoint has a projector and Qwen. Its policy checkpoint also has every other part that trains.
"""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from pave_core.bundle.normalisation import Normaliser
from pave_core.errors import PaveError, choices_hint
from pave_train.models.weights.sources import locate
from pave_train.models.weights.tensors import is_state

_NAMES = {
    "projector": ((r"^projector\.0\.", "projector.widen."), (r"^projector\.2\.", "projector.mix.")),
    "llm_backbone": ((r"^llm\.(base_model\.model\.)?model\.", "backbone.model."),),
    "visual_token_cosine_head": ((r"^fc1\.", "local_head.0."), (r"^fc2\.", "local_head.2.")),
    "action_head": (
        (r"^model\.transformer_blocks\.", "blocks."),
        (r"\.norm1\.linear\.", ".modulation."),
        (r"\.attn1\.to_q\.", ".query."),
        (r"\.attn1\.to_k\.", ".key."),
        (r"\.attn1\.to_v\.", ".value."),
        (r"\.attn1\.to_out\.0\.", ".output."),
        (r"\.ff\.net\.0\.proj\.", ".widen."),
        (r"\.ff\.net\.2\.", ".narrow."),
        (r"^model\.timestep_encoder\.timestep_embedder\.", "time_encoder."),
        (r"^model\.proj_out_1\.", "output_modulation."),
        (r"^model\.proj_out_2\.", "output."),
        (r"^action_encoder\.W1\.", "action_input."),
        (r"\.(layer1|linear_1|W2)\.", ".0."),
        (r"\.(layer2|linear_2|W3)\.", ".2."),
        (r"^future_tokens\.weight$", "queries"),
        (r"^position_embedding\.weight$", "positions"),
        (r"^", "decoder."),
    ),
}
"""The renaming rules for each group of a checkpoint. `vision_backbone` is left out: it is Meta's frozen encoder."""


def our_names(groups: Any, path: Path) -> dict[str, Tensor]:  # noqa: ANN401
    """Return the tensors in a checkpoint's entry `model`, under the names of `Actor`'s parameters."""
    if not isinstance(groups, dict) or not {"projector", "llm_backbone"} <= groups.keys():
        raise PaveError(f"{path}: not a checkpoint of JEPA-WAM, for it lacks a projector or an llm_backbone")
    weights = {}
    for group, state in groups.items():
        if group not in (*_NAMES, "vision_backbone") or not is_state(state):
            raise PaveError(f"{path}: its group {group} is none of JEPA-WAM's")
        if group not in _NAMES:
            continue
        for name, tensor in state.items():
            for pattern, replacement in _NAMES[group]:
                name = re.sub(pattern, replacement, name)
            if not name.endswith("lm_head.weight"):
                weights[name] = tensor
    return weights


def normalisers(source: str, entry: str) -> tuple[Normaliser, Normaliser]:
    """Return a policy's state and action normalisers, from the statistics in the folder above its checkpoints.

    `entry` names one entry of `dataset_statistics.json`, and may be empty if there is only one.
    """
    parts = source.rsplit("/", 2)
    if len(parts) < 3:
        raise PaveError(f"{source}: name a policy as RUN/checkpoints/FILE, where RUN holds dataset_statistics.json")
    path = locate(f"{parts[0]}/dataset_statistics.json")
    try:
        entries = dict(json.loads(path.read_bytes()))
        entry = entry or (next(iter(entries)) if len(entries) == 1 else "")
        if entry not in entries:
            raise PaveError(f"{path}: set language.statistics to one of its entries; {choices_hint(entry, entries)}")
        return _normaliser(entries[entry]["proprio"]), _normaliser(entries[entry]["action"])
    except (OSError, ValueError, KeyError, TypeError, RecursionError) as error:
        raise PaveError(f"{path}: not JEPA-WAM's statistics ({type(error).__name__})") from None


def with_libero_gripper(action: Normaliser) -> Normaliser:
    """Remap a normaliser's gripper: the policy learnt 1 for open and 0 for closed, and LIBERO takes -1 and 1."""
    centre = 1 - 2 * action.centre[-1]
    half_range = -2 * action.half_range[-1]
    last = {"centre": (*action.centre[:-1], centre), "half_range": (*action.half_range[:-1], half_range)}
    return action.model_copy(update=last)


def _normaliser(statistics: dict[str, Any]) -> Normaliser:
    low, high = (np.array(statistics[key], float) for key in ("q01", "q99"))
    scaled = np.array(statistics.get("mask", [True] * len(low)), bool)
    centre = np.where(scaled, (low + high) / 2, 0)
    half_range = np.where(scaled, (high - low + 1e-8) / 2, 1)
    return Normaliser(centre=tuple(centre.tolist()), half_range=tuple(half_range.tolist()), clips=True)

"""Choosing a guidance weight from recorded chunks alone, with no robot and no simulator."""

from __future__ import annotations

from collections.abc import Iterable

import torch

from pave_core.bundle.manifest import CONDITIONS, guidance_weights
from pave_core.episode import Condition
from pave_train.models.actor import Actor, ActorBatch
from pave_train.models.decoders.flow import Context
from pave_train.presets import Preset
from pave_train.workspace.results import ActorRecord

CANDIDATES = (1.0, 1.5, 2.0)
"""The guidance weights to try. The held-out error can stay flat far beyond them, but no larger one is known to help."""
MOST_ERROR_GROWTH = 1.05


@torch.no_grad()
def guidance_errors(actor: Actor, batches: Iterable[ActorBatch]) -> dict[float, float]:
    """Return, for each candidate weight, how far sampled chunks lie from the recorded ones that are not negative.

    The error is the mean absolute one in the flow's space. Every weight gets the same frames and noise.
    """
    sums = dict.fromkeys(CANDIDATES, 0.0)
    count = 0
    decoder = actor.eval().decoder
    for batch in batches:
        good = (batch.action_mask > 0) & (batch.condition != CONDITIONS.index(Condition.NEGATIVE))
        rows = batch.step_mask & good[:, None]
        if batch.committed is not None:
            rows &= ~batch.committed
        memory = actor.represent(batch.features, batch.token_ids, batch.placeholder_index)[1]
        context = Context(memory, batch.state, batch.committed)
        for weight in CANDIDATES:
            guidance = batch.noise.new_tensor(guidance_weights(weight)).expand(len(memory), -1)
            chunk = decoder.sample(batch.noise, context, batch.actions, guidance)
            sums[weight] += float(((chunk - batch.actions) / decoder.spread).abs().mean(2)[rows].sum())
        count += int(rows.sum())
    return {weight: total / count for weight, total in sums.items()} if count else {}


def choose_guidance(errors: dict[float, float]) -> float:
    """Return the largest weight up to which the chunks stay near the good ones that were held out.

    Guidance helps by leaning away from the negative chunks, and harms once it leaves what any good chunk does.
    """
    chosen = 1.0
    for weight in sorted(errors):
        if errors[weight] > MOST_ERROR_GROWTH * errors[1.0]:
            break
        chosen = weight
    return chosen


def with_guidance(record: ActorRecord, preset: Preset) -> ActorRecord:
    """Return the record with the preset's guidance weight. A base actor has learnt no negatives, and is unchanged."""
    if record.interface.guidance is None or not record.lineage.round:
        return record
    weight = choose_guidance(record.log.guidance_errors) if preset.guidance == "auto" else float(preset.guidance)
    return record.model_copy(
        update={
            "interface": record.interface.model_copy(update={"guidance": weight}),
            "preset": record.preset.model_copy(update={"guidance": preset.guidance}),
        }
    )

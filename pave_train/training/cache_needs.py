"""What a round will need of the feature cache, worked out before anything is encoded."""

from __future__ import annotations

from pave_core.errors import PaveError
from pave_core.io.files import Model
from pave_train.compute.processes import on_main
from pave_train.features.cache import ACTOR_SHARE, Estimate, cache_folder, fill, plan, prune
from pave_train.labelling.inputs import CriticInputs
from pave_train.labelling.store import judged_episodes
from pave_train.models.vocabulary import make_tokenizer
from pave_train.presets import Preset
from pave_train.training.interface import fit_interface
from pave_train.training.samples.batches import Batches
from pave_train.training.samples.sampler import hold_out, in_round, make_sampler
from pave_train.workspace.folders import Workspace


class Needs(Model):
    """What a round's actor and critics need of the feature cache, and how much pruning freed."""

    folder: str
    actor: Estimate
    critics: Estimate | None
    freed_gb: float


def cache_needs(workspace: Workspace, number: int, preset: Preset, encode: bool, tidy: bool) -> Needs:
    """Estimate what round `number` needs of the cache.

    With `tidy`, first delete what the round does not use. With `encode`, fill the cache before estimating.
    """
    folder = cache_folder(preset.cache, workspace.features)
    if folder is None:
        raise PaveError(f"preset {preset.name}: cache.budget_gb is 0, so there is no cache")
    dataset, episodes = workspace.training_episodes(number, preset.tasks)
    held_out = hold_out(episodes, preset, workspace)
    budget_gb = preset.cache.budget_gb
    # No token or label changes which frames are cached, so neither the real tokenizer nor the critics are waited for.
    language = preset.language.model_copy(
        update={"tokenizer": None, "template": "{instruction}", "prompt_length": 1000}
    )
    tokenizer, prompt = make_tokenizer(language, {episode.facts.instruction for episode in episodes})
    interface = fit_interface(dataset.profile, episodes, preset, prompt)
    sampler = make_sampler(episodes, held_out, {}, preset, number, interface, tokenizer)
    actor = sampler.wants(Batches(in_round(preset, number), interface.cameras, episodes, folder))
    judged = judged_episodes(episodes, preset) if preset.needs_labels and number else []
    critics = CriticInputs(dataset.profile, judged, preset, folder).wants() if judged else []
    freed = 0
    if tidy:
        freed = on_main(lambda: prune(folder, {path for want in actor + critics for path in want.features.folders}))
    if encode:
        if critics:
            fill(critics, folder, budget_gb)
        fill(actor, folder, budget_gb, ACTOR_SHARE)
    return Needs(
        folder=str(folder),
        actor=plan(actor, folder, budget_gb, ACTOR_SHARE)[0],
        critics=plan(critics, folder, budget_gb)[0] if critics else None,
        freed_gb=freed / 1e9,
    )

"""An actor's interface: its inputs and outputs. It is fitted for the base, and kept through the rounds."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from pave_core.bundle.manifest import Interface
from pave_core.bundle.normalisation import Normaliser
from pave_core.bundle.prompt import PromptFormat
from pave_core.profile import Profile
from pave_train.data.dataset import Episode
from pave_train.presets import Preset


def fit_interface(
    profile: Profile, demonstrations: Sequence[Episode], preset: Preset, prompt: PromptFormat
) -> Interface:
    """Return a base actor's interface, with normalisers fitted to the demonstrations. `for_round` completes it."""
    state = Normaliser.fit(np.concatenate([e.state[e.valid] for e in demonstrations]))
    action = Normaliser.fit(np.concatenate([e.action[e.valid] for e in demonstrations]))
    return interface_of(profile, preset, prompt, state, action)


def interface_of(
    profile: Profile, preset: Preset, prompt: PromptFormat, state: Normaliser, action: Normaliser
) -> Interface:
    """Build an interface with the given normalisers, and no tasks yet."""
    interface = Interface(
        robot=profile.name,
        rate_hz=profile.rate_hz,
        cameras=tuple(profile.cameras),
        state_names=profile.state_names,
        action_names=profile.action_names,
        tasks={},
        horizon=preset.masks.horizon,
        # A chunk that is later than its own length is dropped, and a longer hold is a gap in the data.
        max_latency_ms=min(preset.masks.horizon * 1e3 / profile.rate_hz, profile.max_hold_ms),
        **_chunking(preset, profile.rate_hz),
        image_size_px=preset.encoder.image_size_px,
        prompt=prompt,
        state_normaliser=state,
        action_normaliser=action,
    )
    return _with_conditions(interface, preset)


def for_round(interface: Interface, profile: Profile, episodes: Sequence[Episode], preset: Preset) -> Interface:
    """Return the interface updated with a round's new tasks, prompt length, use of conditions and delays."""
    trained = {episode.facts.task for episode in episodes}
    tasks = {name: task for name, task in profile.tasks.items() if name in trained} | interface.tasks
    prompt = interface.prompt.model_copy(update={"length": preset.language.prompt_length})
    changes = {"tasks": tasks, "prompt": prompt, **_chunking(preset, profile.rate_hz)}
    return _with_conditions(interface.model_copy(update=changes), preset)


def _chunking(preset: Preset, rate_hz: float) -> dict[str, int]:
    """Return the interface's counts of actions. A time above 0 is rounded down to whole ticks, but to at least one."""

    def ticks(duration_s: float) -> int:
        return max(1, math.floor(duration_s * rate_hz + 1e-6)) if duration_s else 0

    return {
        "max_delay": preset.max_delay,
        "usual_committed": ticks(preset.committed_s),
        "usual_executed": ticks(preset.executed_s),
    }


def _with_conditions(interface: Interface, preset: Preset) -> Interface:
    """Set whether the condition enters the prompt, the decoder or neither. Guidance starts at the paper's weight, 1."""
    prompt = interface.prompt.model_copy(update={"conditioned": preset.conditioned and not preset.guided})
    return interface.model_copy(update={"prompt": prompt, "guidance": 1.0 if preset.guided else None})

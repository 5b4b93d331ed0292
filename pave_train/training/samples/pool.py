"""Every training frame in one set of arrays, from which the actor's samples are drawn. It holds no images."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields

import numpy as np
from tokenizers import Tokenizer

from pave_core.arrays import Bools, Floats, Ints
from pave_core.bundle.manifest import CONDITIONS, Interface
from pave_core.bundle.normalisation import STATE_BOUND
from pave_core.episode import Condition
from pave_train.data.dataset import Episode
from pave_train.data.layout import Strings
from pave_train.data.masks import relative_pairs
from pave_train.presets import Preset
from pave_train.training.samples.committing import commit, draw_delays
from pave_train.training.samples.frame_table import ANY_DELAY, FrameTable

_POSITIVE, _NEGATIVE, _NULL = map(CONDITIONS.index, (Condition.POSITIVE, Condition.NEGATIVE, Condition.NULL))


@dataclass(frozen=True)
class Places:
    """Where n samples and their predictive pairs are. Column 0 is the local pair, and the rest are the anchors."""

    episode: Ints
    t: Ints
    others: Ints
    """[n, 1 + K]: the second frame of each pair."""
    weights: Floats
    """[n, 1 + K]: each pair's loss weight, which is 0 where it is masked or the loss is off."""


@dataclass(frozen=True)
class Draw(Places):
    """n drawn samples, without their features. `ActorBatch` describes the fields that it shares."""

    state: Floats
    token_ids: Ints
    placeholder_index: Ints
    actions: Floats
    action_mask: Bools
    step_mask: Bools
    condition: Ints
    noise: Floats
    time_draw: Floats
    augmentation_seed: Ints
    committed: Bools

    def __len__(self) -> int:
        return len(self.t)

    def part(self, rows: Ints) -> Draw:
        """Return the samples at these indices."""
        return Draw(*(getattr(self, field.name)[rows] for field in fields(self)))


class _Prompts:
    """Each instruction's prompt under each of `CONDITIONS`."""

    def __init__(self, instructions: Sequence[str], interface: Interface, tokenizer: Tokenizer) -> None:
        shown = CONDITIONS if interface.prompt.conditioned else [Condition.NULL] * len(CONDITIONS)
        prompts = [[interface.prompt.encode(tokenizer, text, each) for each in shown] for text in instructions]
        self.token_ids = np.array([[prompt.token_ids for prompt in row] for row in prompts])
        self.placeholder_index = np.array([[prompt.placeholder_index for prompt in row] for row in prompts])


class Pool:
    """Demonstrations and labelled rollouts, under the preset's rule of data use."""

    def __init__(
        self,
        episodes: Sequence[Episode],
        held_out: Sequence[bool],
        conditions: Mapping[str, Strings],
        preset: Preset,
        interface: Interface,
        tokenizer: Tokenizer,
    ) -> None:
        """Index the episodes' frames. `conditions` holds, by episode id, each frame's label or an empty string."""
        self.episodes = episodes
        self._preset = preset
        self._table = table = FrameTable.of(episodes, conditions, preset)

        state, out_of_range = interface.state_normaliser.bounded(np.concatenate([e.state for e in episodes]))
        action = interface.action_normaliser.normalise(table.actions)
        self._state = state.astype(np.float32)
        self._action = action.astype(np.float32)
        self.states_out_of_range = float(out_of_range.sum() / sum(episode.valid.sum() for episode in episodes))
        beyond = np.asarray((np.abs(action[: len(state)]) > STATE_BOUND).any(0))
        self.actions_out_of_range = [name for name, far in zip(interface.action_names, beyond, strict=True) if far]
        """The actions that somewhere lie far outside what the base's demonstrations did."""

        self.instructions = sorted({episode.facts.instruction for episode in episodes})
        self._instruction_of = np.array([self.instructions.index(e.facts.instruction) for e in episodes])
        self._prompts = _Prompts(self.instructions, interface, tokenizer)

        self._selection = preset.rule.select(table.frames, preset.batch_shares)
        held = np.array(held_out)[table.episode]
        self._frames = {
            validation: [np.flatnonzero(source.frames & (held == validation)) for source in self._selection.sources]
            for validation in (False, True)
        }
        whole = table.steps == preset.masks.horizon
        self._demonstrated_chunks = table.place[whole & table.frames.demonstrated & ~held]
        self._stray = preset.committed_stray * self._typical_step()
        rollouts = np.concatenate([np.empty(0, int), *self._frames[False][1:]])
        self._stand_ins = rollouts[self._selection.predicts[rollouts]]

    def _typical_step(self) -> Floats:
        """Return the root mean square [action size] of the demonstrations' change from one action to the next."""
        starts = self._demonstrated_chunks
        steps = self._action[starts + min(1, self._preset.max_delay)] - self._action[starts]
        return np.asarray(np.sqrt(np.square(steps).sum(0) / max(1, len(steps))))

    @property
    def demonstrated_chunks(self) -> int:
        """The number of whole chunks in the demonstrations that are not held out."""
        return len(self._demonstrated_chunks)

    def size(self, validation: bool = False) -> int:
        """Return the number of frames that may be drawn for training, or for validation."""
        return sum(map(len, self._frames[validation]))

    def states_and_chunks(self) -> tuple[Floats, Floats]:
        """Return the normalised states [n, state size] and chunks [n, horizon, action size] of the demonstrations."""
        starts = self._demonstrated_chunks
        return self._state[starts], self._action[starts[:, None] + np.arange(self._preset.masks.horizon)]

    def prompts(self) -> tuple[Ints, Ints]:
        """Return each instruction's token ids and placeholders' places, without a condition."""
        return self._prompts.token_ids[:, _NULL], self._prompts.placeholder_index[:, _NULL]

    def _counts(self, size: int, validation: bool) -> list[int]:
        """Return how many of a batch's samples each source gives: its share whatever its size, or 0 if it is empty."""
        filled = np.array([len(frames) > 0 for frames in self._frames[validation]])
        shares = np.where(filled, [source.share for source in self._selection.sources], 0)
        shares = shares if shares.any() else filled.astype(float)
        from_each_on = np.rint(size * np.cumsum(shares[::-1]) / shares.sum())[::-1].astype(int)
        return [int(count) for count in -np.diff(from_each_on, append=0)]

    def _expected_uses(self, size: int) -> tuple[Ints, Floats]:
        drawn = [pair for pair in zip(self._frames[False], self._counts(size, False), strict=True) if pair[1]]
        frames = np.concatenate([frames for frames, _ in drawn])
        return frames, np.concatenate([np.full(len(frames), count / len(frames)) for frames, count in drawn])

    def expected(self, size: int) -> tuple[Places, Floats]:
        """Return every frame that training may draw, and how often a batch of `size` draws it on average."""
        frames, uses = self._expected_uses(size)
        return Places(self._table.episode[frames], self._table.t[frames], *self._pairs(frames, None)), uses

    def source_shares(self, size: int) -> dict[str, float]:
        """Return the mean share of a batch of `size` that imitates each kind of chunk."""
        drawn, uses = self._expected_uses(size)
        frames = self._table.frames
        kinds = {
            "demonstrations": frames.demonstrated,
            "corrections": frames.corrected,
            "positive": frames.by_policy & ~frames.negative,
            "negative": frames.by_policy & frames.negative,
        }
        imitated = self._selection.imitated
        return {name: float(uses[(kind & imitated)[drawn]].sum() / size) for name, kind in kinds.items()}

    def _pairs(self, frames: Ints, rng: np.random.Generator | None) -> tuple[Ints, Floats]:
        table = self._table
        others = table.others[frames]
        weights = table.weights[frames]
        if rng is not None and self._preset.masks.anchors == "random":
            ahead = np.sort(rng.random(others[:, 1:].shape)) * table.remaining[frames, None]
            others[:, 1:], weights[:, 1:] = relative_pairs(table.t[frames], ahead, table.reach[frames])
        if not self._preset.prediction.local_weight:
            weights[:, 0] = 0
        if not self._preset.prediction.relative_weight:
            weights[:, 1:] = 0
        weights[~self._selection.predicts[frames]] = 0
        return others, weights

    def draw(self, size: int, rng: np.random.Generator, validation: bool = False) -> Draw:
        """Draw a global batch, and make all of its random choices.

        In training, each sample that may not train prediction adds a second one that trains only prediction, so the
        number of pairs stays the same and the batch can exceed `size`.
        """
        table = self._table
        sources = zip(self._frames[validation], self._counts(size, validation), strict=True)
        frames = np.concatenate([rng.choice(frames, count) for frames, count in sources])
        barred = int((~self._selection.predicts[frames]).sum())
        if barred and not validation:
            stand_ins = self._stand_ins if len(self._stand_ins) else self._frames[False][0]
            frames = np.concatenate([frames, rng.choice(stand_ins, barred)])
        count = len(frames)
        imitated = self._selection.imitated[frames] & (np.arange(count) < size)
        dropped = rng.random(count) < self._preset.condition_dropout
        condition = np.where(dropped, _NULL, np.where(table.frames.negative[frames], _NEGATIVE, _POSITIVE))
        prompt = self._instruction_of[table.episode[frames]], condition
        # A chunk repeats its last known action, so that nothing is read from an invalid frame or the next episode.
        steps = np.where(imitated, table.steps[frames], 1)[:, None]
        row = np.arange(self._preset.masks.horizon)
        actions = self._action[table.chunk_start[frames, None] + np.minimum(row, steps - 1)]
        delay = draw_delays(steps, self._preset.max_delay, rng)
        fixed = np.where(imitated, table.delay[frames], ANY_DELAY)[:, None]
        actions, committed = commit(actions, np.where(fixed == ANY_DELAY, delay, fixed), self._stray, rng)
        return Draw(
            table.episode[frames],
            table.t[frames],
            *self._pairs(frames, rng),
            state=self._state[table.place[frames]],
            token_ids=self._prompts.token_ids[prompt],
            placeholder_index=self._prompts.placeholder_index[prompt],
            actions=actions,
            action_mask=imitated,
            step_mask=row < steps,
            condition=condition,
            noise=rng.standard_normal(actions.shape, np.float32),
            time_draw=rng.random(count, np.float32),
            augmentation_seed=rng.integers(1 << 62, size=count),
            committed=committed,
        )

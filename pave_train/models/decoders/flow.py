"""Flow matching (Equation 2) around any network: the flow's space, the loss, guidance and the Euler steps."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from pave_core.bundle.manifest import CONDITIONS
from pave_train.presets.models import DecoderSettings

MIN_SPREAD = 0.05
"""The least spread, in normalised units. Without it, the noise of a nearly still action would be as large as any."""
_CONDITION_GAIN = 4
"""The conditions' codes are amplified: they start at zero, and must match the flow time's within a short round."""


class Sizes(NamedTuple):
    """The sizes of a decoder's inputs and output."""

    memory_tokens: int
    memory_width: int
    state: int
    action: int
    horizon: int


class Context(NamedTuple):
    """A decoder's inputs other than the noisy chunk and the flow time."""

    memory: Tensor
    """[batch, memory tokens, memory width]: the backbone's states M_t."""
    state: Tensor
    """[batch, state size]: the robot's state, normalised."""
    committed: Tensor | None = None
    """[batch, horizon]: the first rows of a chunk, which real-time chunking has already decided. They enter clean."""
    condition: Tensor | None = None
    """[batch]: an index into `CONDITIONS`. Only a conditioned decoder reads it."""

    def repeated(self, count: int) -> Context:
        """Return `count` copies of the batch, one after another."""
        return Context._make(None if part is None else torch.cat([part] * count) for part in self)


def carry_table(horizon: int) -> Tensor:
    """Return how much of a gap at the last committed row each later row keeps, as a table [delay, row, row].

    It fades within half a chunk, along a cosine, so that the speed does not change abruptly at the join either.
    """
    delay = torch.arange(horizon + 1)[:, None]
    row = torch.arange(horizon)
    faded = ((row + 1 - delay) / max(1, horizon // 2)).clamp(0, 1)
    kept = (1 + torch.cos(torch.pi * faded)) / 2 * (row >= delay)
    return kept[:, :, None] * (row == delay - 1)[:, None]


class FlowDecoder(nn.Module, ABC):
    """The base class of flow decoders. Chunks are [batch, horizon, action size], and enter and leave normalised.

    With relative actions the flow runs on a chunk minus its start, scaled to unit spread. On absolute poses the noise
    is fifty times as large as what is undecided about a chunk, so the best network ignores it and regresses to the
    mean.
    """

    carry: Tensor
    spread: Tensor

    def __init__(self, settings: DecoderSettings, sizes: Sizes) -> None:
        super().__init__()
        self.settings = settings
        self.sizes = sizes
        self.state_to_action = None
        if settings.output == "actions" or settings.relative:
            self.state_to_action = nn.Linear(sizes.state, sizes.action).requires_grad_(False)
        self.register_buffer("carry", carry_table(sizes.horizon), persistent=False)
        self.register_buffer("spread", torch.ones(sizes.horizon, sizes.action), persistent=settings.relative)
        self.conditions = None
        if settings.conditioned:
            # At zero all conditions are one policy, which is what a base actor is.
            self.conditions = nn.Parameter(torch.zeros(len(CONDITIONS), self.code_width))

    @property
    @abstractmethod
    def code_width(self) -> int:
        """The width of the code of the flow time, to which the condition's is added."""

    @abstractmethod
    def predict(self, noisy: Tensor, tau: Tensor, context: Context) -> Tensor:
        """Return the network's output for a chunk in the flow's space, at flow times `tau` [batch]."""

    def learn_conditions(self, learn: bool) -> None:
        """Unfreeze or freeze the conditions' codes. Without negative chunks they have nothing to tell apart."""
        if self.conditions is not None:
            self.conditions.requires_grad_(learn)

    def condition_code(self, condition: Tensor | None) -> Tensor | float:
        """Return the conditions' codes [batch, code width], or zero if there are none."""
        if self.conditions is None or condition is None:
            return 0.0
        return _CONDITION_GAIN * self.conditions[condition]

    def fit_start(self, states: Tensor, chunks: Tensor) -> None:
        """Fit the affine map from states [n, state size] to their chunks' starts, and the chunks' spread around it."""
        if self.state_to_action is None:
            return
        inputs = functional.pad(states, (0, 1), value=1).double()
        ridge = 1e-4 * len(inputs) * torch.eye(inputs.shape[1])
        solution = torch.linalg.solve(inputs.T @ inputs + ridge, inputs.T @ chunks[:, 0].double())
        self.state_to_action.weight.copy_(solution[:-1].T)
        self.state_to_action.bias.copy_(solution[-1])
        if self.settings.relative:
            self.spread.copy_((chunks - self._start(states)).square().mean(0).sqrt().clamp(min=MIN_SPREAD))

    def to_flow(self, actions: Tensor, state: Tensor) -> Tensor:
        """Map a normalised chunk into the flow's space."""
        return (actions - self._start(state)) / self.spread if self.settings.relative else actions

    def from_flow(self, chunk: Tensor, state: Tensor) -> Tensor:
        """Invert `to_flow`."""
        return chunk * self.spread + self._start(state) if self.settings.relative else chunk

    def _start(self, state: Tensor) -> Tensor:
        assert self.state_to_action is not None
        with torch.autocast(state.device.type, enabled=False):  # bf16 would be off by a millimetre.
            start: Tensor = self.state_to_action(state)
        return start[:, None]

    def forward(self, noisy: Tensor, tau: Tensor, context: Context) -> Tensor:
        """Return the velocity in the flow's space at flow times `tau` [batch], where 0 is pure noise."""
        output = self.predict(noisy, tau, context)
        if self.settings.output == "velocity":
            return output
        clean = output if self.settings.relative else output + self._start(context.state)
        if context.committed is not None:
            # A small network does not learn to go on from the committed actions, so that is built in.
            gap = (noisy - clean) * self.spread
            clean = clean + self.carry[context.committed.sum(1)] @ gap / self.spread
        return (clean - noisy) / (1 - tau[:, None, None])

    def error(self, actions: Tensor, known: Tensor, noise: Tensor, draw: Tensor, context: Context) -> Tensor:
        """Return each sample's loss [batch], over the rows that are `known` [batch, horizon] and not committed.

        `draw` [batch] is uniform on [0, 1], and sets the flow time.
        """
        tau = self._flow_time(draw)
        clean = self.to_flow(actions, context.state)
        noisy = _keep_committed(torch.lerp(noise, clean, tau[:, None, None]), clean, context.committed)
        miss = self(noisy, tau, context) - (clean - noise)
        threshold = self.settings.huber
        if threshold:
            clean_miss = miss * (1 - tau[:, None, None])
            errors = functional.smooth_l1_loss(clean_miss, torch.zeros_like(miss), reduction="none", beta=threshold)
        else:
            errors = miss.square()
        learnt = known if context.committed is None else known & ~context.committed
        return errors.mean(2).masked_fill(~learnt, 0).sum(1) / learnt.sum(1).clamp(min=1)

    def _flow_time(self, draw: Tensor) -> Tensor:
        steps = self.settings.euler_steps
        tau: Tensor = (0.999 - draw ** (1 / self.settings.noise_skew)) / 0.999
        if self.settings.flow_times == "sampled":
            return (tau * steps).floor().clamp(0, steps - 1) / steps
        if self.settings.output == "actions":  # Sampling never passes this time, and beyond it the division blows up.
            return tau * (1 - 1 / steps)
        return tau

    def sample(
        self, noise: Tensor, context: Context, prefix: Tensor | None = None, guidance: Tensor | None = None
    ) -> Tensor:
        """Carry noise to a normalised chunk, whose committed rows are those of `prefix`.

        With `guidance` [batch, conditions], each step follows the sum of the conditions' velocities by those weights.
        """
        steps = self.settings.euler_steps
        given = None if prefix is None else self.to_flow(prefix, context.state)
        chunk = _keep_committed(noise, given, context.committed)
        for step in range(steps):
            tau = noise.new_full(noise.shape[:1], step / steps)
            velocity = self(chunk, tau, context) if guidance is None else self._guided(chunk, tau, context, guidance)
            chunk = _keep_committed(chunk + velocity / steps, given, context.committed)
        return _keep_committed(self.from_flow(chunk, context.state), prefix, context.committed)

    def _guided(self, noisy: Tensor, tau: Tensor, context: Context, guidance: Tensor) -> Tensor:
        count = len(CONDITIONS)
        condition = torch.arange(count, device=noisy.device).repeat_interleave(len(noisy))
        under_each = context.repeated(count)._replace(condition=condition)
        velocities: Tensor = self(noisy.repeat(count, 1, 1), tau.repeat(count), under_each)
        return (velocities.view(count, *noisy.shape) * guidance.T[..., None, None]).sum(0)


def _keep_committed(chunk: Tensor, prefix: Tensor | None, committed: Tensor | None) -> Tensor:
    if prefix is None or committed is None:
        return chunk
    return torch.where(committed[..., None], prefix, chunk)

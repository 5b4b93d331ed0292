"""Quantising tokens into compact rows of bytes.

The mean token is stored separately, and each token's remainder is rotated, so that no channel stands out and one scale
suits them all. Each number is then close to Gaussian, and is quantised to evenly spaced levels.
"""

from __future__ import annotations

import hashlib
import math
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from torch import Tensor

_STEPS = {2: 0.9957, 4: 0.3352, 8: 0.0308}
"""For each number of bits, the spacing of levels with the least error on a standard Gaussian (Max, 1960)."""


@cache
def _rotation(width: int, device: torch.device) -> Tensor:
    """Return an orthogonal matrix [width, width]: fixed signs, then a cosine transform.

    It depends on no random generator, so it is the same in every release.
    """
    signs = np.frombuffer(hashlib.shake_128(b"pave").digest(width), np.uint8) % 2 * 2.0 - 1
    index = np.arange(width) + 0.5
    waves = np.cos(np.pi / width * np.outer(index, index)) * math.sqrt(2 / width)
    return torch.tensor(signs[:, None] * waves, dtype=torch.float32, device=device)


@dataclass(frozen=True)
class Codec:
    """Quantises tokens [n, tokens, width] to `bits` bits a number. With 32 bits, nothing is lost."""

    tokens: int
    width: int
    bits: int

    @property
    def row_bytes(self) -> int:
        """The size of one encoded item."""
        if self.bits == 32:
            return 4 * self.tokens * self.width
        return 4 * (self.width + self.tokens) + self._level_bytes

    @property
    def _level_bytes(self) -> int:
        return math.ceil(self.tokens * self.width * self.bits / 8)

    def encode(self, tokens: Tensor) -> Tensor:
        """Quantise tokens [n, tokens, width] to rows of uint8 [n, row_bytes]."""
        tokens = tokens.float()
        if self.bits == 32:
            return tokens.flatten(1).contiguous().view(torch.uint8)
        mean = tokens.mean(1, keepdim=True)
        turned = (tokens - mean) @ _rotation(self.width, tokens.device)
        step = (turned.square().mean(-1, keepdim=True).sqrt() * _STEPS[self.bits]).clamp(min=1e-20)
        levels = ((turned / step).floor() + 2 ** (self.bits - 1)).nan_to_num().clamp(0, 2**self.bits - 1)
        levels = levels.to(torch.uint8).flatten(1)
        levels = torch.nn.functional.pad(levels, (0, self._level_bytes * 8 // self.bits - levels.shape[1]))
        planes = levels.view(len(tokens), -1, self._level_bytes) << self._shifts(tokens.device)
        floats = torch.cat([mean.flatten(1), step.flatten(1)], 1)
        return torch.cat([floats.view(torch.uint8), planes.sum(1, dtype=torch.uint8)], 1)

    def decode(self, rows: Tensor) -> Tensor:
        """Restore float32 tokens [n, tokens, width] from the rows that `encode` made."""
        if self.bits == 32:
            return rows.view(torch.float32).view(-1, self.tokens, self.width)
        floats = rows[:, : -self._level_bytes].flatten().clone().view(torch.float32).view(len(rows), -1)
        mean = floats[:, None, : self.width]
        step = floats[:, self.width :, None]
        planes = (rows[:, None, -self._level_bytes :] >> self._shifts(rows.device)) & (2**self.bits - 1)
        levels = planes.flatten(1)[:, : self.tokens * self.width].reshape(-1, self.tokens, self.width)
        turned: Tensor = levels.float().sub_(2 ** (self.bits - 1) - 0.5).mul_(step)
        return (turned @ _rotation(self.width, rows.device).T).add_(mean)

    def _shifts(self, device: torch.device) -> Tensor:
        return torch.arange(0, 8, self.bits, dtype=torch.uint8, device=device)[:, None]

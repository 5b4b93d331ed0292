"""The V-JEPA video encoder, versions 2 and 2.1. Its parameters have the names of Meta's checkpoints."""

from __future__ import annotations

from typing import Literal

import torch
from pydantic import PositiveInt, model_validator
from torch import Tensor, nn

from pave_core.io.files import Model

PATCH_PX = 16
TUBELET_FRAMES = 2
_ROPE_BASE = 10_000
_TRAINED_GRID = 16
"""Version 2.1 stretches any grid of patches over the positions of this one."""
_OUTPUT_NORMS = 4


class VJepaShape(Model):
    """The version and sizes of a V-JEPA encoder. The defaults are ViT-L's."""

    version: Literal["2", "2.1"] = "2.1"
    width: PositiveInt = 1024
    layers: PositiveInt = 24
    heads: PositiveInt = 16
    mlp_width: PositiveInt = 4096

    @model_validator(mode="after")
    def _heads_fit(self) -> VJepaShape:
        if self.width % self.heads or self.width // self.heads < 6:
            raise ValueError("width must be a multiple of heads, with at least 6 for each")
        return self


class _Patches(nn.Module):
    def __init__(self, frames: int, width: int) -> None:
        super().__init__()
        self.proj = nn.Conv3d(3, width, (frames, PATCH_PX, PATCH_PX), (frames, PATCH_PX, PATCH_PX))

    def forward(self, clip: Tensor) -> Tensor:
        """Embed a clip [B, 3, T, H, W] as [B, tokens, width], by a matmul, which every inference engine runs well."""
        frames = self.proj.kernel_size[0]
        batch, _, length, height, width = clip.shape
        cut = clip.reshape(
            batch, 3, length // frames, frames, height // PATCH_PX, PATCH_PX, width // PATCH_PX, PATCH_PX
        )
        patches = cut.permute(0, 2, 4, 6, 1, 3, 5, 7).flatten(4).flatten(1, 3)
        return nn.functional.linear(patches, self.proj.weight.flatten(1), self.proj.bias)


class _Attention(nn.Module):
    def __init__(self, shape: VJepaShape) -> None:
        super().__init__()
        self._heads = shape.heads
        self.qkv = nn.Linear(shape.width, 3 * shape.width)
        self.proj = nn.Linear(shape.width, shape.width)

    def forward(self, tokens: Tensor, angles: Tensor) -> Tensor:
        query, key, value = torch.unflatten(self.qkv(tokens), -1, (3, self._heads, -1)).permute(2, 0, 3, 1, 4)
        mixed = nn.functional.scaled_dot_product_attention(_rotate(query, angles), _rotate(key, angles), value)
        return self.proj(mixed.transpose(1, 2).flatten(2))  # type: ignore[no-any-return]


def _rotate(heads: Tensor, angles: Tensor) -> Tensor:
    """Rotate `heads` [B, heads, tokens, head width] by `angles` [tokens, head width], always in float32."""
    turned = torch.stack([-heads[..., 1::2], heads[..., 0::2]], -1).flatten(-2)
    return (heads * angles.cos() + turned * angles.sin()).to(heads.dtype)


class _Mlp(nn.Module):
    def __init__(self, shape: VJepaShape) -> None:
        super().__init__()
        self.fc1 = nn.Linear(shape.width, shape.mlp_width)
        self.fc2 = nn.Linear(shape.mlp_width, shape.width)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.fc2(nn.functional.gelu(self.fc1(tokens)))  # type: ignore[no-any-return]


class _Block(nn.Module):
    def __init__(self, shape: VJepaShape) -> None:
        super().__init__()
        self.norm1 = _norm(shape)
        self.attn = _Attention(shape)
        self.norm2 = _norm(shape)
        self.mlp = _Mlp(shape)

    def forward(self, tokens: Tensor, angles: Tensor) -> Tensor:
        tokens = tokens + self.attn(self.norm1(tokens), angles)
        return tokens + self.mlp(self.norm2(tokens))  # type: ignore[no-any-return]


def _norm(shape: VJepaShape) -> nn.LayerNorm:
    return nn.LayerNorm(shape.width, eps=1e-6)


class VJepa(nn.Module):
    """A ViT without class token or position table. Positions enter as rotations of its queries and keys."""

    def __init__(self, shape: VJepaShape) -> None:
        super().__init__()
        self.shape = shape
        self.patch_embed = _Patches(TUBELET_FRAMES, shape.width)
        self.blocks = nn.ModuleList(_Block(shape) for _ in range(shape.layers))
        if shape.version == "2":
            self.norm = _norm(shape)
            return
        self.patch_embed_img = _Patches(1, shape.width)
        self.img_mod_embed = nn.Parameter(torch.zeros(1, 1, shape.width))
        self.video_mod_embed = nn.Parameter(torch.zeros(1, 1, shape.width))
        # Only the last is used. The others read earlier blocks in pretraining, and are here so that loading is strict.
        self.norms_block = nn.ModuleList(_norm(shape) for _ in range(_OUTPUT_NORMS))

    def forward(self, clip: Tensor) -> Tensor:
        """Encode standardised RGB [B, 3, T, H, W] as tokens [B, tokens, width], ordered by time, row and column.

        T must be 1 or even.
        """
        frames, height, width = clip.shape[2:]
        if height % PATCH_PX or width % PATCH_PX or (frames > 1 and frames % TUBELET_FRAMES):
            raise ValueError(f"a clip of {frames} frames of {width} x {height} is no whole number of patches")
        norm: nn.Module
        if self.shape.version == "2":
            tokens = self.patch_embed(clip.expand(-1, -1, max(frames, TUBELET_FRAMES), -1, -1))
            norm = self.norm
        elif frames == 1:
            tokens = self.patch_embed_img(clip) + self.img_mod_embed
            norm = self.norms_block[-1]
        else:
            tokens = self.patch_embed(clip) + self.video_mod_embed
            norm = self.norms_block[-1]
        angles = self.angles(max(1, frames // TUBELET_FRAMES), height // PATCH_PX, width // PATCH_PX, clip.device)
        for block in self.blocks:
            tokens = block(tokens, angles)
        return norm(tokens)  # type: ignore[no-any-return]

    def angles(self, times: int, rows: int, columns: int, device: torch.device) -> Tensor:
        """Return the rotary angles [tokens, head width]: a third each for time, row and column, and 0 for any rest."""
        head_width = self.shape.width // self.shape.heads
        pairs = head_width // 6
        rates = _ROPE_BASE ** -(torch.arange(pairs, device=device) / pairs)
        axes = [torch.arange(count, device=device).float() for count in (times, rows, columns)]
        if self.shape.version == "2":
            # The two halves of a pair get different angles. That is not a true rotation, but the weights expect it.
            rates = rates.repeat(2)
        else:
            rates = rates.repeat_interleave(2)
            axes[1:] = [axis * (_TRAINED_GRID - 1) / max(1, len(axis) - 1) for axis in axes[1:]]
        angles = (torch.cartesian_prod(*axes)[:, :, None] * rates).flatten(1)
        return nn.functional.pad(angles, (0, head_width - 6 * pairs))

"""Vision transformers. Each sees a view alone, and the views' tokens are joined in order."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn

from pave_train.models.encoders.base import IMAGENET, Encoder
from pave_train.models.vjepa import VJepa, VJepaShape
from pave_train.models.weights.pretrained import load_pretrained
from pave_train.models.weights.sources import locate
from pave_train.models.weights.vjepa import load_vjepa
from pave_train.presets.models import RANDOM, EncoderSettings

_SIGLIP = (0.5, 0.5, 0.5), (0.5, 0.5, 0.5)


class Vit(Encoder):
    """The base class of ViT encoders. As in the paper, the critic sees the mean over patches and cameras."""

    normalised = True
    vit: nn.Module

    @staticmethod
    def pixel_statistics(settings: EncoderSettings) -> tuple[tuple[float, ...], tuple[float, ...]]:
        return _SIGLIP if settings.kind == "siglip" else IMAGENET

    @staticmethod
    def pool(tokens: Tensor, views: int) -> Tensor:
        return tokens.mean(1)


class VideoEncoder(Vit):
    """The V-JEPA encoder. Given `later` images too, it returns the pair's joint embedding E_pair."""

    def __init__(self, settings: EncoderSettings) -> None:
        super().__init__(settings)
        self.vit = _vjepa(settings)

    def forward(self, images: Tensor, later: Tensor | None = None) -> Tensor:
        tokens: Tensor = self.vit(torch.stack([self.planes(each) for each in (images, later) if each is not None], 2))
        return tokens.reshape(len(images), -1, tokens.shape[-1])


class ImageEncoder(Vit):
    """DINOv2 without its class token, or SigLIP."""

    def __init__(self, settings: EncoderSettings) -> None:
        super().__init__(settings)
        self.vit = _image_vit(settings)
        self._kind = settings.kind

    def forward(self, images: Tensor) -> Tensor:
        options = {"interpolate_pos_encoding": True} if self._kind == "siglip" else {}
        class_tokens = 1 if self._kind == "dinov2" else 0
        tokens: Tensor = self.vit(self.planes(images), **options).last_hidden_state[:, class_tokens:]
        return tokens.reshape(len(images), -1, tokens.shape[-1])


def _vjepa(settings: EncoderSettings) -> VJepa:
    sizes = settings.model_dump(include={"width", "layers", "heads", "mlp_width"})
    shape = VJepaShape(version="2" if settings.kind == "vjepa2" else "2.1", **sizes)
    return VJepa(shape) if settings.weights == RANDOM else load_vjepa(shape, locate(str(settings.weights)))


def _image_vit(settings: EncoderSettings) -> Any:  # noqa: ANN401
    from transformers import Dinov2Model, SiglipVisionModel

    sizes: dict[str, Any] = {
        "hidden_size": settings.width,
        "num_hidden_layers": settings.layers,
        "num_attention_heads": settings.heads,
        "patch_size": settings.patch_px,
    }
    kind: Any
    if settings.kind == "dinov2":
        kind = Dinov2Model
        sizes["mlp_ratio"] = settings.mlp_width // settings.width
    else:
        kind = SiglipVisionModel
        sizes["intermediate_size"] = settings.mlp_width
    size_px = settings.image_size_px
    if settings.weights == RANDOM:
        return kind(kind.config_class(image_size=size_px, **sizes))
    vit: Any = load_pretrained(kind, str(settings.weights), sizes)
    if settings.kind == "dinov2":  # Interpolate positions once, instead of in each call and in the exported graph.
        like = torch.empty(1, 1 + Vit.token_shape(settings, 1)[0], settings.width)
        table = vit.embeddings.interpolate_pos_encoding(like, size_px, size_px)
        vit.embeddings.position_embeddings = nn.Parameter(table.detach())
    return vit

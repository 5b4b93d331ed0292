"""The first stages of a pretrained ResNet, whose features still say where things are."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval
from transformers import ResNetConfig, ResNetModel

from pave_core.errors import PaveError
from pave_train.models.encoders.base import Encoder
from pave_train.models.weights.pretrained import load_pretrained
from pave_train.presets.models import RANDOM, EncoderSettings


class ResNet(Encoder):
    """A ResNet cut off after `layers` stages. The first has a stride of 4 pixels, and each later one doubles it.

    Where `patch_px` asks for a coarser grid than that, neighbouring tokens are averaged.
    """

    def __init__(self, settings: EncoderSettings) -> None:
        super().__init__(settings)
        model: Any
        if settings.weights == RANDOM:
            widths = [max(1, settings.width >> stage) for stage in reversed(range(settings.layers))]
            sizes = {"embedding_size": widths[0], "hidden_sizes": widths, "depths": [2] * settings.layers}
            model = ResNetModel(ResNetConfig.from_dict({"layer_type": "basic", **sizes})).eval()  # type: ignore[no-untyped-call]
        else:
            model = load_pretrained(ResNetModel, str(settings.weights), {}, attention="eager")
        widths = list(model.config.hidden_sizes)
        if widths[settings.layers - 1 : settings.layers] != [settings.width]:
            raise PaveError(
                f"{settings.weights}: its stages have the widths {widths}, "
                f"but the preset has {settings.width} after stage {settings.layers}"
            )
        stages = nn.Sequential(model.embedder.embedder, model.embedder.pooler, *model.encoder.stages[: settings.layers])
        _fold_norms(stages)
        merged = settings.patch_px // 2 ** (settings.layers + 1)
        if merged > 1:
            stages.append(nn.AvgPool2d(merged))
        self.stages = stages.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, images: Tensor) -> Tensor:
        maps: Tensor = self.stages(self.planes(images))
        return maps.permute(0, 2, 3, 1).reshape(len(images), -1, maps.shape[1])


def _fold_norms(model: nn.Module) -> None:
    """Fold each frozen batch norm, which is only a scale and a shift, into the convolution before it."""
    layer: Any
    for layer in model.modules():
        if isinstance(getattr(layer, "normalization", None), nn.BatchNorm2d):
            layer.convolution = fuse_conv_bn_eval(layer.convolution, layer.normalization)
            layer.normalization = nn.Identity()

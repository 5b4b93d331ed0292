"""The frozen visual encoders. `base` has the protocol, and each other module implements it."""

from __future__ import annotations

import pkgutil

import torch

from pave_core.errors import PaveError
from pave_train.models.encoders.base import Encoder
from pave_train.models.encoders.colour_moments import ColourMoments
from pave_train.models.encoders.resnet import ResNet
from pave_train.models.encoders.vit import ImageEncoder, VideoEncoder
from pave_train.presets.models import EncoderSettings

_BUILT_IN: dict[str, type[Encoder]] = {
    "colour_moments": ColourMoments,
    "resnet": ResNet,
    "vjepa2": VideoEncoder,
    "vjepa2.1": VideoEncoder,
    "dinov2": ImageEncoder,
    "siglip": ImageEncoder,
}


def encoder_class(settings: EncoderSettings) -> type[Encoder]:
    """Return a built-in kind of encoder, or a user's own that is named as `module:Class`."""
    if settings.kind in _BUILT_IN:
        return _BUILT_IN[settings.kind]
    try:
        found = pkgutil.resolve_name(settings.kind)
    except (ImportError, AttributeError, ValueError) as error:
        raise PaveError(f"the encoder {settings.kind} cannot be imported ({error})") from None
    if not (isinstance(found, type) and issubclass(found, Encoder)):
        raise PaveError(f"the encoder {settings.kind} is no subclass of Encoder")
    return found


def token_shape(settings: EncoderSettings, views: int) -> tuple[int, int]:
    """Return the number and width of a frame's tokens, over all its views."""
    return encoder_class(settings).token_shape(settings, views)


def load_encoder(settings: EncoderSettings) -> Encoder:
    """Load a frozen encoder, in float32 on the CPU. Random weights are the same on every call."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        encoder = encoder_class(settings)(settings)
    return encoder.requires_grad_(False).eval()

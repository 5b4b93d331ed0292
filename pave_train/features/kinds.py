"""What is computed from an episode by a frozen model: a frame's tokens, a pair's, their mean, or the text's."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor, nn
from transformers import AutoModel

from pave_core.arrays import Floats, Ints, Pixels
from pave_core.io.files import file_digest, key_of
from pave_core.sensing.images import PREPROCESSING, preprocess_image
from pave_train.compute.processes import accelerator, autocast, on_device, uses_bf16
from pave_train.data.dataset import Episode
from pave_train.features.codec import Codec
from pave_train.models.encoders import encoder_class, load_encoder, token_shape
from pave_train.models.weights.pretrained import load_pretrained, load_tokenizer
from pave_train.models.weights.sources import tokenizer_file, weights_digest
from pave_train.presets.models import EncoderSettings, TextSettings

STATE_BINS = 256


class FeatureKind(Protocol):
    """One kind of feature that a frozen model computes from an episode.

    `inputs` loads what `compute` needs for one item. It needs no model, and may run on any thread.
    """

    title: str
    codec: Codec
    per_call: int
    """How many items the model takes at once."""

    def key(self) -> str:
        """Return a hash of all that the result depends on, such as the model's weights, except the episode."""

    def episode_key(self, episode: Episode) -> str: ...

    def inputs(self, episode: Episode, t: int, other: int) -> Any: ...  # noqa: ANN401

    def compute(self, inputs: Sequence[Any]) -> Tensor:
        """Run the model on some items' inputs, and return tokens [n, tokens, width] on the run's device."""


def _rounding(precision: str) -> list[str]:
    """Return the parts that the precision adds to a cache key. float32 adds none."""
    return ["bf16"] if uses_bf16(precision) else []


class Vision:
    """A visual encoder, loaded when it is first needed. A run with a full cache never needs it."""

    def __init__(self, settings: EncoderSettings, cameras: Sequence[str], precision: str) -> None:
        self.settings = settings
        self.cameras = tuple(cameras)
        self.fixed_filter = encoder_class(settings).fixed_filter
        self._precision = "fp32" if self.fixed_filter else precision

    @cached_property
    def _encoder(self) -> nn.Module:
        return load_encoder(self.settings).to(accelerator().device)

    def key(self) -> str:
        """Return a hash of the encoder's settings and weights, the cameras, the preprocessing and the precision."""
        weights = weights_digest(self.settings.weights)
        return key_of(
            self.settings.model_copy(update={"weights": weights}),
            self.cameras,
            PREPROCESSING,
            *_rounding(self._precision),
        )

    def pixels(self, episode: Episode, t: int) -> Pixels:
        """Return frame `t`'s preprocessed RGB images [views, size, size, 3]."""
        size_px = self.settings.image_size_px
        return np.stack([preprocess_image(episode.image_bytes(camera, t), size_px) for camera in self.cameras])

    @torch.no_grad()
    def encode(self, clips: Pixels) -> Tensor:
        """Encode clips [n, one or two frames, views, size, size, 3] as float32 tokens [n, tokens, width]."""
        with autocast(self._precision):
            tokens: Tensor = self._encoder(*on_device(clips).float().unbind(1))
        return tokens.float()


class Tokens:
    """The visual tokens of one frame, or with `paired` of a two-frame clip.

    With `pooled`, they are averaged over patches and cameras into one token.
    """

    def __init__(self, vision: Vision, bits: int, paired: bool = False, pooled: bool = False) -> None:
        self.vision = vision
        self._paired = paired
        self._pooled = pooled
        tokens, width = token_shape(vision.settings, len(vision.cameras))
        self.title = "pooled pairs" if pooled else "pairs" if paired else "frames"
        self.codec = Codec(1 if pooled else tokens, width, bits)
        # On a CPU, batching gains nothing, and without it an item's rounding errors depend on no other item.
        self.per_call = 8 if vision.fixed_filter or accelerator().device.type != "cpu" else 1

    def key(self) -> str:
        return key_of(self.vision.key(), self.title, self.codec.bits)

    def episode_key(self, episode: Episode) -> str:
        return episode.frames_key

    def inputs(self, episode: Episode, t: int, other: int) -> Pixels:
        frames = [t, other] if self._paired else [t]
        return np.stack([self.vision.pixels(episode, frame) for frame in frames])

    def compute(self, inputs: Sequence[Pixels]) -> Tensor:
        tokens = self.vision.encode(np.stack(inputs))
        return tokens.mean(1, keepdim=True) if self._pooled else tokens


def state_bins(state: Floats, state_range: Sequence[tuple[float, float]]) -> Ints:
    """Return each state value's bin, of `STATE_BINS` equal ones over its range. Values outside it are clipped."""
    low, high = np.array(state_range).T
    bins = np.floor((np.nan_to_num(state) - low) / (high - low) * STATE_BINS)
    return np.asarray(bins.clip(0, STATE_BINS - 1), np.int64)


class Text:
    """g_t of Equation 12: a language model's mean state over the task and the state's bins."""

    title = "texts"
    per_call = 32

    def __init__(self, settings: TextSettings, state_range: Sequence[tuple[float, float]], precision: str) -> None:
        self._settings = settings
        self._state_range = state_range
        self._precision = precision
        self.codec = Codec(1, settings.width, 32)

    def key(self) -> str:
        source = self._settings.weights
        return key_of(
            self.title,
            weights_digest(source),
            file_digest(tokenizer_file(source)),
            self._state_range,
            *_rounding(self._precision),
        )

    def episode_key(self, episode: Episode) -> str:
        return key_of(episode.frames_key, episode.facts.instruction)

    def inputs(self, episode: Episode, t: int, other: int) -> str:
        bins = " ".join(map(str, state_bins(episode.state[t], self._state_range)))
        return f"Task: {episode.facts.instruction.strip().lower()}, State: {bins};"

    @cached_property
    def _reader(self) -> tuple[Any, nn.Module]:
        source = self._settings.weights
        dtype = torch.bfloat16 if uses_bf16(self._precision) else torch.float32
        tokenizer = load_tokenizer(source)
        tokenizer.encode_special_tokens = True  # An instruction's text is never a control token.
        # Only eager attention applies Gemma 2's soft cap.
        model: nn.Module = load_pretrained(AutoModel, source, {"hidden_size": self._settings.width}, dtype, "eager")
        return tokenizer, model.to(accelerator().device)

    @torch.no_grad()
    def compute(self, inputs: Sequence[str]) -> Tensor:
        tokenizer, model = self._reader
        ids = [torch.tensor(tokenizer.encode(text).ids, device=accelerator().device) for text in inputs]
        mask = nn.utils.rnn.pad_sequence([torch.ones_like(each) for each in ids], batch_first=True)
        padded = nn.utils.rnn.pad_sequence(ids, batch_first=True)
        states: Tensor = model(input_ids=padded, attention_mask=mask, use_cache=False).last_hidden_state.float()
        return (states * mask[..., None]).sum(1, keepdim=True) / mask.sum(1)[:, None, None]

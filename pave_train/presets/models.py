"""The settings that fix the networks' shapes, and where their pretrained weights come from."""

from __future__ import annotations

from typing import Annotated, Literal

from pydantic import (
    AfterValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from pave_core.io.files import Model
from pave_core.io.settings import fold

RANDOM = "random"
"""The source that asks for random weights. They are never used as a fallback."""

Share = Annotated[float, Field(ge=0, lt=1)]
Source = Annotated[str, Field(min_length=1)]
"""A path, a web address, or a repository of the Hugging Face hub; see `pave_train.models.weights.sources`."""
_ENCODER_KINDS = ("colour_moments", "resnet", "vjepa2", "vjepa2.1", "dinov2", "siglip")


def _encoder_kind(kind: str) -> str:
    if ":" in kind:
        return kind
    if fold(kind) not in _ENCODER_KINDS:
        raise ValueError(f"{kind!r} is neither module:Class nor one of {', '.join(_ENCODER_KINDS)}")
    return fold(kind)


class EncoderSettings(Model):
    """A frozen visual encoder. The sizes' defaults are ViT-L's."""

    kind: Annotated[str, AfterValidator(_encoder_kind)]
    """`vjepa2.1`, `vjepa2`, `dinov2`, `siglip`, `resnet`, `colour_moments`, or `module:Class` for your own."""
    image_size_px: Annotated[int, Field(gt=0, le=2048)]
    """The side of the square that each camera's image is resized to."""
    weights: Source | None = None
    """The source of the weights: a path, a web address, a Hugging Face repository, or `random`."""
    width: PositiveInt = 1024
    layers: PositiveInt = 24
    """The number of transformer layers, or of a ResNet's stages that are kept."""
    heads: PositiveInt = 16
    mlp_width: PositiveInt = 4096
    patch_px: PositiveInt = 16
    """The side of the patch that one token covers."""
    hues: Annotated[int, Field(ge=3)] = 6
    """The number of hues that `colour_moments` tells apart. That encoder ignores the network's sizes."""

    @model_validator(mode="after")
    def _whole(self) -> EncoderSettings:
        if self.kind == "colour_moments":
            return self
        if self.weights is None:
            raise ValueError(f"weights is needed: a path, an address, a hub repository, or {RANDOM}")
        if self.encodes_pairs and self.patch_px != 16:
            raise ValueError("V-JEPA's patch_px is 16")
        if self.image_size_px % self.patch_px:
            raise ValueError(f"image_size_px must be a multiple of patch_px, {self.patch_px}")
        if self.kind == "resnet" and self.patch_px % 2 ** (self.layers + 1):
            raise ValueError("a ResNet's layers are its stages; after 1 to 4, patch_px is a multiple of 4, 8, 16 or 32")
        if self.is_vit and (self.width % self.heads or self.width // self.heads < 6):
            raise ValueError("width must be a multiple of heads, with at least 6 for each")
        return self

    @property
    def gives_grid(self) -> bool:
        """Whether each token belongs to a patch of the image."""
        return self.kind != "colour_moments"

    @property
    def is_vit(self) -> bool:
        return self.kind in ("vjepa2", "vjepa2.1", "dinov2", "siglip")

    @property
    def encodes_pairs(self) -> bool:
        """Whether two frames are encoded as one clip. An image encoder's pair is both frames' tokens side by side."""
        return self.kind in ("vjepa2", "vjepa2.1")


class KeypointSettings(Model):
    """A projector that finds a few points in each view's grid of tokens, and makes one token of them."""

    count: PositiveInt = 16
    """The number of points in each view."""
    hidden_width: PositiveInt = 32
    """The width of the features in which the points are found."""
    value_width: PositiveInt = 4
    """How many feature values each point reports beside its position."""


class LanguageSettings(Model):
    """The causal backbone, its adapters and its prompt."""

    kind: Literal["qwen2", "llama", "gpt_neox"] = "qwen2"
    weights: Source
    """The source of the weights: a model in transformers' layout, a JEPA-WAM checkpoint, or `random`."""
    statistics: str = ""
    """The entry of a JEPA-WAM policy's `dataset_statistics.json` to normalise by, if it has several."""
    tokenizer: Source | None = None
    """The source of the tokenizer. By default a vocabulary is made from the demonstrations' instructions."""
    vocabulary: PositiveInt | None = None
    """The number of rows in the embedding table. It is required with a `tokenizer`."""
    placeholder_id: NonNegativeInt = 0
    """The token id that the placeholders use, if there is a `tokenizer`."""
    width: PositiveInt
    layers: PositiveInt
    skipped_layers: NonNegativeInt = 0
    """How many of the pretrained model's last layers are left out."""
    heads: PositiveInt
    kv_heads: PositiveInt
    mlp_width: PositiveInt
    rope_theta: PositiveFloat = 10_000
    norm_eps: PositiveFloat = 1e-6
    lora_rank: PositiveInt
    lora_alpha: PositiveInt
    lora_dropout: Share
    template: Annotated[str, Field(pattern=r"\{instruction\}")]
    """The prompt, with `{instruction}` in it."""
    placeholders: PositiveInt
    """The number of tokens after the prompt whose states the decoder reads."""
    prompt_length: PositiveInt
    """The most tokens that the prompt, the condition and the placeholders may take together."""

    @model_validator(mode="after")
    def _whole(self) -> LanguageSettings:
        if self.width % (2 * self.heads) or self.heads % self.kv_heads:
            raise ValueError("width must be a multiple of 2 x heads, and heads of kv_heads")
        if self.weights != RANDOM and self.tokenizer is None:
            raise ValueError("pretrained weights need their tokenizer")
        if self.tokenizer is not None and self.placeholder_id >= (self.vocabulary or 0):
            raise ValueError("a tokenizer needs a vocabulary, the number of embeddings, above placeholder_id")
        return self


class DecoderSettings(Model):
    """The flow decoder."""

    kind: Literal["transformer", "residual"] = "transformer"
    width: PositiveInt
    layers: Annotated[int, Field(ge=2)]
    mlp_width: PositiveInt
    heads: NonNegativeInt = 0
    """The number of attention heads. Only a transformer uses this, `state_width`, `queries` and `positions`."""
    state_width: NonNegativeInt = 0
    """The hidden width of the state encoder and of the output head."""
    queries: NonNegativeInt = 0
    """The number of learnable tokens beside the state and the actions."""
    positions: NonNegativeInt = 0
    """The number of rows in the actions' position table, if it must be longer than the horizon."""
    dropout: Share
    state_dropout: Share
    euler_steps: PositiveInt = 4
    """The number of steps from noise to a chunk at inference."""
    noise_skew: PositiveFloat = 1.5
    """One minus the flow time is drawn from Beta(noise_skew, 1), so a larger value trains more on noisy chunks."""
    flow_times: Literal["continuous", "sampled"] = "continuous"
    """With `sampled`, each flow time in training is rounded down to one that the Euler steps use."""
    output: Literal["velocity", "actions"] = "velocity"
    """What the last layer gives: the velocity itself, or the clean chunk that the velocity points to."""
    huber: NonNegativeFloat = 0
    """The threshold of a Huber loss on the clean chunk. With 0, the loss is Equation 2's squared velocity error."""
    relative: bool = False
    """Run the flow on a chunk minus its start, scaled to unit spread for each step and action."""
    reads_visual: bool = False
    """Let the decoder read the backbone's visual states V_t as well as the placeholders' states M_t."""
    conditioned: bool = False
    """Give the condition to the decoder instead of the prompt. Guidance needs this."""

    @model_validator(mode="after")
    def _whole(self) -> DecoderSettings:
        if self.kind != "transformer":
            return self
        if not (self.heads and self.state_width and self.queries):
            raise ValueError("a transformer needs heads, state_width and queries")
        if self.width % (2 * self.heads):
            raise ValueError("width must be a multiple of 2 x heads")
        return self


class PredictionSettings(Model):
    """The actor's predictive heads, and their weights in Equation 7."""

    hidden_width: PositiveInt
    local_weight: NonNegativeFloat = 0.5
    """The weight of the loss that predicts `masks.local_offset` frames ahead. With 0, it is off."""
    relative_weight: NonNegativeFloat = 0.5
    """The weight of the loss that predicts the trajectory-relative anchors. With 0, it is off."""


class TextSettings(Model):
    """The critic's frozen language model, which reads the task and the state's bins."""

    weights: Source
    """The source of a causal language model in transformers' layout, with its tokenizer."""
    width: PositiveInt

    @model_validator(mode="after")
    def _pretrained(self) -> TextSettings:
        if self.weights == RANDOM:
            raise ValueError("weights cannot be random; for a critic without a language model, set critic.text to null")
        return self

"""Writing V-JEPA, DINOv2 and SigLIP.

They are not traced, since tracing a ViT-L takes minutes, and gives attention in a form that TensorRT has computed
wrongly.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from pave_core.bundle.manifest import Precision
from pave_core.errors import PaveError
from pave_train.export.stages.graph import Graph
from pave_train.export.stages.layers import Affine, Rotation, attend, join_heads, layer_norm, linear, split_heads
from pave_train.models.encoders.vit import Vit
from pave_train.models.vjepa import VJepa
from pave_train.presets.models import EncoderSettings

_GELUS = {"gelu": "none", "gelu_pytorch_tanh": "tanh"}


class _Block(NamedTuple):
    attention_norm: nn.LayerNorm
    query: Affine
    key: Affine
    value: Affine
    output: Affine
    mlp_norm: nn.LayerNorm
    widen: Affine
    narrow: Affine


class _Vit(NamedTuple):
    """What V-JEPA, DINOv2 and SigLIP have in common."""

    patches: Tensor
    """[width, 3, patch, patch]: the weights of the patch embedding."""
    start: Tensor
    """[tokens, width]: what a zero image gives before the first block. A class token comes first."""
    blocks: list[_Block]
    norm: nn.LayerNorm
    activation: str = "gelu"
    angles: Tensor | None = None


def write_vit(g: Graph, images: str, encoder: Vit, settings: EncoderSettings, views: int) -> str:
    """Write the tokens of `images` [1, views, size, size, 3]."""
    if g.precision != Precision.FP32:
        return _transformer(g, images, encoder, settings, views)
    # One view's attention fits a CPU's cache, while a GPU wants all at once.
    each_view = (g.cut(images, 1, view, view + 1) for view in range(views))
    return g.op("Concat", *(_transformer(g, view, encoder, settings, 1) for view in each_view), axis=0)


def _transformer(g: Graph, images: str, encoder: Any, settings: EncoderSettings, views: int) -> str:  # noqa: ANN401
    if settings.encodes_pairs:
        vit = _vjepa(encoder.vit, settings)
    elif settings.kind == "dinov2":
        vit = _dinov2(encoder.vit, settings)
    else:
        vit = _siglip(encoder.vit, settings)
    if vit.activation not in _GELUS:
        raise PaveError(f"{settings.weights}: its activation, {vit.activation}, cannot be exported")
    patch = settings.patch_px
    side = settings.image_size_px // settings.patch_px
    pixels = g.op("Div", g.op("Sub", images, g.weight("mean", encoder.mean)), g.weight("spread", encoder.spread))
    grid = g.op("Reshape", g.narrow(pixels), [views * side, patch, side, patch * 3])
    patches = g.op("Reshape", g.op("Transpose", grid, perm=[0, 2, 1, 3]), [views, side * side, -1])
    tokens = linear(g, patches, "patches", Affine(vit.patches.permute(0, 2, 3, 1).flatten(1)))
    extra = len(vit.start) - side * side
    if extra:
        blank = g.narrow(g.weight(f"class_tokens.{views}", torch.zeros(views, extra, settings.width)))
        tokens = g.op("Concat", blank, tokens, axis=1)
    tokens = g.op("Add", tokens, g.weight("start", vit.start))
    rotation = None if vit.angles is None else Rotation.of(g, vit.angles.cos(), vit.angles.sin())

    def normed(x: str, name: str, norm: nn.LayerNorm) -> str:
        return layer_norm(g, x, name, norm.weight, norm.bias, norm.eps)

    for i, block in enumerate(vit.blocks):
        x = normed(tokens, f"{i}.attention_norm", block.attention_norm)
        parts = {"query": block.query.scaled((settings.width // settings.heads) ** -0.5)}
        parts |= {"key": block.key, "value": block.value}
        query, key, value = (split_heads(g, linear(g, x, f"{i}.{n}", p), settings.heads) for n, p in parts.items())
        if rotation:
            query = rotation.turn(g, query)
            key = rotation.turn(g, key)
        attended = join_heads(g, attend(g, query, key, value))
        tokens = g.op("Add", tokens, linear(g, attended, f"{i}.output", block.output))
        x = linear(g, normed(tokens, f"{i}.mlp_norm", block.mlp_norm), f"{i}.widen", block.widen)
        x = g.op("Gelu", x, approximate=_GELUS[vit.activation])
        tokens = g.op("Add", tokens, linear(g, x, f"{i}.narrow", block.narrow))
    return normed(g.cut(tokens, 1, extra, len(vit.start)) if extra else tokens, "norm", vit.norm)


def _vjepa(vit: VJepa, settings: EncoderSettings) -> _Vit:
    model: Any = vit
    side = settings.image_size_px // settings.patch_px
    width = settings.width
    if vit.shape.version == "2":  # It sees an image as a clip of two equal frames.
        embed = model.patch_embed.proj
        start = model.patch_embed.proj.bias
        norm = model.norm
    else:
        embed = model.patch_embed_img.proj
        norm = model.norms_block[-1]
        start = embed.bias + model.img_mod_embed.flatten()
    # V-JEPA pairs neighbouring channels. Reordering queries and keys alike leaves their dot products unchanged.
    order = torch.arange(width).view(settings.heads, -1, 2).transpose(1, 2).flatten()
    blocks = []
    for block in model.blocks:
        qkv = Affine.of(block.attn.qkv)
        rest = map(Affine.of, (block.attn.proj, block.mlp.fc1, block.mlp.fc2))
        query = qkv.rows(order)
        key = qkv.rows(order + width)
        value = qkv.rows(slice(2 * width, None))
        blocks.append(_Block(block.norm1, query, key, value, next(rest), block.norm2, *rest))
    angles = vit.angles(1, side, side, order.device)[:, order[: width // settings.heads]]
    return _Vit(embed.weight.sum(2), start.expand(side * side, -1), blocks, norm, angles=angles)


def _dinov2(vit: Any, settings: EncoderSettings) -> _Vit:  # noqa: ANN401
    blocks = []
    for layer in vit.encoder.layer:
        # The layers are found by order, because their names differ between releases of transformers.
        query, key, value, output, *mlp = (Affine.of(part) for part in layer.modules() if isinstance(part, nn.Linear))
        output = output.scaled(layer.layer_scale1.lambda1)
        narrow = mlp[-1].scaled(layer.layer_scale2.lambda1)
        blocks.append(
            _Block(
                attention_norm=layer.norm1,
                query=query,
                key=key,
                value=value,
                output=output,
                mlp_norm=layer.norm2,
                widen=mlp[0],
                narrow=narrow,
            )
        )
    activation = "swiglu" if vit.config.use_swiglu_ffn else vit.config.hidden_act
    start = vit.embeddings(_zero_image(settings))[0]
    return _Vit(
        patches=vit.embeddings.patch_embeddings.projection.weight,
        start=start,
        blocks=blocks,
        norm=vit.layernorm,
        activation=activation,
    )


def _siglip(vit: Any, settings: EncoderSettings) -> _Vit:  # noqa: ANN401
    vit = getattr(vit, "vision_model", vit)
    blocks = []
    for layer in vit.encoder.layers:
        own = layer.self_attn
        mlp = layer.mlp
        query, key, value, output = map(Affine.of, (own.q_proj, own.k_proj, own.v_proj, own.out_proj))
        widen = Affine.of(mlp.fc1)
        narrow = Affine.of(mlp.fc2)
        blocks.append(
            _Block(
                attention_norm=layer.layer_norm1,
                query=query,
                key=key,
                value=value,
                output=output,
                mlp_norm=layer.layer_norm2,
                widen=widen,
                narrow=narrow,
            )
        )
    start = vit.embeddings(_zero_image(settings), interpolate_pos_encoding=True)[0]
    return _Vit(
        patches=vit.embeddings.patch_embedding.weight,
        start=start,
        blocks=blocks,
        norm=vit.post_layernorm,
        activation=vit.config.hidden_act,
    )


def _zero_image(settings: EncoderSettings) -> Tensor:
    return torch.zeros(1, 3, settings.image_size_px, settings.image_size_px)

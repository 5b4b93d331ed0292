"""A cheap probe of frozen encoders: how well can each block's place on the cluttered table be read from the head view?

It takes a minute, where training a policy on each encoder would take hours.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from pave_core.io.files import Model
from pave_core.io.progress import track
from pave_core.profile import load_profile
from pave_core.seeds import Split, training_seeds, trial_seeds
from pave_core.sensing.images import preprocess_image
from pave_sim.looks.look import Look
from pave_sim.looks.variation import Variation
from pave_sim.runner.disturbances import scatter_arms
from pave_sim.tasks.tabletop import scene as tabletop
from pave_sim.twin import Twin
from pave_train.models.encoders import load_encoder
from pave_train.models.layers import Standardiser
from pave_train.models.projectors import cell_centres
from pave_train.presets import load_preset
from pave_train.presets.models import EncoderSettings
from pave_train.workspace.folders import DEMO_PROFILE

TEST_LAYOUTS = 100
_RIDGES = (1e-3, 1e-2, 1e-1, 1.0, 10.0)
_POINT_UPDATES = 400
_POINT_BATCH = 32


class Row(Model):
    """One encoder's results. Errors are medians over the blocks of layouts that the probe was not fitted on."""

    encoder: str
    view_ms: float
    """The processor time to encode one view."""
    errors_mm: dict[str, float]
    """The median error in a block's position, by pooling method."""


class _Split(NamedTuple):
    tokens: Tensor
    """The encoder's standardised tokens [layouts, tokens, width]."""
    places_m: Tensor
    """The blocks' positions on the table [layouts, blocks, 2]."""


def usual_encoders() -> dict[str, EncoderSettings]:
    """Return the candidates that download without a gate, at sizes that a laptop can run in real time or nearly."""

    def resnet(stages: int, size_px: int) -> EncoderSettings:
        sizes = {"layers": stages, "width": 32 << stages, "patch_px": 8, "image_size_px": size_px}
        return EncoderSettings(kind="resnet", weights="microsoft/resnet-18", **sizes)

    return {
        "ResNet-18, 1 stage, 96 px": resnet(1, 96),
        "ResNet-18, 1 stage, 128 px": resnet(1, 128),
        "ResNet-18, 2 stages, 96 px": resnet(2, 96),
        "ResNet-18, 2 stages, 128 px": resnet(2, 128),
        "DINOv2-S, 112 px": load_preset("small").encoder.model_copy(update={"image_size_px": 112}),
    }


def probe(encoders: Mapping[str, EncoderSettings], layouts: int) -> list[Row]:
    """Fit a probe for each encoder and pooling, and return a row of test errors for each encoder.

    A probe is fitted on one image of each of `layouts` training layouts, and tested on validation layouts.
    """
    seeds = [*training_seeds(0, False, layouts), *trial_seeds(Split.VALIDATION, TEST_LAYOUTS)]
    images, places_m = _pictures(seeds)
    poolings: dict[str, Callable[[_Split, Tensor], Tensor]] = {
        "mean": lambda known, tokens: _ridge(known, tokens, side=1),
        "4 x 4 grid": lambda known, tokens: _ridge(known, tokens, side=4),
        "keypoints": _keypoints,
    }
    rows = []
    for name, settings in track(encoders.items(), "Probing", len(encoders)):
        tokens, view_ms = _encode(settings, images)
        standardiser = Standardiser(tokens.shape[-1])
        standardiser.fit(tokens[:layouts])
        tokens = standardiser(tokens)
        known = _Split(tokens[:layouts], places_m[:layouts])
        misses_m = {pooling: read(known, tokens[layouts:]) - places_m[layouts:] for pooling, read in poolings.items()}
        errors_mm = {pooling: 1e3 * float(miss.norm(dim=-1).median()) for pooling, miss in misses_m.items()}
        rows.append(Row(encoder=name, view_ms=view_ms, errors_mm=errors_mm))
    return rows


def _pictures(seeds: list[int]) -> tuple[list[bytes], Tensor]:
    twin = Twin(load_profile(DEMO_PROFILE), look=Look.CLUTTERED)
    images = []
    places_m = []
    for seed in track(seeds, "Laying tables", len(seeds)):
        layout = tabletop.draw_layout(seed)
        twin.looks.vary(Variation.NONE, seed)
        twin.reset(layout)
        scatter_arms(twin, np.random.default_rng(seed))
        images.append(twin.jpeg("head"))
        places_m.append([layout.blocks[block][:2] for block in tabletop.BLOCKS])
    return images, torch.tensor(places_m)


@torch.no_grad()
def _encode(settings: EncoderSettings, images: list[bytes]) -> tuple[Tensor, float]:
    encoder = load_encoder(settings)
    pixels = torch.from_numpy(np.stack([preprocess_image(image, settings.image_size_px) for image in images]))
    started = time.process_time()
    tokens = torch.cat([encoder(part[:, None].float()) for part in torch.split(pixels, 8)])
    return tokens, 1e3 * (time.process_time() - started) / len(images)


def _ridge(known: _Split, tokens: Tensor, side: int) -> Tensor:
    """Predict the blocks' positions by ridge regression on tokens that are averaged over a `side` x `side` grid.

    The ridge penalty is chosen by the leave-one-out error.
    """

    def pooled(each: Tensor) -> Tensor:
        grids = each.transpose(1, 2).unflatten(2, (round(each.shape[1] ** 0.5), -1))  # type: ignore[no-untyped-call]
        return functional.adaptive_avg_pool2d(grids, side).flatten(1).double()

    inputs = pooled(known.tokens)
    mean_m = known.places_m.mean(0)
    targets = (known.places_m - mean_m).flatten(1).double()
    gram = inputs @ inputs.T
    inverses = [torch.linalg.inv(gram + ridge * gram.diag().mean() * torch.eye(len(gram))) for ridge in _RIDGES]
    inverse = min(inverses, key=lambda each: float((each @ targets / each.diag()[:, None]).square().mean()))
    offsets_m: Tensor = pooled(tokens) @ inputs.T @ inverse @ targets
    return offsets_m.float().view(len(tokens), -1, 2) + mean_m


def _keypoints(known: _Split, tokens: Tensor) -> Tensor:
    """Predict the blocks' positions with a learnt soft argmax for each, and a quadratic map from image to table."""
    torch.manual_seed(0)
    cells = cell_centres(round(tokens.shape[1] ** 0.5))
    scores = nn.Linear(tokens.shape[-1], known.places_m.shape[1], bias=False)
    to_table = nn.Linear(5, 2)
    # A map that starts mirrored traps the points. Up in the picture is away from the robot, and left is left.
    to_table.weight.data = -torch.eye(5)[[1, 0]]
    nn.init.zeros_(to_table.bias)
    nn.init.zeros_(scores.weight)
    centre_m = known.places_m.mean((0, 1))
    spread_m = known.places_m.std((0, 1))

    def places_m(each: Tensor) -> Tensor:
        x, y = (scores(each).transpose(1, 2).softmax(-1) @ cells).unbind(-1)
        on_table: Tensor = to_table(torch.stack([x, y, x * y, x * x, y * y], -1))
        return centre_m + spread_m * on_table

    optimiser = torch.optim.AdamW([*scores.parameters(), *to_table.parameters()], lr=0.01, weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, _POINT_UPDATES)
    for _ in range(_POINT_UPDATES):
        rows = torch.randint(len(known.tokens), (_POINT_BATCH,))
        optimiser.zero_grad()
        (places_m(known.tokens[rows]) - known.places_m[rows]).norm(dim=-1).mean().backward()
        optimiser.step()
        schedule.step()
    return places_m(tokens).detach()

"""The frozen encoder's tokens for every frame, computed once and kept by encoder and episode."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from pave_core.errors import PaveError
from pave_core.files import atomic, key_of
from pave_core.images import preprocess_image
from pave_core.parallel import run_jobs
from pave_train.data.dataset import Episode
from pave_train.models.encoder import ColourMoments
from pave_train.presets import EncoderSettings

FORMAT_VERSION = 1
_EPISODES_PER_JOB = 25
_FRAMES_PER_CALL = 8  # Few enough for the filter bank's planes to stay in the processor's cache.


def _encode(settings: EncoderSettings, cameras: Sequence[str], folder: Path, episodes: Sequence[Episode]) -> None:
    encoder = ColourMoments(settings, len(cameras))
    for episode in episodes:
        tokens = np.full((len(episode), encoder.tokens, encoder.width), np.nan, np.float32)
        valid = np.flatnonzero(episode.valid)
        for start in range(0, len(valid), _FRAMES_PER_CALL):
            frames = valid[start : start + _FRAMES_PER_CALL]
            pixels = [
                [preprocess_image(episode.image_bytes(c, t), settings.image_size_px) for c in cameras] for t in frames
            ]
            tokens[frames] = encoder(torch.from_numpy(np.array(pixels)).float()).numpy()
        with atomic(folder / f"{episode.frames_key}.npy") as partial_file:
            np.save(partial_file, tokens)


def episode_features(
    cache: Path, settings: EncoderSettings, cameras: Sequence[str], episodes: Sequence[Episode]
) -> list[Tensor]:
    """Each episode's tokens [frames, tokens, width], NaN on invalid frames."""
    folder = cache / key_of(FORMAT_VERSION, settings, cameras)
    missing = [episode for episode in episodes if not (folder / f"{episode.frames_key}.npy").is_file()]
    jobs = [missing[i : i + _EPISODES_PER_JOB] for i in range(0, len(missing), _EPISODES_PER_JOB)]
    list(run_jobs(partial(_encode, settings, cameras, folder), jobs, "Encoding frames"))
    return [_load(folder / f"{episode.frames_key}.npy") for episode in episodes]


def _load(path: Path) -> Tensor:
    try:
        return torch.from_numpy(np.load(path))
    except (ValueError, EOFError):
        raise PaveError(f"{path}: damaged; delete it, and it will be computed again") from None

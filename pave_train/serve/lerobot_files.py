"""What the files of a LeRobot checkpoint, and of the dataset that trained it, say of the policy."""

from __future__ import annotations

import json
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import BaseModel, PositiveInt

from pave_core.episode import Platform
from pave_core.errors import PaveError, reason
from pave_core.io.files import file_digest, key_of, read_json, validate
from pave_core.profile import Task
from pave_train.data.formats.lerobot import layout as layout

CONFIG = "config.json"
_WEIGHTS = "model.safetensors"
_PREPROCESSOR = "policy_preprocessor.json"
_TRAINING = "train_config.json"


class _Feature(BaseModel):
    type: str
    shape: tuple[PositiveInt, ...]


class Config(BaseModel):
    """The keys of `config.json` that every chunking policy has."""

    type: str
    n_obs_steps: int = 1
    n_action_steps: PositiveInt | None = None
    input_features: dict[str, _Feature]
    output_features: dict[str, _Feature]


@dataclass(frozen=True)
class Training:
    """What the training dataset says about a policy. A checkpoint itself has no rate and no names."""

    rate_hz: float | None = None
    names: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """By feature, the names of its components."""
    sizes_px: dict[str, tuple[int, int]] = field(default_factory=dict)
    """By feature, the width and height of a camera's images."""
    round: int = 0
    platforms: tuple[Platform, ...] = ()
    tasks: dict[str, Task] = field(default_factory=dict)


def model_folder(folder: Path) -> Path:
    """Return the folder with the weights. The link `last` is resolved now, since training keeps moving it."""
    inner = folder / "pretrained_model"
    return (inner if inner.is_dir() else folder).resolve()


def read_config(model: Path) -> Config:
    """Read `config.json`, and refuse a policy that a single observation of cameras and state cannot drive."""
    path = model / CONFIG
    config = validate(Config, _json(path), path)
    for name in (_WEIGHTS, _PREPROCESSOR):
        if not (model / name).is_file():
            raise PaveError(f"{model / name}: is missing; PAVE serves a whole checkpoint, with its saved processors")
    if config.n_obs_steps != 1:
        raise PaveError(f"{path}: n_obs_steps is {config.n_obs_steps}, and a request holds only one observation")
    for key, feature in config.input_features.items():
        if feature.type != "VISUAL" and key != layout.STATE:
            raise PaveError(f"{path}: the policy needs {key}, and a request holds only images and {layout.STATE}")
    for key, features in ((layout.STATE, config.input_features), (layout.ACTION, config.output_features)):
        if key not in features:
            raise PaveError(f"{path}: the policy has no {key}")
    return config


def weights_key(model: Path) -> str:
    """Hash all that decides the policy's actions: its settings, its weights and its processors' statistics."""
    files = [model / CONFIG, model / _WEIGHTS, *sorted(model.glob("policy_p*processor*"))]
    return key_of([file_digest(path) for path in files])


def camera_features(model: Path, config: Config, training: Training) -> list[str]:
    """Return the images' features, under the names that they had before the preprocessor's `rename_map`."""
    before: dict[str, str] = {}
    with suppress(LookupError, TypeError, AttributeError):
        for step in _json(model / _PREPROCESSOR)["steps"]:
            before |= {new: old for old, new in step.get("config", {}).get("rename_map", {}).items()}
    features = [before.get(key, key) for key, feature in config.input_features.items() if feature.type == "VISUAL"]
    # A fine-tuned model lists the cameras of its base, also those that its dataset never had.
    return [key for key in features if key in training.sizes_px] or list(before.values()) or features


def training_dataset(model: Path) -> Path | None:
    """Return the dataset that the checkpoint names, if it is on this computer."""
    with suppress(PaveError, LookupError, TypeError):
        root = Path(_json(model / _TRAINING)["dataset"]["root"])
        if (root / layout.INFO).is_file():
            return root
    return None


def read_training(dataset: Path) -> Training:
    """Read the rate, the names and the images' sizes, and from PAVE's own exports also the platforms and the tasks."""
    info = layout.read_info(dataset)
    names = {}
    sizes_px = {}
    for key, feature in info.features.items():
        if feature.holds_images and len(feature.shape) == 3:
            height, width = feature.shape[:2] if feature.shape[2] == 3 else feature.shape[1:]
            sizes_px[key] = width, height
        elif isinstance(feature.names, list) and feature.shape[:1] == (len(feature.names),):
            names[key] = tuple(map(str, feature.names))
    if (dataset / layout.MIX).is_file():
        mix = read_json(layout.MixRecord, dataset / layout.MIX)
        return Training(info.fps, names, sizes_px, round=mix.round, platforms=mix.platforms, tasks=mix.tasks)
    if (dataset / layout.SIDECAR).is_file():
        sidecar = read_json(layout.Sidecar, dataset / layout.SIDECAR)
        facts = [piece.facts for piece in sidecar.episodes]
        return Training(
            info.fps,
            names,
            sizes_px,
            round=max((each.round for each in facts), default=0),
            platforms=tuple(sorted({each.platform for each in facts})),
            tasks=layout.tasks_of(sidecar.profile, facts),
        )
    return Training(info.fps, names, sizes_px)


def _json(path: Path) -> Any:  # noqa: ANN401
    try:
        return json.loads(path.read_bytes())
    except OSError as error:
        raise PaveError(f"{path}: {reason(error)}") from None
    except (ValueError, RecursionError) as error:
        raise PaveError(f"{path}: not valid JSON, or cut short ({error})") from None

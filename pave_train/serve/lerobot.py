"""A LeRobot checkpoint behind `pave serve`. The model runs in a process of LeRobot's own Python."""

from __future__ import annotations

import shutil
import sys
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from pave_core.arrays import Floats, Pixels
from pave_core.errors import PaveError
from pave_core.io.files import user_cache
from pave_core.io.progress import console
from pave_core.observation import Observation
from pave_core.policies.policy_file import Claims
from pave_core.sensing.images import decode_image
from pave_ops.serve.served import CheckpointOptions, Served
from pave_train.data.formats.lerobot.layout import ACTION, STATE
from pave_train.experiments.simulators.design import Installation
from pave_train.experiments.simulators.host_process import HostProcess
from pave_train.serve import lerobot_files as files

_WARM_UP_IMAGE = np.full((224, 224, 3), 128, np.uint8)


class LeRobotCheckpoint:
    """The `pave_ops.serve.served.Checkpoint` that recognises and loads LeRobot's checkpoints."""

    def recognises(self, folder: Path) -> bool:
        return (files.model_folder(folder) / files.CONFIG).is_file()

    def load(self, folder: Path, options: CheckpointOptions) -> Served:
        model = files.model_folder(folder)
        config = files.read_config(model)
        dataset = options.dataset or files.training_dataset(model)
        if dataset is None:
            console.print(f"{folder}: without its --dataset, clients cannot check its rate or the order of its numbers")
        training = files.read_training(dataset) if dataset else files.Training()
        policy = LeRobotPolicy(model, config, training, _python(options.python))
        try:
            horizon = policy.warm_up()
        except BaseException:
            policy.close()
            raise
        claims = Claims(
            policy_id=policy.id,
            rate_hz=training.rate_hz,
            cameras=policy.interface.cameras,
            state_names=training.names.get(STATE, ()),
            action_names=training.names.get(ACTION, ()),
            horizon=horizon,
            executed=config.n_action_steps,
            takes_seed=True,
            round=training.round,
            platforms=training.platforms or None,
            tasks=training.tasks,
        )
        return Served(policy, claims.model_dump(mode="json", exclude_defaults=True))


class _Inputs(NamedTuple):
    cameras: tuple[str, ...]
    state_names: tuple[str, ...]
    action_names: tuple[str, ...]


class LeRobotPolicy:
    """A LeRobot model as a `ServedPolicy`. It takes no committed actions, so the client joins its chunks."""

    def __init__(self, model: Path, config: files.Config, training: files.Training, python: str) -> None:
        self._model = model
        self._weights_key = files.weights_key(model)
        self._sizes_px = training.sizes_px
        features = files.camera_features(model, config, training)
        self._features = {key.removeprefix("observation.").removeprefix("images."): key for key in features}
        self.id = f"{config.type}-{self._weights_key[:8]}"
        self.description = ""
        self.interface = _Inputs(
            cameras=tuple(self._features),
            state_names=training.names.get(STATE) or _numbered("state", config.input_features[STATE].shape[0]),
            action_names=training.names.get(ACTION) or _numbered("action", config.output_features[ACTION].shape[0]),
        )
        self._process = HostProcess(
            Installation(python=python),
            key="serve",
            title=f"LeRobot's {config.type}",
            module="lerobot_policy",
            arguments={},
            log=user_cache("logs", "PAVE_LOGS") / f"{self.id}.log",
        )
        self._is_loaded = False

    def warm_up(self) -> int:
        """Load the model, run it once, and return the number of actions in a chunk."""
        images = dict.fromkeys(self._features, _WARM_UP_IMAGE)
        return len(self._predict(images, np.zeros(len(self.interface.state_names)), "wait", 0))

    def prompt(self, instruction: str) -> None:
        """Accept any instruction."""

    def act(
        self, observation: Observation, instruction: str, rng: np.random.Generator, *, committed: Floats | None
    ) -> Floats:
        """Return a chunk [horizon, action size], in the units of the dataset that trained it."""
        if committed is not None and len(committed):
            raise PaveError("committed: this policy cannot go on from committed actions")
        images = {camera: decode_image(encoded) for camera, encoded in observation.images.items()}
        return self._predict(images, observation.state, instruction, int(rng.integers(1 << 31)))

    def close(self) -> None:
        """End LeRobot's process."""
        self._process.close()

    def _predict(self, images: dict[str, Pixels], state: Floats, instruction: str, seed: int) -> Floats:
        features = {key: self._as_trained(key, images[camera]) for camera, key in self._features.items()}
        try:
            if not self._is_loaded:
                self._load()
            answer = self._process.call(
                "act", task=instruction, seed=seed, **features, **{STATE: state.astype(np.float32)}
            )
        except PaveError:
            self._is_loaded = False  # A failure ends the process, and the next request starts another.
            raise
        return np.asarray(answer["actions"])

    def _load(self) -> None:
        if self.description and files.weights_key(self._model) != self._weights_key:
            raise PaveError(f"{self._model}: has changed since {self.id} was loaded from it; start the server again")
        device = self._process.call("load", model=str(self._model))["device"]
        self.description = f"LeRobot {self._process.versions['lerobot']} ({device})"
        self._is_loaded = True

    def _as_trained(self, feature: str, rgb: Pixels) -> Pixels:
        """Resize an image to its size in the training dataset, if that is known.

        ACT accepts images of any size without complaint, and then sees things at a scale that it never learnt.
        """
        size_px = self._sizes_px.get(feature)
        return rgb if size_px is None else np.asarray(cv2.resize(rgb, size_px, interpolation=cv2.INTER_AREA), np.uint8)


def _numbered(part: str, size: int) -> tuple[str, ...]:
    return tuple(f"{part}_{i}" for i in range(1, size + 1))


def _python(given: str | None) -> str:
    """Return the interpreter that was named, or else the one that `make lerobot` installs beside PAVE's own."""
    if given:
        found = shutil.which(given)
        if found is None:
            raise PaveError(f"--python {given}: is no program")
        return str(Path(found).absolute())
    python = Path(sys.prefix).with_name(".venv-lerobot") / "bin" / "python"
    if not python.is_file():
        raise PaveError("a LeRobot checkpoint runs in LeRobot's environment; give --python, or run `make lerobot`")
    return str(python)

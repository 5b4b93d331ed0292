"""LeRobot's ACT as a baseline: trained on PAVE's export of the demonstrations, and tried like a bundle."""

from __future__ import annotations

import shutil
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np

from pave_core.arrays import Floats
from pave_core.io.files import Stored, atomic, file_digest, key_of, read_json, write_json
from pave_core.io.progress import console
from pave_core.observation import Observation
from pave_core.sensing.images import decode_image
from pave_train.data.dataset import Dataset
from pave_train.data.formats.lerobot.layout import IMAGES, STATE
from pave_train.experiments.simulators.design import Act
from pave_train.experiments.simulators.episodes import Entrant
from pave_train.experiments.simulators.host_process import HostProcess
from pave_train.export.lerobot.dataset import export_lerobot


class ActRecord(Stored):
    """The contents of `model/pave.json`, which describes a trained ACT beside LeRobot's own files."""

    inputs_key: str
    policy_id: str
    updates: int
    seconds: float
    versions: dict[str, str]


def read_act_record(home: Path) -> ActRecord:
    return read_json(ActRecord, home / "model" / "pave.json")


def train_act(name: str, act: Act, demonstrations: Dataset, seed: int, home: Path) -> Entrant:
    """Train ACT into `home/model` unless that is up to date, and return it as an `Entrant`.

    A run that was killed starts from the beginning, with its whole training time.
    """
    settings = act.minutes, act.chunk_size, act.arguments
    inputs_key = key_of(settings, seed, sorted(episode.facts.id for episode in demonstrations))
    if not (home / "model").is_dir() or read_act_record(home).inputs_key != inputs_key:
        _train(name, act, demonstrations, seed, home, inputs_key)
    policy_id = read_act_record(home).policy_id
    return Entrant(policy_id, partial(_ActPolicy, policy_id, name, act, home), act.executed_actions)


def _train(name: str, act: Act, demonstrations: Dataset, seed: int, home: Path, inputs_key: str) -> None:
    scratch = home / "training"
    shutil.rmtree(scratch, ignore_errors=True)
    export_lerobot(demonstrations, scratch / "dataset", "v3.0", as_video=False, labels=None)
    arguments = [
        "--policy.type=act",
        "--policy.push_to_hub=false",
        "--trackio.enable=false",
        f"--policy.chunk_size={act.chunk_size}",
        f"--policy.n_action_steps={act.executed_actions}",
        "--dataset.repo_id=local/demonstrations",
        f"--dataset.root={scratch / 'dataset'}",
        f"--output_dir={scratch / 'run'}",
        f"--seed={seed}",
        "--steps=1000000000",
        *act.arguments,
    ]
    console.print(f"{name}: training for {act.minutes:g} minutes; its log is {home / 'lerobot.log'}")
    with closing(_process(name, act, home)) as process:
        process.patience_s += 10 * 60 * act.minutes  # The process may get only a share of the cores.
        done = process.call("train", arguments=arguments, seconds=60 * act.minutes)
    with atomic(home / "model") as model:
        Path(done["model"]).rename(model)
        record = ActRecord(
            inputs_key=inputs_key,
            policy_id=f"act-{file_digest(model / 'model.safetensors')[:8]}",
            updates=done["updates"],
            seconds=round(done["seconds"], 1),
            versions=process.versions,
        )
        write_json(model / "pave.json", record)
    shutil.rmtree(scratch)  # The optimiser's state is twice the size of the model.


def _process(name: str, act: Act, home: Path) -> HostProcess:
    """Make the host process for ACT, which inherits PAVE's cores and thread settings."""
    return HostProcess(act, key=f"act.{name}", title=name, module="lerobot_act", arguments={}, log=home / "lerobot.log")


class _ActPolicy:
    """A trained ACT as a `ChunkPolicy`. It reads no instruction, and draws no noise."""

    def __init__(self, policy_id: str, name: str, act: Act, home: Path) -> None:
        self.id = policy_id
        self._process = _process(name, act, home)
        self._process.call("load", model=str(home / "model"))

    def prompt(self, instruction: str) -> None:
        """Accept any instruction."""

    def act(self, observation: Observation, instruction: str, rng: np.random.Generator) -> Floats:
        images = {IMAGES + camera: decode_image(jpeg) for camera, jpeg in observation.images.items()}
        features = {STATE: observation.state.astype(np.float32), **images}
        return np.asarray(self._process.call("act", **features)["actions"])

    def close(self) -> None:
        self._process.close()

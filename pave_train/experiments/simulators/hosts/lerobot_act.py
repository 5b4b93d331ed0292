"""LeRobot's ACT: trained by LeRobot's own trainer, and run through its own processors."""

from __future__ import annotations

import importlib
import os
import sys
import time
from pathlib import Path
from typing import Any
from unittest.mock import patch

from . import lerobot_policy

_BACKBONE = "timm/resnet18.tv_in1k"
"""The hub's copy of torchvision's ImageNet weights, which are ACT's default."""


class _OutOfTime(Exception):
    """Raised to leave the trainer once the checkpoint is saved."""


class Host(lerobot_policy.Host):
    """The host of ACT. One process either trains, or loads a checkpoint and acts."""

    def train(self, arguments: list[str], seconds: float) -> dict[str, Any]:
        """Run `lerobot-train` until the first update that ends after `seconds`, or until its own last step.

        The trainer has no time limit, so this replaces its decision of when to save. ACT's learning rate is constant,
        so a run that is stopped equals one that was planned that short. The clock starts after one update.

        Returns:
            The number of `updates`, the `seconds` that they took, and the folder of the `model`.
        """
        self._provide_backbone()
        trainer = importlib.import_module("lerobot.scripts.lerobot_train")
        # On a CPU, the time in which other programs had the cores does not count as training time.
        clock = time.monotonic if self._torch.cuda.is_available() else time.thread_time
        started: float | None = None
        done: dict[str, Any] = {}

        def should_save(step: int, _save_freq: int, last_step: int) -> bool:
            nonlocal started
            started = started or clock()
            done.update(updates=step, seconds=clock() - started)
            return bool(done["seconds"] >= seconds or step == last_step)

        def stop(checkpoint: Path) -> None:
            raise _OutOfTime(checkpoint)

        sys.argv = ["lerobot-train", *arguments]
        with patch.multiple(trainer, should_save_checkpoint=should_save, update_last_checkpoint=stop):
            try:
                trainer.main()
            except _OutOfTime as stopped:
                return done | {"model": str(stopped.args[0] / "pretrained_model")}
        raise RuntimeError("the trainer ended without a checkpoint")

    def _provide_backbone(self) -> None:
        """Put the weights where torchvision looks before it downloads, so that the hub is the only source needed."""
        weights = importlib.import_module("torchvision.models").ResNet18_Weights.IMAGENET1K_V1
        stored = importlib.import_module("huggingface_hub").hf_hub_download(_BACKBONE, "model.safetensors")
        cache = Path(os.environ["PAVE_SCRATCH"], "hub", "checkpoints")
        cache.mkdir(parents=True, exist_ok=True)
        self._torch.hub.set_dir(cache.parent)
        tensors = importlib.import_module("safetensors.torch").load_file(stored)
        self._torch.save(tensors, cache / Path(weights.url).name)

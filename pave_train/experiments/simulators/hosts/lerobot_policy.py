"""A LeRobot checkpoint of any policy that predicts chunks, run through its own processors."""

from __future__ import annotations

import importlib
import importlib.metadata
from typing import Any

import numpy as np


class Host:
    """The host of a LeRobot policy. One process loads one checkpoint, and then acts."""

    def __init__(self) -> None:
        self._torch = importlib.import_module("torch")
        self._policy: Any = None
        self._before: Any = None
        self._after: Any = None

    def versions(self) -> dict[str, str]:
        return {name: importlib.metadata.version(name) for name in ("lerobot", "torch", "torchvision")}

    def load(self, model: str) -> dict[str, Any]:
        """Load the checkpoint in the folder `model`, and return the `device` that it runs on."""
        factory = importlib.import_module("lerobot.policies.factory")
        settings = importlib.import_module("lerobot.configs.policies").PreTrainedConfig.from_pretrained(model)
        if hasattr(settings, "pretrained_backbone_weights"):
            settings.pretrained_backbone_weights = None  # The checkpoint has all the weights, so download none.
        self._policy = factory.get_policy_class(settings.type).from_pretrained(model, config=settings, strict=True)
        self._before, self._after = factory.make_pre_post_processors(
            settings, pretrained_path=model, preprocessor_overrides={"device_processor": {"device": settings.device}}
        )
        return {"device": str(settings.device)}

    def act(self, task: str = "", seed: int | None = None, **features: np.ndarray) -> dict[str, Any]:
        """Return `actions` [chunk size, action size] for the state and the RGB images, named as in the dataset."""
        prepare = importlib.import_module("lerobot.policies.utils").prepare_observation_for_inference
        if seed is not None:
            self._torch.manual_seed(seed)
        self._policy.reset()  # Requests come from any client and any episode, so none may leave a history.
        with self._torch.inference_mode():
            batch = self._before(prepare(features, self._torch.device(self._policy.config.device), task))
            actions = self._after(self._policy.predict_action_chunk(batch))
        return {"actions": actions[0].double().cpu().numpy()}

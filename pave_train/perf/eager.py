"""The baseline of `pave bench infer`: the modules that were trained, called as they are."""

from __future__ import annotations

import time
from functools import partial
from pathlib import Path

import torch

from pave_core.arrays import Floats
from pave_core.bundle.manifest import STAGES, Precision
from pave_core.episode import Condition
from pave_core.profile import load_profile
from pave_core.runtimes import Runtime, seconds_of
from pave_core.runtimes.inputs import GraphInputs, graph_inputs
from pave_train.compute.processes import accelerator, autocast, hardware, uses_bf16
from pave_train.export.bundling import run_eager
from pave_train.models.actor import Deployed
from pave_train.models.decoders.flow import Context
from pave_train.perf.stand_ins import random_frame, random_source, write_random_bundle
from pave_train.presets import Preset

_BRIEF_S = 0.1


class Eager:
    """The eager PyTorch model as a runtime.

    It has fused attention and the trainer's settings for memory, and runs in mixed precision on a GPU.
    """

    def __init__(self, model: Deployed) -> None:
        self._device = accelerator().device
        self._model = model.to(self._device)
        self.precision = Precision.BF16 if self._device.type == "cuda" and uses_bf16("auto") else Precision.FP32
        self.description = f"PyTorch {torch.__version__} in {self.precision}, eager, on the {hardware()}"

    def run(self, inputs: GraphInputs) -> Floats:
        with autocast(self.precision):
            return run_eager(self._model, inputs)

    @torch.no_grad()
    def stage_seconds(self, inputs: GraphInputs) -> dict[str, float]:
        given = {name: torch.from_numpy(array).to(self._device) for name, array in inputs.typed().items()}
        with autocast(self.precision):
            times = [self._now()]
            features = self._model.encoder(given["images"])
            times.append(self._now())
            memory = self._model.actor.represent(features, given["token_ids"], given["placeholder_index"])[1]
            times.append(self._now())
            self._model.actor.decoder.sample(
                given["noise"], Context(memory, given["state"]), guidance=given.get("guidance")
            )
            times.append(self._now())
        return {stage: times[i + 1] - times[i] for i, stage in enumerate(STAGES)}

    def close(self) -> None:
        del self._model

    def _now(self) -> float:
        if self._device.type == "cuda":
            torch.cuda.synchronize()
        return time.perf_counter()


def load_eager(preset: Preset, robot: str, bundle: Path) -> tuple[Runtime, GraphInputs]:
    """Make the eager baseline and its inputs, and write the bundle that the other runtimes load.

    The baseline's inputs have no padding in the prompt, and no committed action.
    """
    source = random_source(preset, load_profile(robot))
    write_random_bundle(bundle, source)
    eager = Eager(source.model)
    interface = source.interface
    frame = random_frame(source.interface)
    prompt = interface.prompt.encode(source.tokenizer, frame.instruction, Condition.POSITIVE)
    prompt = prompt._replace(token_ids=prompt.token_ids[: prompt.placeholder_index[-1] + 1])
    noise = torch.randn(interface.horizon, len(interface.action_names)).numpy()
    inputs = graph_inputs(interface, frame.images, frame.state, prompt, noise, frame.committed)

    def best_seconds(threads: int) -> float:
        torch.set_num_threads(threads)
        return min(seconds_of(partial(eager.run, inputs)) for _ in range(20))

    if seconds_of(partial(eager.run, inputs)) < _BRIEF_S:  # A small model may be faster on one thread.
        torch.set_num_threads(min((1, torch.get_num_threads()), key=best_seconds))
    return eager, inputs

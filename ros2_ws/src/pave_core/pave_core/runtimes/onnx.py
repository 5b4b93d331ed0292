"""The runtime that runs a bundle with ONNX Runtime on the CPU."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime

from pave_core.arrays import Floats
from pave_core.bundle.manifest import STAGE_OUTPUTS, STAGES, Manifest, Precision, graph_file, weights_file
from pave_core.errors import PaveError
from pave_core.runtimes import seconds_of
from pave_core.runtimes.inputs import GraphInputs
from pave_core.runtimes.precisions import Precisions

_SMALL_STAGE_BYTES = 20 << 20


class OnnxRuntime:
    """A `Runtime` that runs the three stages in turn, in fp32 on the CPU."""

    def __init__(self, bundle: Path, manifest: Manifest, precision: str | None) -> None:
        if Precisions(precision, Precision.FP32).coarsest != Precision.FP32:
            raise PaveError("the onnx runtime computes on the CPU, and only in fp32")
        self.precision = Precision.FP32
        self.description = f"ONNX Runtime {onnxruntime.__version__} in fp32 on the CPU"
        self._stages = {stage: _Stage(bundle, stage) for stage in STAGES}

    def run(self, inputs: GraphInputs) -> Floats:
        """Run the graph, and return the normalised chunk [1, horizon, action size]."""
        values = inputs.typed()
        for stage in self._stages.values():
            stage.run(values)
        return values["actions"]

    def run_stage(self, stage: str, values: Mapping[str, np.ndarray]) -> Floats:
        """Return one stage's output, given the graph's inputs and the earlier stages' outputs by name."""
        own = dict(values)
        self._stages[stage].run(own)
        return own[STAGE_OUTPUTS[stage]]

    def stage_seconds(self, inputs: GraphInputs) -> dict[str, float]:
        """Run the graph, and return the seconds that each stage takes."""
        values = inputs.typed()
        return {name: seconds_of(partial(stage.run, values)) for name, stage in self._stages.items()}

    def close(self) -> None:
        """Free the weights' memory."""
        self._stages = {}


class _Stage:
    def __init__(self, bundle: Path, stage: str) -> None:
        options = onnxruntime.SessionOptions()
        # Between calls, workers that spin would take a core from the controller.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        options.add_session_config_entry("session.dynamic_block_base", "4")  # So that a shared core gets less work.
        unfused = ["MatMulAddFusion"]  # It would copy each bias over the whole output, on one core.
        if (bundle / weights_file(stage)).stat().st_size < _SMALL_STAGE_BYTES:
            options.intra_op_num_threads = 1
            unfused = []
        path = bundle / graph_file(stage, Precision.FP32)
        try:
            self._session = onnxruntime.InferenceSession(
                str(path), options, providers=["CPUExecutionProvider"], disabled_optimizers=unfused
            )
        except Exception as error:  # Its errors have no common class.
            raise PaveError(f"{path}: ONNX Runtime cannot load it ({' '.join(str(error).split())[:300]})") from None
        self._inputs = [value.name for value in self._session.get_inputs()]
        self._output = self._session.get_outputs()[0].name

    def run(self, values: dict[str, np.ndarray]) -> None:
        values[self._output] = self._session.run(None, {name: values[name] for name in self._inputs})[0]

"""ONNX Runtime on the CPU."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import onnxruntime

from pave_core.arrays import Floats
from pave_core.bundle import GRAPH
from pave_core.runtimes import GraphInputs

_SMALL_GRAPH_BYTES = 50 << 20


class OnnxRuntime:
    """Runs `actor.onnx` as it is."""

    def __init__(self, bundle: Path) -> None:
        options = onnxruntime.SessionOptions()
        # Idle workers that spin would take a core from the controller, and a small graph gains nothing from them.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        if sum(path.stat().st_size for path in bundle.glob(f"{GRAPH}*")) < _SMALL_GRAPH_BYTES:
            options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(str(bundle / GRAPH), options, providers=["CPUExecutionProvider"])

    def run(self, inputs: GraphInputs) -> Floats:
        """The normalised chunk [1, horizon, action size]."""
        return np.asarray(self._session.run(None, inputs._asdict())[0])

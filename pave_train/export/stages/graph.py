"""Writing an ONNX graph operator by operator.

A traced export would take minutes at full size, and its operators and bytes would change with each release of PyTorch.
These graphs hold only operators that TensorRT 10.3 has, and the same weights always give the same files.
"""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import onnx
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor

from pave_core.bundle.manifest import Precision

OPSET, _IR_VERSION = 20, 9
"""The newest operator set and IR version that TensorRT 10.3 reads."""
_ALIGNMENT = 64
_NARROW_TYPES = {Precision.BF16: TensorProto.BFLOAT16, Precision.FP16: TensorProto.FLOAT16}

Operand = str | float | Sequence[int] | np.ndarray
"""A value's name, a float32 scalar, a list of int64, or a small array."""


class Weights:
    """One stage's weights, in float32, as ONNX's external data. The graphs of every precision point into it."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._stored = dict[str, TensorProto]()

    def store(self, name: str, values: Tensor) -> TensorProto:
        """Append a tensor to the file unless its name is already stored, and return the ONNX reference to it."""
        if name not in self._stored:
            array = values.detach().to("cpu", torch.float32).contiguous().numpy()
            self._file.write(bytes(-self._file.tell() % _ALIGNMENT))
            tensor = TensorProto(name=name, dims=array.shape, data_type=TensorProto.FLOAT)
            tensor.data_location = TensorProto.EXTERNAL
            place = {"location": Path(self._file.name).name, "offset": self._file.tell(), "length": array.nbytes}
            for key, value in place.items():
                tensor.external_data.add(key=key, value=str(value))
            self._file.write(array.data)
            self._stored[name] = tensor
        return self._stored[name]


class Graph:
    """One stage's ONNX graph at one precision.

    Values are passed around by name, and an operator that is asked for twice is written once. In a bf16 or fp16 graph,
    values that `narrow` has cast have that type, and an operator that also gets a float32 value computes in float32.
    """

    def __init__(self, stage: str, weights: Weights, precision: Precision) -> None:
        self.stage = stage
        self.precision = precision
        self._weights = weights
        self.nodes: list[onnx.NodeProto] = []
        self.inputs: list[onnx.ValueInfoProto] = []
        self.outputs: list[onnx.ValueInfoProto] = []
        self.initializers: dict[str, TensorProto] = {}
        self._known: dict[object, str] = {}
        self._narrow: set[str] = set()

    def input(self, name: str, shape: Sequence[int], integer: bool = False) -> str:
        """Declare a float32 input, or an int32 one with `integer`, and return its name."""
        kind = TensorProto.INT32 if integer else TensorProto.FLOAT
        self.inputs.append(helper.make_tensor_value_info(name, kind, shape))
        return name

    def output(self, name: str, value: str, shape: Sequence[int]) -> None:
        """Declare `value` as the float32 output `name`."""
        self.nodes.append(helper.make_node("Reshape", [self.wide(value), self._named(shape)], [name], name))
        self.outputs.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, shape))

    def weight(self, name: str, values: Tensor) -> str:
        """Store a float32 constant in the stage's weights, and return its name."""
        name = f"{self.stage}.{name}"
        self.initializers[name] = self._weights.store(name, values)
        return name

    def op(self, kind: str, *operands: Operand, **attributes: Any) -> str:  # noqa: ANN401
        """Add an ONNX operator of type `kind`, and return the name of its output."""
        names = [self._named(operand) for operand in operands]
        values = names if kind in ("Add", "Sub", "Mul", "Div", "MatMul", "Concat") else names[:1]
        narrow = all(name in self._narrow for name in values)
        if not narrow:
            names[: len(values)] = map(self.wide, values)
        return self._node(kind, names, attributes, narrow)

    def narrow(self, value: str) -> str:
        """Cast a value to the graph's precision. TensorRT folds the cast of a weight as it builds."""
        if self.precision == Precision.FP32 or value in self._narrow:
            return value
        return self._node("Cast", [value], {"to": _NARROW_TYPES[self.precision]}, True)

    def wide(self, value: str) -> str:
        """Cast a value to float32, if it is in bf16 or fp16."""
        return self._node("Cast", [value], {"to": TensorProto.FLOAT}, False) if value in self._narrow else value

    def cut(self, value: str, axis: int, start: int, end: int) -> str:
        """Return `value[start:end]` along an axis."""
        return self.op("Slice", value, [start], [end], [axis])

    def _node(self, kind: str, names: list[str], attributes: dict[str, Any], narrow: bool) -> str:
        key = repr((kind, names, attributes))
        if key not in self._known:
            self._known[key] = name = f"{self.stage}/{kind}_{len(self.nodes)}"
            self.nodes.append(helper.make_node(kind, names, [name], name, **attributes))
            if narrow:
                self._narrow.add(name)
        return self._known[key]

    def _named(self, operand: Operand) -> str:
        if isinstance(operand, str):
            return operand
        if not isinstance(operand, np.ndarray):
            operand = np.array(operand, np.float32 if isinstance(operand, float) else np.int64)
        key = (operand.dtype, operand.shape, operand.tobytes())
        if key not in self._known:
            self._known[key] = name = f"{self.stage}/constant_{len(self._known)}"
            self.initializers[name] = numpy_helper.from_array(operand, name)
        return self._known[key]


def save(stages: Sequence[Graph], path: Path) -> None:
    """Write one stage, or several chained together, where an output feeds the later input of the same name."""
    made = {value.name for stage in stages for value in stage.outputs}
    graph = helper.make_graph(
        [node for stage in stages for node in stage.nodes],
        "+".join(stage.stage for stage in stages),
        [value for stage in stages for value in stage.inputs if value.name not in made],
        stages[-1].outputs,
        [tensor for stage in stages for tensor in stage.initializers.values()],
    )
    opsets = [helper.make_opsetid("", OPSET)]
    path.write_bytes(helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION).SerializeToString())

"""Writing any frozen module into a graph, by tracing it with `torch.onnx.export`."""

from __future__ import annotations

import logging
import warnings
from typing import Any

import onnx
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import nn

from pave_core.errors import PaveError
from pave_train.export.stages.graph import OPSET, Graph, Operand

_PRODUCTS = ("MatMul", "Gemm")
"""The operators that take the graph's precision. TensorRT 10.3's operator set has no convolution in bf16."""


class Traced:
    """A module with one input and one output, traced once and then written at any precision."""

    def __init__(self, module: nn.Module, input_shape: list[int]) -> None:
        self._name = type(module).__name__
        logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # It lists the optional packages that it lacks.
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", FutureWarning)
                program = torch.onnx.export(module, (torch.zeros(input_shape),), opset_version=OPSET, verbose=False)
        except torch.onnx.OnnxExporterError as error:
            cause = " ".join(str(error.__cause__ or error).split())[:300]
            raise PaveError(f"{self._name} cannot be exported to ONNX: {cause}") from None
        assert program is not None
        self._graph: onnx.GraphProto = program.model_proto.graph

    def write(self, g: Graph, x: str) -> str:
        """Write the module's operators on the value `x`. Only matmuls take the graph's precision."""
        values: dict[str, Operand] = {self._graph.input[0].name: x, "": ""}
        for tensor in self._graph.initializer:
            array = numpy_helper.to_array(tensor)
            is_weight = tensor.data_type == TensorProto.FLOAT and array.ndim > 0
            values[tensor.name] = g.weight(tensor.name, torch.tensor(array)) if is_weight else array
        used = {name for node in self._graph.node for name in node.input} | {self._graph.output[0].name}
        for node in self._graph.node:
            if used.intersection(node.output[1:]):
                raise PaveError(f"{self._name} cannot be exported: its {node.op_type} has several outputs")
            typed = g.narrow if node.op_type in _PRODUCTS else g.wide
            operands = [values[name] for name in node.input]
            operands = [typed(each) if isinstance(each, str) and each else each for each in operands]
            attributes: dict[str, Any] = {each.name: helper.get_attribute_value(each) for each in node.attribute}
            values[node.output[0]] = g.op(node.op_type, *operands, **attributes)
        return str(values[self._graph.output[0].name])

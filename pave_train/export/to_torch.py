"""A bundle's ONNX graph as a PyTorch module. It follows the stored graph, so a bundle outlives the model's code."""

from __future__ import annotations

import operator
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor, fx, nn
from torch.nn import functional

from pave_core.errors import PaveError

Call = tuple[Callable[..., Any], tuple[Any, ...]]
"""A function and its arguments."""

_PLAIN: dict[str, Callable[..., Any]] = {
    "Add": torch.add,
    "Sub": torch.sub,
    "Mul": torch.mul,
    "Div": torch.div,
    "Pow": torch.pow,
    "Max": torch.maximum,
    "Min": torch.minimum,
    "Less": torch.lt,
    "Where": torch.where,
    "Sqrt": torch.sqrt,
    "Relu": torch.relu,
    "Sigmoid": torch.sigmoid,
    "MatMul": torch.matmul,
}
_TYPES = {TensorProto.FLOAT: torch.float32, TensorProto.BFLOAT16: torch.bfloat16, TensorProto.FLOAT16: torch.float16}


def load_module(path: Path) -> tuple[fx.GraphModule, list[str], str]:
    """Translate an ONNX file, and return the module on the CPU, its arguments' names and its output's name."""
    stored = onnx.load(path, load_external_data=False).graph
    translation = _Translation({tensor.name: _constant(tensor, path.parent) for tensor in stored.initializer})
    names = [value.name for value in stored.input]
    translation.values |= {name: translation.graph.placeholder(name) for name in names}
    for node in stored.node:
        try:
            translation.add(node)
        except NotImplementedError:
            raise PaveError(f"{path}: the torch runtime has no operator {node.op_type}; upgrade PAVE") from None
    return translation.finish(stored.output[0].name), names, stored.output[0].name


def _constant(tensor: TensorProto, folder: Path) -> Tensor | list[int]:
    """Load an initializer. One of int64 is a shape or axes, and becomes a list."""
    place = {entry.key: entry.value for entry in tensor.external_data}
    if place:
        # The file is memory-mapped, so that a weight which is used in bf16 keeps no float32 copy in memory.
        array = np.memmap(folder / Path(place["location"]).name, "<f4", "c", int(place["offset"]), tuple(tensor.dims))
        return torch.from_numpy(array)
    values = numpy_helper.to_array(tensor)
    return values.tolist() if tensor.data_type == TensorProto.INT64 else torch.tensor(values)


class _Translation:
    def __init__(self, constants: dict[str, Any]) -> None:
        self.graph = fx.Graph()
        self.values = constants
        self._makers: dict[str, onnx.NodeProto] = {}
        self._buffers: dict[int, tuple[fx.Node, Tensor]] = {}

    def add(self, node: onnx.NodeProto) -> None:
        function, arguments = self._attention(node) or _call(node, [self.values[name] for name in node.input])
        self._makers[node.output[0]] = node
        if any(isinstance(argument, fx.Node) for argument in arguments):
            self.values[node.output[0]] = self.graph.call_function(function, tuple(map(self._held, arguments)))
        else:
            self.values[node.output[0]] = function(*arguments)

    def finish(self, output: str) -> fx.GraphModule:
        self.graph.output(self.values[output])
        root = nn.Module()
        for node, tensor in self._buffers.values():
            root.register_buffer(str(node.target), tensor)
        module = fx.GraphModule(root, self.graph)
        module.graph.eliminate_dead_code()
        module.recompile()
        return module

    def _held(self, argument: Any) -> Any:  # noqa: ANN401
        if not isinstance(argument, Tensor):
            return argument
        if id(argument) not in self._buffers:
            node = self.graph.create_node("get_attr", f"constant_{len(self._buffers)}")
            self._buffers[id(argument)] = node, argument
        return self._buffers[id(argument)][0]

    def _attention(self, node: onnx.NodeProto) -> Call | None:
        """Return a call of PyTorch's fused attention if `node` is the matmul that ends an attention, or else None.

        The attention's other operators then become dead code.
        """
        softmax = self._makers.get(node.input[0])
        mask = None
        for between in ("Reshape", "Cast"):
            if softmax is not None and softmax.op_type == between:
                softmax = self._makers.get(softmax.input[0])
        if node.op_type != "MatMul" or softmax is None or softmax.op_type != "Softmax":
            return None
        scores = self._makers[softmax.input[0]]
        if scores.op_type == "Add":
            scores, mask = self._makers[scores.input[0]], self.values[scores.input[1]]
        if scores.op_type != "MatMul":
            return None
        names = scores.input[0], self._makers[scores.input[1]].input[0], node.input[1]
        causal = isinstance(mask, Tensor) and torch.equal(mask < 0, torch.ones(len(mask), len(mask)).triu(1).bool())
        return _attend, (*(self.values[name] for name in names), None if causal else mask, causal)


def _call(node: onnx.NodeProto, inputs: list[Any]) -> Call:
    options = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
    x = inputs[0]
    match node.op_type:
        case kind if kind in _PLAIN:
            return _PLAIN[kind], tuple(inputs)
        case "Cast":
            return _cast, (x, _TYPES[options["to"]])
        case "Concat":
            return _concatenate, (options["axis"], *inputs)
        case "Conv" if _is_plain(options):
            spacing = options["strides"], options["pads"][:2], options["dilations"], options["group"]
            return functional.conv2d, (x, inputs[1], inputs[2] if len(inputs) > 2 else None, *spacing)
        case "MaxPool" if _is_plain(options):
            spacing = options["strides"], options["pads"][:2], options["dilations"], bool(options["ceil_mode"])
            return functional.max_pool2d, (x, options["kernel_shape"], *spacing)
        case "AveragePool" if not any(options["pads"]) and not options["ceil_mode"]:
            return functional.avg_pool2d, (x, options["kernel_shape"], options["strides"])
        case "Expand":
            return _expand, (x, inputs[1])
        case "Gather":
            return operator.getitem if options["axis"] == 0 else _gather_tokens, (x, inputs[1])
        case "Gelu":
            return _gelu, (x, options.get("approximate", b"none").decode())
        case "LayerNormalization":
            return functional.layer_norm, (x, tuple(inputs[1].shape), *inputs[1:], options["epsilon"])
        case "ReduceMean":
            return torch.mean, (x, inputs[1], True)
        case "Reshape":
            return _reshape, (x, inputs[1])
        case "Slice":
            (start,), (end,), (axis,) = inputs[1:]
            return torch.narrow, (x, axis, start, end - start)
        case "Softmax":
            return torch.softmax, (x, options["axis"])
        case "Transpose":
            return torch.permute, (x, options["perm"])
    raise NotImplementedError


def _is_plain(options: dict[str, Any]) -> bool:
    """Return whether a window slides over two axes, with the same padding on both sides."""
    return len(options["pads"]) == 4 and options["pads"][:2] == options["pads"][2:]


def _attend(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, causal: bool) -> Tensor:
    # The fused kernels take one type, and keep their scores in float32 by themselves.
    query = query.to(value.dtype)
    key = key.to(value.dtype)
    mask = None if mask is None else mask.to(value.dtype)
    key, value = (each.expand(-1, query.shape[1], -1, -1) for each in (key, value))
    return functional.scaled_dot_product_attention(query, key, value, mask, is_causal=causal, scale=1.0)


def _cast(x: Tensor, dtype: torch.dtype) -> Tensor:
    return x.to(dtype)


def _concatenate(axis: int, *parts: Tensor) -> Tensor:
    return torch.cat(parts, axis)


def _expand(x: Tensor, shape: list[int]) -> Tensor:
    return x.expand([-1 if size == 1 else size for size in shape])


def _gather_tokens(x: Tensor, index: Tensor) -> Tensor:
    return x[:, index]


def _gelu(x: Tensor, approximate: str) -> Tensor:
    return functional.gelu(x, approximate=approximate)


def _reshape(x: Tensor, shape: list[int]) -> Tensor:
    return x.reshape([size or x.shape[axis] for axis, size in enumerate(shape)])

"""Writing an ONNX graph as one would write NumPy."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike
from onnx import helper, numpy_helper

Shape = Sequence[int | str | None]  # a text names an axis of any length, and None is unnamed


def _element(dtype: DTypeLike) -> int:
    return int(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


class Graph:
    """Values are known by their names. An operand that is not a name becomes a constant."""

    def __init__(self) -> None:
        self._graph = onnx.GraphProto(name="policy")
        self._numbers = itertools.count()

    def input(self, name: str, shape: Shape, dtype: DTypeLike = np.float64) -> None:
        self._graph.input.append(helper.make_tensor_value_info(name, _element(dtype), shape))

    def output(self, name: str, value: str, dtype: DTypeLike, shape: Shape) -> None:
        self._graph.node.append(helper.make_node("Cast", [value], [name], to=_element(dtype)))
        self._graph.output.append(helper.make_tensor_value_info(name, _element(dtype), shape))

    def __call__(self, operator: str, *operands: ArrayLike, **attributes: Any) -> str:
        names = [o if isinstance(o, str) else self._constant(o) for o in operands]
        result = f"value{next(self._numbers)}"
        self._graph.node.append(helper.make_node(operator, names, [result], **attributes))
        return result

    def _constant(self, value: ArrayLike) -> str:
        name = f"constant{next(self._numbers)}"
        self._graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def cast(self, value: str, dtype: DTypeLike) -> str:
        return self("Cast", value, to=_element(dtype))

    def join(self, values: Sequence[str]) -> str:
        return self("Concat", *values, axis=1)

    def columns(self, value: str, start: int, stop: int) -> str:
        return self("Slice", value, [start], [stop], [1])

    def clip(self, value: str, low: ArrayLike, high: ArrayLike) -> str:
        return self("Min", self("Max", value, low), high)

    def call(self, model: onnx.ModelProto, operand: str) -> list[str]:
        """Inline a model of one input, and return its outputs."""
        inner = onnx.compose.add_prefix_graph(model.graph, f"network{next(self._numbers)}/")
        self._graph.node.append(helper.make_node("Identity", [operand], [inner.input[0].name]))
        self._graph.node.extend(inner.node)
        self._graph.initializer.extend(inner.initializer)
        return [output.name for output in inner.output]

    def model(self, like: onnx.ModelProto) -> onnx.ModelProto:
        # ONNX Runtime 1.20 names a node that it fuses after its parts, and refuses two of a name.
        for node in self._graph.node:
            node.name = node.name or f"node{next(self._numbers)}"
        return helper.make_model(
            self._graph,
            ir_version=like.ir_version,
            opset_imports=like.opset_import,
            functions=like.functions,
        )

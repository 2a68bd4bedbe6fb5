"""A policy's best action as an ONNX graph."""

from __future__ import annotations

import contextlib
import io
import logging
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx
import torch
from onnx_ir.passes.common import ClearMetadataAndDocStringPass
from torch import Tensor, nn

from drlcouple.agent.graph import Graph
from drlcouple.errors import Error
from drlcouple_agents.policy import Policy

_OPSET = 18
_ROWS = 3  # torch takes a size of 0 or 1 for a constant


class _Noiseless(nn.Module):
    def __init__(self, policy: Policy) -> None:
        super().__init__()
        self.policy = policy

    def forward(self, joined: Tensor) -> tuple[Tensor, ...]:
        split = joined.shape[1] - self.policy.memory_size
        noise = joined.new_zeros(joined.shape[0], self.policy.noise_size)
        action, _, memory = self.policy.forward(joined[:, :split], noise, joined[:, split:])
        return (action, memory) if self.policy.memory_size else (action,)


def trace(policy: Policy, observation_size: int) -> bytes:
    """From any number of rows of [scaled observation, memory] to the action and any new memory."""
    module, width = _Noiseless(policy).eval(), observation_size + policy.memory_size
    # Python's `len(batch)` is enough to fix the number of rows, which torch 2.9 takes for an error.
    model = None
    with contextlib.suppress(Error):
        model = _export(module, torch.zeros(_ROWS, width), ({0: torch.export.Dim("rows")},))
    if model is None or model.graph.input[0].type.tensor_type.shape.dim[0].dim_value:
        model = _export(module, torch.zeros(1, width), None)
        model.graph.CopyFrom(_row_by_row(model.graph, width))
    serialised: bytes = model.SerializeToString()
    return serialised


def chain(first: bytes, second: bytes, observation_size: int, memory_size: int) -> bytes:
    """One traced policy's action as the observation of a second, which alone has a memory."""
    graph, models = Graph(), [onnx.load_from_string(model) for model in (first, second)]
    graph.input("joined", ["rows", width := observation_size + memory_size], np.float32)
    [action] = graph.call(models[0], graph.columns("joined", 0, observation_size))
    memory = [graph.columns("joined", observation_size, width)] if memory_size else []
    for index, output in enumerate(graph.call(models[1], graph.join([action, *memory]))):
        graph.output(f"output{index}", output, np.float32, ["rows", None])
    serialised: bytes = graph.model(like=models[1]).SerializeToString()
    return serialised


def _export(module: nn.Module, example: Tensor, free: Any) -> onnx.ModelProto:
    try:
        with _quiet():
            program = torch.onnx.export(
                module,
                (example,),
                dynamic_shapes=free,
                opset_version=_OPSET,
                dynamo=True,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        raise Error(str(cause).strip().partition("\n")[0]) from None
    assert program
    ClearMetadataAndDocStringPass()(program.model)  # they hold the paths of the user's files
    return program.model_proto


def _row_by_row(body: onnx.GraphProto, width: int) -> onnx.GraphProto:
    make, single = onnx.helper, onnx.TensorProto.FLOAT
    del body.value_info[:]  # torch 2.9 notes a wrong shape for an LSTM's output
    names = [f"all {output.name}" for output in body.output]
    stacked = [f"{name}, stacked" for name in names]
    nodes = [
        make.make_node("Constant", [], ["row axis"], value_ints=[1]),
        make.make_node("Unsqueeze", ["all rows", "row axis"], ["batches of one"]),
        make.make_node("Scan", ["batches of one"], stacked, body=body, num_scan_inputs=1),
        *(make.make_node("Flatten", [a], [b]) for a, b in zip(stacked, names, strict=True)),
    ]
    inputs = [make.make_tensor_value_info("all rows", single, ["rows", width])]
    outputs = [make.make_tensor_value_info(name, single, ["rows", None]) for name in names]
    return make.make_graph(nodes, "row by row", inputs, outputs)


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """The exporter warns of its own internals, and prints whole graphs when it fails."""
    before = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(), contextlib.redirect_stderr(io.StringIO()):
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(before)

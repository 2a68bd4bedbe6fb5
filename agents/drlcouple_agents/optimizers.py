"""Torch's optimisers: built on first use, and saved as plain arrays."""

from __future__ import annotations

import functools
import json
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from drlcouple.agent import Arrays

Factory = Callable[..., torch.optim.Optimizer]
_OTHER = "other"  # the key of all state that is not a tensor, such as L-BFGS's history


class Optimizer:
    """Building a torch optimiser imports torch's compiler, which a policy that only acts can skip.

    `parameters` may be groups, as in torch. Those that need no gradient are left out.
    """

    def __init__(self, parameters: Iterable[Any], factory: Factory) -> None:
        given = list(parameters)
        groups = given if given and isinstance(given[0], dict) else [{"params": given}]
        self._groups = [group | {"params": _trainable(group["params"])} for group in groups]
        self._parameters = [parameter for group in self._groups for parameter in group["params"]]
        self._factory = factory

    @functools.cached_property
    def built(self) -> torch.optim.Optimizer:
        return self._factory(self._groups)

    def zero_grad(self) -> None:
        for parameter in self._parameters:
            parameter.grad = None

    def step(self, closure: Any = None) -> Any:
        return self.built.step(closure)

    def descend(self, loss: Tensor) -> None:
        """One gradient step. Parameters on which the loss does not depend stay as they are."""
        self.zero_grad()
        loss.backward(inputs=self._parameters)
        self.step()


def _trainable(parameters: Tensor | Iterable[Tensor]) -> list[Tensor]:
    listed = [parameters] if isinstance(parameters, Tensor) else parameters
    return [parameter for parameter in listed if parameter.requires_grad]


def optimizer_state(optimizer: torch.optim.Optimizer) -> Arrays:
    """By `position/name`. Hyper-parameters are left out, since a resume may change them."""
    arrays: Arrays = {}
    other = {}
    for position, state in optimizer.state_dict()["state"].items():
        for name, value in state.items():
            if isinstance(value, Tensor):
                arrays[f"{position}/{name}"] = value.numpy(force=True)
            else:
                other[f"{position}/{name}"] = value

    def set_aside(tensor: Tensor) -> dict[str, str]:
        key = f"{_OTHER}/{len(arrays)}"
        arrays[key] = tensor.numpy(force=True)
        return {"tensor": key}

    if other:
        arrays[_OTHER] = np.frombuffer(json.dumps(other, default=set_aside).encode(), np.uint8)
    return arrays


def load_optimizer_state(optimizer: torch.optim.Optimizer, arrays: Arrays) -> None:
    def restored(table: dict[str, Any]) -> Any:
        return torch.tensor(arrays[table["tensor"]]) if "tensor" in table else table

    values = {key: torch.tensor(arrays[key]) for key in arrays if not key.startswith(_OTHER)}
    if _OTHER in arrays:
        values |= json.loads(arrays[_OTHER].tobytes(), object_hook=restored)
    state: dict[int, dict[str, Any]] = defaultdict(dict)
    for key, value in values.items():
        position, _, name = key.partition("/")
        state[int(position)][name] = value
    optimizer.load_state_dict(optimizer.state_dict() | {"state": state})

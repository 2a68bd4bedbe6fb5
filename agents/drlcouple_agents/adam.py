"""Torch's fused Adam, without the Optimizer class around it.

That class imports the compiler, which takes seconds, and on a small network its bookkeeping costs
more than the update.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor

from drlcouple.system.arrays import Arrays


class Adam:
    def __init__(self, parameters: Iterable[Tensor], lr: float, eps: float = 1e-8) -> None:
        self.parameters = [parameter for parameter in parameters if parameter.requires_grad]
        self.lr, self._eps = lr, eps
        self.own_rates: dict[Tensor, float] = {}  # for parameters that do not follow `lr`
        self._moments = {
            "mean": [torch.zeros_like(p) for p in self.parameters],
            "square": [torch.zeros_like(p) for p in self.parameters],
            "steps": [torch.zeros((), device=p.device) for p in self.parameters],
        }

    def zero_grad(self) -> None:
        for parameter in self.parameters:
            parameter.grad = None

    def descend(self, loss: Tensor) -> None:
        self.zero_grad()
        loss.backward(inputs=self.parameters)
        self.step()

    @torch.no_grad()
    def step(self) -> None:
        """Parameters without a gradient stay as they are."""
        by_rate = defaultdict(list)
        for p, *moments in zip(self.parameters, *self._moments.values(), strict=True):
            if p.grad is not None:
                by_rate[self.own_rates.get(p, self.lr)].append((p, p.grad, *moments))
        for rate, used in by_rate.items():
            parameters, gradients, means, squares, steps = zip(*used, strict=True)
            torch._foreach_add_(steps, 1)
            torch._fused_adam_(
                *(parameters, gradients, means, squares, (), steps),
                lr=rate,
                beta1=0.9,
                beta2=0.999,
                weight_decay=0.0,
                eps=self._eps,
                amsgrad=False,
                maximize=False,
            )

    def _tensors(self) -> dict[str, Tensor]:
        return {f"{name}{i}": t for name, own in self._moments.items() for i, t in enumerate(own)}

    def state(self) -> Arrays:
        return {name: tensor.cpu().numpy() for name, tensor in self._tensors().items()}

    def load_state(self, state: Arrays) -> None:
        for name, tensor in self._tensors().items():
            tensor.copy_(torch.tensor(state[name]))

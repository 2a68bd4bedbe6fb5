"""Trust-region policy optimisation (Schulman et al. 2015)."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from drlcouple.system.schema import Count, Positive
from drlcouple_agents.onpolicy import ONE_STEP_DEFAULTS, Batch, OnPolicy, OnPolicySettings

_ITERATIONS = 10  # of conjugate gradients, and of halving a step that goes too far


class TRPOSettings(OnPolicySettings, frozen=True):
    max_kl: Positive = 0.02
    damping: Positive = 0.1
    critic_steps: Count = 20

    one_step_defaults = ONE_STEP_DEFAULTS | {"max_kl": 0.3}


def conjugate_gradients(product: Callable[[Tensor], Tensor], wanted: Tensor) -> Tensor:
    """The x for which product(x) is about `wanted`."""
    x, residual, direction = torch.zeros_like(wanted), wanted, wanted
    for _ in range(_ITERATIONS):
        if (size := residual @ residual) <= 1e-10 * (wanted @ wanted):
            break
        image = product(direction)
        length = size / (direction @ image)
        x, residual = x + length * direction, residual - length * image
        direction = residual + (residual @ residual) / size * direction
    return x


class TRPO(OnPolicy):
    Settings = TRPOSettings
    networks = ("mlp", "conv")  # torch's LSTM has no second derivative on a GPU
    settings: TRPOSettings

    def update(self, batch: Batch) -> dict[str, float]:
        settings, policy, rows = self.settings, self.policy, self.rows(batch)
        parameters = [parameter for parameter in policy.parameters() if parameter.requires_grad]
        before = policy.network(*rows.inputs).detach(), policy.log_noise.detach().clone()

        def kl() -> Tensor:
            return rows.share @ policy.divergence(*before, policy.network(*rows.inputs))

        def gradient(of: Tensor, **options: Any) -> Tensor:
            parts = torch.autograd.grad(of, parameters, materialize_grads=True, **options)
            return torch.cat([part.flatten() for part in parts])

        slope = gradient(kl(), create_graph=True)

        def fisher(vector: Tensor) -> Tensor:
            return gradient(slope @ vector, retain_graph=True) + settings.damping * vector

        loss = self.policy_loss(rows)
        step = conjugate_gradients(fisher, -gradient(loss))
        step *= (2 * settings.max_kl / (step @ fisher(step)).clamp(min=1e-20)).sqrt()
        with torch.no_grad():
            start = parameters_to_vector(parameters)
            for share in [*(0.5**halvings for halvings in range(_ITERATIONS)), 0]:
                vector_to_parameters(start + share * step, parameters)
                if (moved := kl().item()) <= settings.max_kl and self.policy_loss(rows) < loss:
                    break
        return {"kl": moved, "value_loss": self.fit_critic(rows, settings.critic_steps)}

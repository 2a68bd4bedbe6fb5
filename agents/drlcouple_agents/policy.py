"""The part of an agent that acts."""

from __future__ import annotations

import math

import torch
from torch import Tensor, nn

from drlcouple.system.arrays import Array
from drlcouple_agents.isolation import thread_count

HALF_LOG_TAU = 0.5 * math.log(math.tau)  # of the Gaussian density


class Policy(nn.Module):
    noise_size: int = 0
    memory_size: int = 0
    restrained: float = 0.0  # the share of training episodes to play with smaller controls

    def forward(
        self, observation: Tensor, noise: Tensor, memory: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Rows of scaled observations to (actions, their log-likelihoods, the new memory).

        `noise` is standard normal and is the only source of chance. Zeros give the best action.
        """
        raise NotImplementedError


class FrozenPolicy:
    """A policy's own copy, as the server calls it: on NumPy arrays."""

    def __init__(self, policy: Policy, device: torch.device, threads: int) -> None:
        self._policy, self._device = policy.eval().requires_grad_(False), device
        self._threads = threads
        self.noise_size, self.memory_size = policy.noise_size, policy.memory_size
        self.restrained = policy.restrained

    def act(self, observation: Array, noise: Array, memory: Array) -> tuple[Array, Array, Array]:
        with torch.inference_mode(), thread_count(self._threads):
            inputs = [torch.as_tensor(a, device=self._device) for a in (observation, noise, memory)]
            outputs = self._policy.forward(*inputs)
            action, likelihood, memory = [tensor.cpu().numpy() for tensor in outputs]
        return action, likelihood, memory

    def to_onnx(self, observation_size: int) -> bytes:
        from drlcouple_agents.tracing import trace  # loads the compiler

        return trace(self._policy, observation_size)


def uniform(noise: Tensor) -> Tensor:
    """Standard normal noise as uniform noise in [0, 1), with 0 staying 0."""
    return torch.erf(noise.abs() * 0.5**0.5).clamp(max=1 - 1e-6)

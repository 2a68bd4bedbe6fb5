"""A policy that samples: Gaussian for continuous actions, categorical for choices."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor, nn

from drlcouple.agent import Problem
from drlcouple_agents.networks import Network, Tanh, gentle_start
from drlcouple_agents.policy import HALF_LOG_TAU
from drlcouple_agents.recurrent import Recurrent
from drlcouple_agents.symmetry import like_action


class StochasticPolicy(Recurrent):
    def __init__(self, problem: Problem, settings: Any) -> None:
        spec = problem.spec
        super().__init__(spec, settings)
        self._continuous, self._choices = spec.continuous, list(spec.choices)
        self.noise_size = spec.continuous + sum(spec.choices)
        start = gentle_start(spec, settings.noise) + [0.0] * sum(spec.choices)
        self.network = Network(
            problem,
            settings,
            self.noise_size,
            extra=self.recalled,
            start=start,
            activation=Tanh,
            symmetry=like_action,
        )
        self.log_noise = nn.Parameter(torch.full((spec.continuous,), math.log(settings.noise)))

    def forward(
        self, observation: Tensor, noise: Tensor, memory: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        recalled, memory = self.recall(observation[None], memory)
        outputs = self.network.forward(observation, *recalled)
        split, deviation = self._continuous, self.log_noise.exp()
        if not self._choices:
            return torch.addcmul(outputs, deviation, noise), self._log_density(noise), memory
        gumbel = -torch.log(-torch.special.log_ndtr(noise[:, split:]))
        scores = (outputs[:, split:] + gumbel).split(self._choices, 1)
        action = torch.addcmul(outputs[:, :split], deviation, noise[:, :split])
        action = torch.cat([action, *(s.argmax(1, keepdim=True) for s in scores)], 1)
        return action, self.log_likelihood(outputs, action), memory

    def _log_density(self, errors: Tensor) -> Tensor:
        """Of continuous actions that lie so many deviations from their means."""
        return torch.addcmul(-self.log_noise - HALF_LOG_TAU, errors, errors, value=-0.5).sum(1)

    def log_likelihood(self, outputs: Tensor, action: Tensor) -> Tensor:
        split = self._continuous
        total = self._log_density((action[:, :split] - outputs[:, :split]) / self.log_noise.exp())
        for column, logs in enumerate(self._choice_logs(outputs), split):
            total = total + logs.gather(1, action[:, column, None].long())[:, 0]
        return total

    def divergence(self, earlier: Tensor, earlier_log_noise: Tensor, outputs: Tensor) -> Tensor:
        """Kullback and Leibler's, for each row, from what the policy once gave to `outputs`."""
        split, narrowing = self._continuous, earlier_log_noise - self.log_noise
        shift = (earlier[:, :split] - outputs[:, :split]) / self.log_noise.exp()
        total = (((2 * narrowing).expm1() + shift.square()) / 2 - narrowing).sum(1)
        for old, new in zip(self._choice_logs(earlier), self._choice_logs(outputs), strict=True):
            total = total + (old.exp() * (old - new)).sum(1)
        return total

    def choice_entropy(self, outputs: Tensor) -> Tensor:
        terms = [logs.exp() * logs for logs in self._choice_logs(outputs)]
        return -torch.cat(terms, 1).sum(1).mean()

    def overshoot(self, outputs: Tensor) -> Tensor:
        """How far the means lie out of bounds, where all samples clip alike and teach nothing."""
        excess = outputs[:, : self._continuous].abs() - 1.1
        if not (excess > 0).any():  # as is usual, and the gradient would cost as much as a layer's
            return outputs.new_zeros(())
        return excess.relu().square().sum(1).mean()

    def _choice_logs(self, outputs: Tensor) -> list[Tensor]:
        if not self._choices:
            return []
        return [x.log_softmax(1) for x in outputs[:, self._continuous :].split(self._choices, 1)]

"""Acting on action values: the best combination of choices, or now and then a random one."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from drlcouple.agent import Shuffle, Spec
from drlcouple.errors import Error
from drlcouple_agents.policy import uniform
from drlcouple_agents.recurrent import Recurrent

_MOST_ACTIONS = 4096


def like_values(spec: Spec, action: Shuffle) -> tuple[Sequence[int], Sequence[int]]:
    """Each combination of choices takes the value of its source."""
    table = np.arange(math.prod(spec.choices)).reshape(spec.choices).transpose(action.index)
    sources = table[tuple(slice(None, None, sign) for sign in action.sign)].ravel()
    return sources.tolist(), [1] * len(sources)


class EpsilonGreedy(Recurrent):
    """A subclass gives `values`. With probability ε a combination is picked at random."""

    noise_size = 2
    combinations: Tensor
    strides: Tensor

    def __init__(self, spec: Spec, settings: Any) -> None:
        super().__init__(spec, settings)
        choices = spec.choices
        count = math.prod(choices)
        if count > _MOST_ACTIONS:
            raise Error(
                f"{settings.algo} takes up to {_MOST_ACTIONS} combinations of choices, and these "
                "controls have more. Use fewer task.levels, per_agent, or PPO."
            )
        table = torch.stack(torch.unravel_index(torch.arange(count), choices), 1).float()
        strides = torch.tensor([math.prod(choices[i + 1 :]) for i in range(len(choices))]).float()
        self.register_buffer("combinations", table, persistent=False)
        self.register_buffer("strides", strides, persistent=False)
        self.epsilon: float = settings.epsilon_start

    def anneal(self, settings: Any, progress: float) -> None:
        left = max(1 - progress / max(settings.epsilon_fraction, 1e-9), 0)
        self.epsilon = settings.epsilon_end + (settings.epsilon_start - settings.epsilon_end) * left

    def values(self, observation: Tensor, *recalled: Tensor) -> Tensor:
        """Shape (row, combination)."""
        raise NotImplementedError

    def combination(self, action: Tensor) -> Tensor:
        return (action @ self.strides).long()

    def exploration(self, values: Tensor) -> Tensor | float:
        """How likely each row's pick is to be random."""
        return self.epsilon

    def forward(
        self, observation: Tensor, noise: Tensor, memory: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        recalled, memory = self.recall(observation[None], memory)
        values = self.values(observation, *recalled)
        count, best, epsilon = len(self.combinations), values.argmax(1), self.exploration(values)
        chance, pick = uniform(noise).unbind(1)
        index = torch.where(chance > 1 - epsilon, (pick * count).long(), best)
        likelihood = epsilon / count + (1 - epsilon) * (index == best)
        return self.combinations[index], likelihood.log(), memory

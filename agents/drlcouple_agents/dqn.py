"""Deep Q-learning (Mnih et al. 2015) with double Q, n-step returns and prioritised replay."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from drlcouple.agent import Problem
from drlcouple.errors import Error
from drlcouple.experience import Segment
from drlcouple.schema import Fraction, Positive
from drlcouple.spec import Shuffle, Spec
from drlcouple_agents.networks import Network
from drlcouple_agents.offpolicy import Batch, Lookahead, OffPolicy, OffPolicySettings
from drlcouple_agents.policy import Policy, uniform

_MOST_ACTIONS = 4096


class DQNSettings(OffPolicySettings, frozen=True):
    gamma: Fraction = 0.99
    updates_per_step: Positive = 0.25
    n_step: Lookahead = 5
    priority: Fraction = 0.5
    epsilon_start: Fraction = 1.0
    epsilon_end: Fraction = 0.05
    epsilon_fraction: Fraction = 0.2


def _like_values(spec: Spec, action: Shuffle) -> tuple[Sequence[int], Sequence[int]]:
    """The state's value stays, and each combination of choices takes the value of its source."""
    table = np.arange(math.prod(spec.choices)).reshape(spec.choices).transpose(action.index)
    sources = table[tuple(slice(None, None, sign) for sign in action.sign)].ravel()
    return [0, *(1 + sources).tolist()], [1] * (1 + len(sources))


class GreedyPolicy(Policy):
    """One value for each combination of choices. With probability ε it picks one at random."""

    noise_size = 2
    combinations: Tensor
    strides: Tensor

    def __init__(self, problem: Problem, settings: DQNSettings) -> None:
        super().__init__()
        choices = problem.spec.choices
        count = math.prod(choices)
        if count > _MOST_ACTIONS:
            raise Error(
                f"DQN takes up to {_MOST_ACTIONS} combinations of choices, and these controls have "
                "more. Use fewer task.levels, per_agent, or PPO."
            )
        table = torch.stack(torch.unravel_index(torch.arange(count), choices), 1).float()
        strides = torch.tensor([math.prod(choices[i + 1 :]) for i in range(len(choices))]).float()
        self.register_buffer("combinations", table, persistent=False)
        self.register_buffer("strides", strides, persistent=False)
        self.network = Network(
            problem, settings, 1 + count, start=[0.0] * (1 + count), norm=True, turns=_like_values
        )
        self.epsilon = settings.epsilon_start

    def values(self, observation: Tensor) -> Tensor:
        """Duelling: a state's value, shared by all actions, and what each action adds to it."""
        outputs = self.network.forward(observation)
        gains = outputs[:, 1:]
        return outputs[:, :1] + gains - gains.mean(1, keepdim=True)

    def forward(
        self, observation: Tensor, noise: Tensor, memory: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        count, best = len(self.combinations), self.values(observation).argmax(1)
        chance, pick = uniform(noise).unbind(1)
        index = torch.where(chance > 1 - self.epsilon, (pick * count).long(), best)
        likelihood = self.epsilon / count + (1 - self.epsilon) * (index == best)
        return self.combinations[index], likelihood.log(), memory


class DQN(OffPolicy):
    Settings = DQNSettings
    choices_only = True
    settings: DQNSettings
    policy: GreedyPolicy

    def __init__(self, problem: Problem, settings: DQNSettings) -> None:
        super().__init__(problem, settings)
        self.policy = GreedyPolicy(problem, settings)
        self.target = self.target_of(self.policy)
        self._adam = self.optimizer(self.policy.parameters())

    def learn(self, segments: Sequence[Segment], version: int, progress: float) -> dict[str, float]:
        start, end = self.settings.epsilon_start, self.settings.epsilon_end
        left = max(1 - progress / max(self.settings.epsilon_fraction, 1e-9), 0)
        self.policy.epsilon = end + (start - end) * left
        return super().learn(segments, version, progress) | {"epsilon": self.policy.epsilon}

    def update(self, batch: Batch) -> Tensor:
        with torch.no_grad():
            best = self.policy.values(batch.following).argmax(1, keepdim=True)
            future = self.target.values(batch.following).gather(1, best)[:, 0]
            target = batch.reward + batch.discount * future
        taken = (batch.action @ self.policy.strides).long()[:, None]
        value = self.policy.values(batch.observation).gather(1, taken)[:, 0]
        losses = nn.functional.huber_loss(value, target, reduction="none")
        self.descend(self._adam, (batch.weight * losses).mean(), "value_loss")
        return (value - target).abs()

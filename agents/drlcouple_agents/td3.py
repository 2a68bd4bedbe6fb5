"""Twin delayed deep deterministic policy gradient (Fujimoto et al. 2018), and DDPG."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from drlcouple.agent import Problem
from drlcouple.system.schema import Count, NonNegative, Positive
from drlcouple_agents.critics import Critics
from drlcouple_agents.networks import Network, gentle_start
from drlcouple_agents.offpolicy import Batch, OffPolicy, OffPolicySettings
from drlcouple_agents.policy import HALF_LOG_TAU, Policy
from drlcouple_agents.symmetry import like_action

_SATURATED = 2.5  # beyond this, tanh passes too little gradient for the policy to come back


class TD3Settings(OffPolicySettings, frozen=True):
    noise: Positive = 0.2
    target_noise: NonNegative = 0.1
    critics: Count = 2
    policy_delay: Count = 2
    layer_norm: bool = True


class DDPGSettings(TD3Settings, frozen=True):
    target_noise: NonNegative = 0.0
    critics: Count = 1
    policy_delay: Count = 1


class DeterministicPolicy(Policy):
    def __init__(self, problem: Problem, settings: TD3Settings) -> None:
        super().__init__()
        self.noise_size, self._noise = problem.spec.continuous, settings.noise
        start = [math.atanh(value) for value in gentle_start(problem.spec, settings.noise)]
        self.network = Network(
            problem, settings, self.noise_size, start=start, symmetry=like_action
        )

    def forward(
        self, observation: Tensor, noise: Tensor, memory: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        action = self.network.forward(observation).tanh() + self._noise * noise
        likelihood = -(0.5 * noise.square() + math.log(self._noise) + HALF_LOG_TAU).sum(1)
        return action.clamp(-1, 1), likelihood, memory


class TD3(OffPolicy):
    Settings = TD3Settings
    settings: TD3Settings
    policy: DeterministicPolicy

    def __init__(self, problem: Problem, settings: TD3Settings) -> None:
        super().__init__(problem, settings)
        self.critics = Critics(problem, settings, settings.critics)
        self.policy = DeterministicPolicy(problem, settings)
        self.targets, self.target_policy = self.target_of(self.critics), self.target_of(self.policy)
        self._critic_optimizer = self.optimizer(self.critics.parameters())
        self._policy_optimizer = self.optimizer(self.policy.parameters())

    def update(self, batch: Batch) -> Tensor:
        with torch.no_grad():
            smoothing = self.settings.target_noise * torch.randn_like(batch.action).clamp(-2.5, 2.5)
            action = self.target_policy.network.forward(batch.following).tanh() + smoothing
            future = self.targets.forward(batch.following, action.clamp(-1, 1)).amin(1)
        loss, error = self.critics.fit(batch, future)
        self.descend(self._critic_optimizer, loss, "value_loss")
        if self.updates % self.settings.policy_delay == 0:
            free = self.policy.network.forward(batch.observation)
            value = self.critics.forward(batch.observation, free.tanh(), 1).mean()
            saturation = (free.abs() - _SATURATED).relu().square().mean()
            self.descend(self._policy_optimizer, saturation - value, "policy_loss")
        return error


class DDPG(TD3):
    Settings = DDPGSettings

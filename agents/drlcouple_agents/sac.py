"""Soft actor-critic (Haarnoja et al. 2018), with a tuned temperature.

It is made gentle for solvers that can blow up: there is no phase of uniformly random actions, and
the noise starts at `noise` about the neutral control and never exceeds it.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from drlcouple.agent import Problem, Shuffle, Spec
from drlcouple.system.schema import Count, Positive
from drlcouple_agents.critics import Critics
from drlcouple_agents.networks import Network, gentle_start
from drlcouple_agents.offpolicy import Batch, OffPolicy, OffPolicySettings
from drlcouple_agents.policy import HALF_LOG_TAU, Policy


class SACSettings(OffPolicySettings, frozen=True):
    noise: Positive = 0.5
    final_noise: Positive = 0.1
    temperature: Positive = 0.01
    layer_norm: bool = True
    policy_delay: Count = 2


def _like_mean_and_spread(spec: Spec, action: Shuffle) -> tuple[Sequence[int], Sequence[int]]:
    size = spec.continuous
    return [*action.index, *(size + at for at in action.index)], action.sign + (1,) * size


class SquashedPolicy(Policy):
    def __init__(self, problem: Problem, settings: SACSettings) -> None:
        super().__init__()
        self.noise_size = size = problem.spec.continuous
        self._largest = math.log(settings.noise)
        start = [math.atanh(value) for value in gentle_start(problem.spec, settings.noise)]
        start += [2.0] * size
        self.network = Network(
            problem, settings, 2 * size, start=start, symmetry=_like_mean_and_spread
        )

    def forward(
        self, observation: Tensor, noise: Tensor, memory: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        mean, spread = self.network.forward(observation).chunk(2, 1)
        log_noise = self._largest + nn.functional.logsigmoid(spread)
        free = torch.addcmul(mean, log_noise.exp(), noise)
        log_slope = 2 * (math.log(2) - free - nn.functional.softplus(-2 * free))  # of tanh
        likelihood = -(0.5 * noise.square() + log_noise + log_slope + HALF_LOG_TAU).sum(1)
        return free.tanh(), likelihood, memory


class SAC(OffPolicy):
    Settings = SACSettings
    settings: SACSettings

    def __init__(self, problem: Problem, settings: SACSettings) -> None:
        super().__init__(problem, settings)
        self.critics = Critics(problem, settings, 2)
        self.targets = self.target_of(self.critics)
        self.policy = SquashedPolicy(problem, settings)
        self.log_temperature = nn.Parameter(torch.tensor(math.log(settings.temperature)))
        self._critic_optimizer = self.optimizer(self.critics.parameters())
        self._policy_optimizer = self.optimizer([*self.policy.parameters(), self.log_temperature])
        # That of a Gaussian whose deviation is `final_noise`, which has to be within reach.
        aim = min(settings.final_noise, settings.noise / 2)
        self._wanted_entropy = self.spec.continuous * (math.log(aim) + 0.5 + HALF_LOG_TAU)

    def _sample(self, observation: Tensor) -> tuple[Tensor, Tensor]:
        """Actions, and their entropy beyond what is wanted. That averages zero, so the bonus
        favours neither ending an episode nor prolonging it."""
        noise = torch.randn(len(observation), self.spec.continuous, device=self.device)
        action, likelihood, _ = self.policy.forward(observation, noise, noise)
        return action, -likelihood - self._wanted_entropy

    def update(self, batch: Batch) -> Tensor:
        with torch.no_grad():
            temperature = self.log_temperature.exp()
            action, entropy = self._sample(batch.following)
            future = self.targets.forward(batch.following, action).amin(1) + temperature * entropy
        loss, error = self.critics.fit(batch, future)
        self.descend(self._critic_optimizer, loss, "value_loss")
        if self.updates % self.settings.policy_delay == 0:
            action, entropy = self._sample(batch.observation)
            value = self.critics.forward(batch.observation, action).mean()
            surplus = entropy.mean()
            loss = self.log_temperature * surplus.detach() - value - temperature * surplus
            self.descend(self._policy_optimizer, loss, "policy_loss")
            self.figures["temperature"].append(temperature.item())
        return error

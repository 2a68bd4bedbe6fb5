"""Proximal policy optimisation (Schulman et al. 2017).

The clipped ratio is taken against the policy at the start of the update. Actions that an older
policy chose are weighted by their importance, which is 1 in sync mode.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from msgspec.structs import replace
from torch import Tensor, nn

from drlcouple.agent import AgentSettings, Problem
from drlcouple.experience import Segment
from drlcouple.protocol import Array
from drlcouple.schema import Count, CountOrAuto, Fraction, NonNegative, Positive
from drlcouple_agents.agent import Agent, Settings
from drlcouple_agents.estimators import advantages
from drlcouple_agents.networks import Network
from drlcouple_agents.rollout import Rollout
from drlcouple_agents.stochastic import StochasticPolicy
from drlcouple_agents.turning import like_value

_LARGEST_WEIGHT = 2.0
_WORST_SURPRISE = 5.0  # times the usual advantage


class PPOSettings(Settings, frozen=True):
    gamma: Fraction = 0.99
    batch_size: CountOrAuto = 0
    epochs: Count = 10
    clip: Positive = 0.2
    gae_lambda: Fraction = 0.9
    noise: Positive = 0.4
    entropy: NonNegative = 0.0
    choice_entropy: NonNegative = 0.01
    max_kl: Positive = 0.05
    memory: Count = 64
    sequence_steps: Count = 16

    def for_solvers(self, count: int) -> AgentSettings:
        settings = Settings.for_solvers(self, count)
        return replace(
            settings, batch_size=self.batch_size or max(100, settings.rollout_steps // 4)
        )


class Batch(NamedTuple):
    """Axes are (step, sequence, …). Without memory, each sequence is one step long."""

    observation: Tensor
    memory: Tensor  # one step: at the start of each sequence
    action: Tensor
    log_likelihood: Tensor
    advantage: Tensor
    target: Tensor
    counted: Tensor  # 0 for padding, and for steps that are too stale


class PPO(Agent):
    Settings = PPOSettings
    networks = ("mlp", "conv", "lstm")
    settings: PPOSettings
    policy: StochasticPolicy

    def __init__(self, problem: Problem, settings: PPOSettings) -> None:
        super().__init__(problem, settings)
        self.policy = StochasticPolicy(problem, settings)
        self.critic = Network(
            problem,
            settings,
            1,
            extra=self.policy.recalled,
            start=[0.0],
            activation=nn.Tanh,
            turns=like_value,
        )
        self._adam = self.optimizer(self.parameters(), eps=1e-5)

    def learn(self, segments: Sequence[Segment], version: int, progress: float) -> dict[str, float]:
        settings, rollout = self.settings, Rollout(segments)
        fresh = version - rollout.versions <= settings.max_lag
        batch = self._prepare(rollout, fresh)
        self._adam.lr = settings.learning_rate * (1 - 0.9 * progress)
        count = batch.action.shape[1]
        pieces = min(count, max(1, round(len(rollout) / settings.batch_size)))
        steering = True
        for _ in range(settings.epochs):
            order = torch.as_tensor(self.rng.permutation(count), device=self.device)
            shuffled = (column.index_select(1, order).tensor_split(pieces, 1) for column in batch)
            results = [self._step(Batch(*piece), steering) for piece in zip(*shuffled, strict=True)]
            kl, value_loss = np.mean(results, 0).tolist()
            # Once the policy has moved far enough, only the critic goes on learning.
            steering &= kl < settings.max_kl
        figures = {"kl": kl, "value_loss": value_loss, "learned": float(fresh.mean())}
        if self.spec.continuous:
            figures["noise"] = self.policy.log_noise.exp().mean().item()
        return figures

    @torch.no_grad()
    def _prepare(self, rollout: Rollout, fresh: Array) -> Batch:
        settings, policy = self.settings, self.policy
        observations = self.tensor(self.scaling.observations(rollout.observations))
        memories = self.tensor(rollout.memories)
        recalled, _ = policy.recall(observations[None], memories)
        values = self.critic(observations, *recalled)[:, 0].cpu().numpy()

        rows = rollout.sequences(settings.sequence_steps if policy.recalled else 1)
        real = rows >= 0
        inputs = observations[rollout.own[rows]], memories[rollout.own[rows[:1]]]
        action = self.tensor(rollout.actions[rows])
        outputs = policy.network(
            inputs[0].flatten(0, 1), *policy.recall(inputs[0], inputs[1][0])[0]
        )
        likelihood = policy.log_likelihood(outputs, action.flatten(0, 1)).view(rows.shape)
        log_weight = -rollout.log_likelihoods
        log_weight[rows[real]] += likelihood.cpu().numpy()[real]
        weight = np.exp(np.minimum(log_weight, np.log(_LARGEST_WEIGHT)))
        trace = np.minimum(weight, 1)

        rewards, advantage = rollout.scaled_rewards(self.scaling), np.empty(len(rollout))
        for at in rollout.by_segment():
            seen = values[np.concatenate([rollout.own[at], rollout.following[at[-1:]]])]
            advantage[at] = advantages(
                rewards[at], seen, rollout.final[at], trace[at], settings.gamma, settings.gae_lambda
            )
        doomed = np.concatenate(
            [np.full(s.rewards.size, s.end == "diverged") for s in rollout.segments]
        )
        if 0 < doomed.mean() < 0.5 and (usual := np.sqrt(np.mean(advantage[~doomed] ** 2))):
            # At full size, the penalty for one blow-up would drown all else in the rollout.
            advantage[doomed] = advantage[doomed].clip(min=-_WORST_SURPRISE * usual)
        target = values[rollout.own] + trace * advantage
        if len(rollout) > 1:
            advantage = (advantage - advantage.mean()) / (advantage.std() + 1e-12)
        rest = (weight * advantage)[rows], target[rows], real & fresh[rows]
        return Batch(*inputs, action, likelihood, *map(self.tensor, rest))

    def _step(self, batch: Batch, steering: bool) -> tuple[float, float]:
        settings, policy = self.settings, self.policy
        recalled, _ = policy.recall(batch.observation, batch.memory[0])
        observation, _, action, before, advantage, target, counted = (
            t.flatten(0, 1) for t in batch
        )
        share = counted / counted.sum().clamp(min=1)
        if not steering:
            recalled = tuple(tensor.detach() for tensor in recalled)
        loss = value_loss = (
            share @ (self.critic.forward(observation, *recalled)[:, 0] - target).square()
        )
        kl = 0.0
        if steering:
            outputs = policy.network.forward(observation, *recalled)
            log_ratio = (policy.log_likelihood(outputs, action) - before).clamp(-20, 20)
            ratio = log_ratio.exp()
            clipped = ratio.clamp(1 - settings.clip, 1 + settings.clip)
            gain = share @ torch.minimum(ratio * advantage, clipped * advantage)
            loss = loss - gain + policy.overshoot(outputs)
            if settings.entropy:
                loss = loss - settings.entropy * policy.log_noise.sum()
            if self.spec.choices:
                loss = loss - settings.choice_entropy * policy.choice_entropy(outputs)
            kl = (share @ (ratio.detach() - 1 - log_ratio.detach())).item()
        self._adam.zero_grad()
        loss.backward()
        self._adam.step()
        return kl, value_loss.item()

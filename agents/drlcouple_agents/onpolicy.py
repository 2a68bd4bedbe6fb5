"""What the policy-gradient algorithms share: a sampling policy, a critic, and advantages.

Ratios are taken against the policy at the start of an update. Actions that an older policy chose
are weighted by their importance.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor

from drlcouple.agent import Problem, Segment
from drlcouple.system.arrays import Array, Arrays, under, within
from drlcouple.system.schema import Count, Fraction, NonNegative, Positive
from drlcouple_agents.agent import Agent, Settings
from drlcouple_agents.estimators import advantages
from drlcouple_agents.hazard import Hazard
from drlcouple_agents.networks import Network, Tanh
from drlcouple_agents.recent import Aged
from drlcouple_agents.recurrent import MEMORY, SEQUENCE_STEPS
from drlcouple_agents.rollout import Rollout
from drlcouple_agents.stochastic import StochasticPolicy
from drlcouple_agents.symmetry import like_value

_LARGEST_WEIGHT = 2.0
_WORST_ADVANTAGE = 5.0  # times the usual advantage
# Thirty updates must cross a design's whole range and narrow the noise, so each is a long step.
ONE_STEP_DEFAULTS = Settings.one_step_defaults | {"hidden": [32], "noise": 0.55}


class OnPolicySettings(Settings, frozen=True):
    gamma: Fraction = 0.99
    gae_lambda: Fraction = 0.9
    noise: Positive = 0.4
    noise_learning_rate: NonNegative = 0.0
    entropy: NonNegative = 0.0
    choice_entropy: NonNegative = 0.01
    memory: Count = MEMORY
    sequence_steps: Count = SEQUENCE_STEPS

    shaping = Settings.shaping | {"memory"}


class Batch(NamedTuple):
    """Axes are (step, sequence, …). Without memory, each sequence is one step long."""

    observation: Tensor
    memory: Tensor  # one step: at the start of each sequence
    action: Tensor
    log_likelihood: Tensor
    advantage: Tensor
    target: Tensor
    counted: Tensor  # 0 for padding, and for steps that are too stale


class Rows(NamedTuple):
    """A batch as the networks take it."""

    inputs: tuple[Tensor, ...]  # the observation, and what is recalled
    action: Tensor
    log_likelihood: Tensor
    advantage: Tensor
    target: Tensor
    share: Tensor  # of each row in a mean


class OnPolicy(Agent):
    """A subclass implements `update`, which learns from one rollout and returns figures to log."""

    Settings = OnPolicySettings
    networks: ClassVar[tuple[str, ...]] = ("mlp", "conv", "lstm")
    policy: StochasticPolicy

    def __init__(self, problem: Problem, settings: Any) -> None:
        super().__init__(problem, settings)
        self.policy = StochasticPolicy(problem, settings)
        self.critic = Network(
            problem,
            settings,
            1,
            extra=self.policy.recalled,
            start=[0.0],
            activation=Tanh,
            symmetry=like_value,
        )
        self._hazard = Hazard(problem.spec, problem.scaling, settings.seed)
        parameters = list(self.parameters())
        groups, self._rates = [parameters], [settings.learning_rate]
        if settings.noise_learning_rate:
            noise = self.policy.log_noise
            groups = [[noise], [other for other in parameters if other is not noise]]
            self._rates.insert(0, settings.noise_learning_rate)
        self._optimizer = self.optimizer([{"params": group} for group in groups], eps=1e-5)

    def update(self, batch: Batch) -> dict[str, float]:
        raise NotImplementedError

    def descend(self, loss: Tensor) -> None:
        """One gradient step, of whichever networks the loss depends on."""
        self._optimizer.descend(loss)

    def experience(self, segments: Sequence[Segment]) -> list[Aged]:
        """What to learn from, given the new segments."""
        return [Aged(0, segment) for segment in segments]

    def learn(self, segments: Sequence[Segment], version: int, progress: float) -> dict[str, float]:
        settings, aged = self.settings, self.experience(segments)
        rollout = Rollout([segment for _, segment in aged])
        self._hazard.update(rollout if len(aged) == len(segments) else Rollout(segments), progress)
        ages = np.repeat([age for age, _ in aged], [s.rewards.size for _, s in aged])
        # A row is judged by the lag with which it came, however often it is reused.
        fresh = version - ages - rollout.versions <= settings.max_lag
        for group, rate in zip(self._optimizer.built.param_groups, self._rates, strict=True):
            group["lr"] = rate * (1 - 0.9 * progress)
        figures = self.update(self._prepare(rollout, fresh))
        figures["learned"] = float(fresh[ages == 0].mean())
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

        advantage = self._advantages(rollout, values, trace)
        target = values[rollout.own] + trace * advantage
        if len(rollout) > 1:
            advantage = (advantage - advantage.mean()) / (advantage.std() + 1e-12)
        rest = (weight * advantage)[rows], target[rows], real & fresh[rows]
        return Batch(*inputs, action, likelihood, *map(self.tensor, rest))

    def _advantages(self, rollout: Rollout, values: Array, trace: Array) -> Array:
        gamma, lam = self.settings.gamma, self.settings.gae_lambda
        rewards, advantage = rollout.scaled_rewards(self.scaling), np.empty(len(rollout))
        if self._hazard.cause:
            seen = rollout.observations[rollout.own]
            costs = self._hazard.costs(seen, rollout.actions, rollout.steps, rollout.diverged)
            # Their mean would change no advantage, but the critic would be slow to forget it.
            rewards -= costs - costs @ ~rollout.diverged / len(costs)
        for at in rollout.by_length():
            seen = values[np.concatenate([rollout.own[at], rollout.following[at[-1:]]])]
            advantage[at] = advantages(rewards[at], seen, rollout.final[at], trace[at], gamma, lam)
        doomed = rollout.doomed
        if 0 < doomed.mean() < 0.5 and (usual := np.sqrt(np.mean(advantage[~doomed] ** 2))):
            # At full size, the penalty for one blow-up would drown all else in the rollout.
            advantage[doomed] = advantage[doomed].clip(min=-_WORST_ADVANTAGE * usual)
        return advantage

    def minibatches(self, batch: Batch, size: int) -> Iterator[Batch]:
        """The batch in pieces of about `size` rows, shuffled again and again."""
        count = batch.action.shape[1]
        pieces = min(count, max(1, round(int(batch.counted.sum()) / size)))
        while True:
            order = torch.as_tensor(self.rng.permutation(count), device=self.device)
            for chosen in order.tensor_split(pieces):
                yield Batch._make(column.index_select(1, chosen) for column in batch)

    def rows(self, batch: Batch, with_policy: bool = True) -> Rows:
        """Without `with_policy`, no gradient reaches the policy's memory."""
        with torch.set_grad_enabled(with_policy):
            recalled, _ = self.policy.recall(batch.observation, batch.memory[0])
        observation, _, *rest, counted = (column.flatten(0, 1) for column in batch)
        return Rows._make([(observation, *recalled), *rest, counted / counted.sum().clamp(min=1)])

    def value_loss(self, rows: Rows) -> Tensor:
        return rows.share @ (self.critic.forward(*rows.inputs)[:, 0] - rows.target).square()

    def weigh(self, rows: Rows) -> tuple[Tensor, Tensor]:
        """The log of each action's ratio, and what to add to the policy's loss."""
        settings, policy = self.settings, self.policy
        outputs = policy.network.forward(*rows.inputs)
        penalty = policy.overshoot(outputs)
        if settings.entropy:
            penalty = penalty - settings.entropy * policy.log_noise.sum()
        if self.spec.choices:
            penalty = penalty - settings.choice_entropy * policy.choice_entropy(outputs)
        log_ratio = policy.log_likelihood(outputs, rows.action) - rows.log_likelihood
        return log_ratio.clamp(-20, 20), penalty

    def policy_loss(self, rows: Rows) -> Tensor:
        """Before the policy has moved, its gradient is the plain policy gradient."""
        log_ratio, penalty = self.weigh(rows)
        return penalty - rows.share @ (log_ratio.exp() * rows.advantage)

    def fit_critic(self, rows: Rows, steps: int) -> float:
        """Returns the last loss. No gradient reaches the policy's memory."""
        rows = rows._replace(inputs=tuple(tensor.detach() for tensor in rows.inputs))
        for _ in range(steps):
            self.descend(loss := self.value_loss(rows))
        return loss.item()

    def state(self) -> Arrays:
        return super().state() | under("hazard", self._hazard.state())

    def load_state(self, state: Arrays) -> None:
        super().load_state(state)
        self._hazard.load_state(within("hazard", state))

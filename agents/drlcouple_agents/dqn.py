"""Deep Q-learning (Mnih et al. 2015) with double Q, n-step returns and prioritised replay.

With an LSTM, each replayed row is led up to by the steps before it, from the memory that the
policy then had (after Kapturowski et al. 2019). Only that row is fitted, so those steps are its
burn-in, and priorities mean what they do without a memory.
"""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from drlcouple.agent import Problem, Segment, Shuffle, Spec
from drlcouple.system.arrays import Array
from drlcouple.system.schema import Count, Fraction, Positive
from drlcouple_agents.greedy import EpsilonGreedy, like_values
from drlcouple_agents.networks import Network
from drlcouple_agents.offpolicy import Batch, Lookahead, OffPolicy, OffPolicySettings
from drlcouple_agents.recurrent import MEMORY, SEQUENCE_STEPS
from drlcouple_agents.replay import Stretch


class DQNSettings(OffPolicySettings, frozen=True):
    gamma: Fraction = 0.99
    updates_per_step: Positive = 0.25
    n_step: Lookahead = 5
    priority: Fraction = 0.5
    epsilon_start: Fraction = 1.0
    epsilon_end: Fraction = 0.05
    epsilon_fraction: Fraction = 0.2
    memory: Count = MEMORY
    sequence_steps: Count = SEQUENCE_STEPS

    shaping = OffPolicySettings.shaping | {"memory"}


def _like_outputs(spec: Spec, action: Shuffle) -> tuple[Sequence[int], Sequence[int]]:
    """The state's value comes first, and stays."""
    sources, signs = like_values(spec, action)
    return [0, *(1 + source for source in sources)], [1, *signs]


class QNetwork(EpsilonGreedy):
    def __init__(self, problem: Problem, settings: DQNSettings) -> None:
        super().__init__(problem.spec, settings)
        start = [0.0] * (1 + len(self.combinations))
        self.network = Network(
            problem,
            settings,
            len(start),
            extra=self.recalled,
            start=start,
            norm=True,
            symmetry=_like_outputs,
        )

    def values(self, observation: Tensor, *recalled: Tensor) -> Tensor:
        """Duelling: a state's value, shared by all actions, and what each action adds to it."""
        outputs = self.network.forward(observation, *recalled)
        gains = outputs[:, 1:]
        return outputs[:, :1] + gains - gains.mean(1, keepdim=True)

    def recall_at(self, stretch: Stretch | None) -> tuple[tuple[Tensor, ...], tuple[Tensor, ...]]:
        """The extra inputs for a batch's observations, and for what followed them."""
        if not stretch:
            return (), ()
        observations, memory, *places = (
            torch.as_tensor(array, device=self.strides.device) for array in stretch
        )
        (outputs,), _ = self.recall(observations, memory)
        outputs, rows = outputs.view(*observations.shape[:2], -1), torch.arange(len(memory))
        own, following = (outputs[at, rows].view(-1, self.recalled) for at in places)
        return (own,), (following,)


class DQN(OffPolicy):
    Settings = DQNSettings
    networks = ("mlp", "conv", "lstm")
    choices_only = True
    settings: DQNSettings
    policy: QNetwork

    def __init__(self, problem: Problem, settings: DQNSettings) -> None:
        super().__init__(problem, settings)
        self.policy = QNetwork(problem, settings)
        self.target = self.target_of(self.policy)
        self._optimizer = self.optimizer(self.policy.parameters())
        self._replay.keeps_memories = bool(self.policy.recalled)

    def learn(self, segments: Sequence[Segment], version: int, progress: float) -> dict[str, float]:
        self.policy.anneal(self.settings, progress)
        return super().learn(segments, version, progress) | {"epsilon": self.policy.epsilon}

    def _update_rows(self, rows: Array, batch: Batch) -> Tensor:
        if not self.policy.recalled:
            return self.update(batch)
        back, ahead = self.settings.sequence_steps - 1, self.settings.n_step
        return self.update(batch, self._replay.stretch(rows, back, ahead, self.scaling))

    def update(self, batch: Batch, stretch: Stretch | None = None) -> Tensor:
        now, then = self.policy.recall_at(stretch)
        with torch.no_grad():
            best = self.policy.values(batch.following, *then).argmax(1, keepdim=True)
            futures = self.target.values(batch.following, *self.target.recall_at(stretch)[1])
            target = batch.reward + batch.discount * futures.gather(1, best)[:, 0]
        taken = self.policy.combination(batch.action)[:, None]
        value = self.policy.values(batch.observation, *now).gather(1, taken)[:, 0]
        losses = nn.functional.huber_loss(value, target, reduction="none")
        self.descend(self._optimizer, (batch.weight * losses).mean(), "value_loss")
        return (value - target).abs()

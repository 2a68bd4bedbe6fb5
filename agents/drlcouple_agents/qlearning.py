"""Tabular Q-learning (Watkins 1989)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated, ClassVar

import numpy as np
from msgspec import Meta
from msgspec.structs import replace

from drlcouple.agent import AgentSettings, Problem, Segment
from drlcouple.errors import Error
from drlcouple.system.arrays import Array, Arrays
from drlcouple.system.schema import Count, CountOrAuto, Fraction
from drlcouple_agents.agent import Agent
from drlcouple_agents.rollout import Rollout
from drlcouple_agents.table import Table


class QLearningSettings(AgentSettings, frozen=True):
    network: ClassVar[str] = "table"
    threads: ClassVar[int] = 1
    scaling: bool = False
    max_lag: Count = 16
    learning_rate: Annotated[float, Meta(gt=0, le=1)] = 0.02
    epsilon_start: Fraction = 1.0
    epsilon_end: Fraction = 0.1
    epsilon_fraction: Fraction = 0.5
    bins: Annotated[int, Meta(ge=2)] = 8
    edges: dict[str, tuple[float, ...]] = {}  # noqa: RUF012
    warmup_steps: CountOrAuto = 0

    free_on_resume = AgentSettings.free_on_resume | {"learning_rate"}
    shaping = AgentSettings.shaping | {"bins", "edges"}
    one_step_defaults = AgentSettings.one_step_defaults | {"warmup_steps": 30}

    def for_solvers(self, count: int) -> AgentSettings:
        warmup = self.warmup_steps or max(500, 50 * count)
        return replace(
            self, rollout_steps=self.rollout_steps or max(16, count), warmup_steps=warmup
        )


def _first_value(rewards: Array, final: Array, gamma: float) -> float:
    """As if the usual reward went on, and a trifle more: while all pay alike, the untried wins."""
    value = rewards.max() if final.all() else np.median(rewards[~final]) / max(1 - gamma, 1e-3)
    return float(value + 1e-9 * (abs(value) or 1))


class QLearning(Agent):
    """The table holds each value less `level`, so that an offset in the rewards changes nothing."""

    Settings = QLearningSettings
    choices_only = True
    settings: QLearningSettings
    policy: Table

    def __init__(self, problem: Problem, settings: QLearningSettings) -> None:
        super().__init__(problem, settings)
        self.policy = Table(problem.spec, settings)
        self.steps = 0

    @classmethod
    def check(cls, settings: QLearningSettings) -> None:
        if settings.scaling:
            raise Error("qlearning takes no agent.scaling, which would move a table's states")
        if settings.autoencoder:
            raise Error("qlearning takes no agent.autoencoder, which would move a table's states")
        if settings.device != "cpu":
            raise Error(f"agent.device = {settings.device!r}: qlearning's table is on the CPU")
        for name, edges in settings.edges.items():
            if not (np.diff(np.array([-np.inf, *edges, np.inf], np.float32)) > 0).all():
                raise Error(f"agent.edges: those of {name!r} must be finite and rising: {edges}")

    def learn(self, segments: Sequence[Segment], version: int, progress: float) -> dict[str, float]:
        settings, table, rollout = self.settings, self.policy, Rollout(segments)
        self.steps += (steps := sum(map(len, segments)))
        table.anneal(settings, progress)
        table.adapt(rollout.observations, steps, warm=self.steps >= settings.warmup_steps)
        rewards = rollout.scaled_rewards(self.scaling).astype(float)
        if not table.visits.any():
            table.level = _first_value(rewards, rollout.final, settings.gamma)

        cells = table.cells(self.tensor(rollout.observations)).numpy()
        q, visits = table.q.ravel(), table.visits.ravel()
        future = q[cells[rollout.following]].mean(1).max(1).astype(float) + table.level
        target = rewards + settings.gamma * np.where(rollout.final, 0, future) - table.level
        taken = cells[rollout.own, :, table.combination(self.tensor(rollout.actions)).numpy()]
        hit, place, count = np.unique(taken.ravel(), return_inverse=True, return_counts=True)
        error = np.bincount(place, target.repeat(taken.shape[1])) / count - q[hit]
        # Rows that hit one cell move it as far as they would in turn, towards their mean target.
        rate = np.maximum((1 + visits[hit]) ** -0.5, settings.learning_rate, dtype=float)
        q[hit] += (1 - (1 - rate) ** count) * error
        visits[hit] += count
        return {"value_error": float(np.abs(error).mean()), "epsilon": table.epsilon}

    def weights(self) -> Arrays:
        return self.policy.arrays()

    def load_weights(self, weights: Arrays) -> None:
        self.policy.load(weights)

    def state(self) -> Arrays:
        return super().state() | {"visits": self.policy.visits}

    def load_state(self, state: Arrays) -> None:
        super().load_state(state)
        self.policy.visits = state["visits"].copy()

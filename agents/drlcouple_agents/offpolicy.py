"""What the algorithms that learn from replay share: the buffer, and the ratio of updates."""

from __future__ import annotations

import copy
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import Annotated, Any, NamedTuple, TypeVar

import numpy as np
import torch
from msgspec import Meta
from msgspec.structs import replace
from torch import Tensor, nn

from drlcouple.agent import AgentSettings, Problem, Segment
from drlcouple.system.arrays import Array, Arrays, under, within
from drlcouple.system.schema import Count, Fraction, Positive
from drlcouple_agents.agent import Agent, Settings
from drlcouple_agents.hazard import Hazard
from drlcouple_agents.optimizers import Optimizer
from drlcouple_agents.replay import Priorities, Replay
from drlcouple_agents.rollout import Rollout

M = TypeVar("M", bound=nn.Module)
Lookahead = Annotated[int, Meta(ge=1, le=100)]
_TRIAL_EPISODES, _RESTRAINED = 30, 0.5
# A critic heeds a charge more slowly than advantages do, and replay takes back a false one.
_RISK_WEIGHT = 3.0


class OffPolicySettings(Settings, frozen=True):
    max_lag: Count = 16
    batch_size: Count = 128
    replay_size: Count = 1_000_000
    warmup_steps: Annotated[int, Meta(ge=0)] = 200
    updates_per_step: Positive = 1.0
    n_step: Lookahead = 3
    tau: Annotated[float, Meta(gt=0, le=1)] = 0.01
    priority: Fraction = 0.0

    free_on_resume = Settings.free_on_resume | {"batch_size", "updates_per_step"}
    one_step_defaults = Settings.one_step_defaults | {"warmup_steps": 30}

    def for_solvers(self, count: int) -> AgentSettings:
        return replace(self, rollout_steps=self.rollout_steps or max(16, count))


class Batch(NamedTuple):
    """The target is `reward + discount * value(following)`."""

    observation: Tensor
    action: Tensor
    reward: Tensor
    discount: Tensor
    following: Tensor
    doomed: Tensor  # 1 where the reward holds a spike, or the penalty for a divergence
    weight: Tensor  # undoes the bias of prioritised sampling


class OffPolicy(Agent):
    """A subclass implements `update`, one gradient step, and sets `figures` as it likes."""

    Settings = OffPolicySettings

    def __init__(self, problem: Problem, settings: Any) -> None:
        super().__init__(problem, settings)
        self.updates = 0
        self.figures: dict[str, list[float]] = defaultdict(list)
        self._replay = Replay(settings.replay_size)
        self._hazard = Hazard(problem.spec, problem.scaling, settings.seed, _RISK_WEIGHT)
        self._priorities: Priorities | None = None
        self._steps, self._owed, self._on_trial = 0, 0.0, 0
        self._trailing: list[tuple[Tensor, Tensor]] = []  # (target, source)

    def update(self, batch: Batch) -> Tensor:
        """Returns the size of each row's error, from which priorities are set."""
        raise NotImplementedError

    def target_of(self, network: M) -> M:
        """A copy that trails the network by `tau` an update."""
        target = copy.deepcopy(network.to(self.device)).requires_grad_(False)
        self._trailing += zip(target.parameters(), network.parameters(), strict=True)
        return target

    def descend(self, optimizer: Optimizer, loss: Tensor, name: str) -> None:
        optimizer.descend(loss)
        self.figures[name].append(loss.item())

    def learn(self, segments: Sequence[Segment], version: int, progress: float) -> dict[str, float]:
        settings, rollout = self.settings, Rollout(segments)
        rows = self._replay.add(rollout)
        self._hazard.update(rollout, progress)
        self._restrain(segments)
        if settings.priority:
            self._priorities = self._priorities or Priorities(self._replay.capacity)
            self._priorities.set(rows, self._priorities.highest)
        before, self._steps = self._steps, self._steps + sum(map(len, segments))
        counted = self._steps - max(before, settings.warmup_steps)
        self._owed += settings.updates_per_step * max(counted, 0)
        self.figures.clear()
        while self._owed >= 1:
            self._owed -= 1
            self._update_once(progress)
        figures = {name: fmean(values) for name, values in self.figures.items()}
        return figures | {"updates": self.updates}

    def _restrain(self, segments: Sequence[Segment]) -> None:
        """After a blow-up, try whether smaller controls are safer.

        These policies can pass into a risk within a few episodes, and their noise is too small to
        reach back out of it. Replay learns from the trials as from any other steps.
        """
        ends = [segment.end for segment in segments if segment.end]
        self._on_trial = max(self._on_trial - len(ends), 0)
        if "diverged" in ends and self._hazard.doubtful:
            self._on_trial = _TRIAL_EPISODES
        self.policy.restrained = _RESTRAINED if self._on_trial else 0.0

    def _update_once(self, progress: float) -> None:
        settings, replay = self.settings, self._replay
        if self._priorities:
            rows, priority = self._priorities.draw(settings.batch_size, self.rng)
            weight = (priority.min() / priority) ** (0.4 + 0.6 * progress)
        else:
            rows = self.rng.integers(len(replay), size=settings.batch_size)
            weight = np.ones(len(rows))
        sample = replay.sample(rows, settings.n_step, settings.gamma, self.scaling, self._hazard)
        error = self._update_rows(rows, Batch(*map(self.tensor, (*sample, weight))))
        self.updates += 1
        if self._priorities:
            self._priorities.set(rows, (error.detach().cpu().numpy() + 1e-3) ** settings.priority)
        with torch.no_grad():
            for target, source in self._trailing:
                target.lerp_(source, settings.tau)

    def _update_rows(self, rows: Array, batch: Batch) -> Tensor:
        """For an algorithm that needs more from the replay than a batch holds."""
        return self.update(batch)

    def state(self) -> Arrays:
        priorities = self._priorities.state(len(self._replay)) if self._priorities else {}
        replay = under("replay", self._replay.state()) | under("priorities", priorities)
        return super().state() | replay | under("hazard", self._hazard.state())

    def load_state(self, state: Arrays) -> None:
        super().load_state(state)
        self._replay.load_state(within("replay", state))
        self._hazard.load_state(within("hazard", state))
        if priorities := within("priorities", state):
            self._priorities = Priorities(self._replay.capacity)
            self._priorities.load_state(priorities)

"""One episode as the server records it."""

from __future__ import annotations

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple, get_args

import numpy as np

from drlcouple.agent.experience import End, Segment
from drlcouple.agent.rewards import RewardRange
from drlcouple.system.arrays import Array, Arrays

Purpose = Literal["train", "validate", "test"]
_PURPOSES = get_args(Purpose)
_SEEDS = 2**31 // 3  # for each purpose
_RUN_UP = 8  # this many steps before a divergence are suspect, but at most half of the episode


@dataclass(frozen=True)
class Plan:
    """Which episode to play. Its seed and its noise follow from `key` and `purpose` alone."""

    purpose: Purpose
    key: tuple[int, ...]
    horizon: int | None
    baseline: bool = False
    output: Path | None = None  # where the solver may write fields
    record: bool = False
    recorded_values: float = math.inf  # arrays with more are left out
    constant: tuple[tuple[str, float], ...] = ()  # controls that a baseline holds off neutral
    rewarded: bool = True

    def generator(self) -> np.random.Generator:
        return np.random.default_rng([_PURPOSES.index(self.purpose), *self.key])


class Decision(NamedTuple):
    action: Array
    log_likelihood: Array
    memory: Array  # what the policy remembers after this decision
    version: int


class _Step(NamedTuple):
    observation: Array
    memory: Array
    decision: Decision
    reward: Array


class Episode:
    def __init__(self, plan: Plan, slot: int, seed_ranges: bool = True) -> None:
        self.plan, self.slot = plan, slot
        self.rng = plan.generator()
        # No seed serves two purposes. By ranges, `seed % n` still takes every value for each.
        drawn, purpose = int(self.rng.integers(_SEEDS)), _PURPOSES.index(plan.purpose)
        self.seed = purpose * _SEEDS + drawn if seed_ranges else 3 * drawn + purpose
        self.steps = 0
        self.end: End | None = None
        self.cause = ""  # why it diverged or was lost
        self.observation: Array | None = None
        self.memory: Array | None = None
        self.noise: list[Array] = []  # drawn ahead
        self.latest_noise: Array | None = None
        self.controls: Arrays = {}
        self.in_flight = False  # a control is out, and its signals have not come back
        self.trajectory: list[Arrays] = []
        self._decision: Decision | None = None
        self._total = 0.0
        self._range = RewardRange()
        self._fresh: list[_Step] = []  # not yet handed to the learner
        self._suspect: list[_Step] = []  # not yet handed to the scaling
        self._rewards: list[Array] = []  # the latest, not yet in `_range`
        self._calm_steps = 0

    def decide(self, controls: Arrays, decision: Decision | None) -> None:
        self.controls, self._decision, self.in_flight = controls, decision, True

    def advance(self, observation: Array, reward: Array, calm: bool) -> None:
        """The control in flight has been answered by healthy signals."""
        step = self._complete(reward)
        if step:
            self._suspect.append(step)
        self._total += reward.item() if len(reward) == 1 else float(reward.mean())
        if self.plan.rewarded:
            self._rewards.append(reward)
        self.observation = observation
        if calm:
            self._calm_steps = self.steps
            if len(self._rewards) > 256:
                self._fold_rewards(self._trusted_steps)

    def note(self, signals: Arrays, reward: Array) -> None:
        """Add a step to the trajectory."""
        named = {"signals": signals, "controls": self.controls}
        step = {
            f"{kind}/{name}": np.array(array)
            for kind, arrays in named.items()
            for name, array in arrays.items()
            if array.size <= self.plan.recorded_values
        }
        self.trajectory.append(step | {"rewards": reward.squeeze()})

    def finish(self, end: End, cause: str = "") -> None:
        """A control in flight is to blame for a divergence. Otherwise it is forgotten."""
        self._fold_rewards(self._calm_steps if end == "diverged" else self.steps)
        if end == "diverged" and self.in_flight:
            assert self.observation is not None
            self._complete(np.zeros(len(self.observation)))
        self.end, self.cause, self.in_flight = end, cause, False

    def _complete(self, reward: Array) -> _Step | None:
        step = None
        if self._decision:
            assert self.observation is not None and self.memory is not None
            if self.plan.purpose == "train":
                step = _Step(self.observation, self.memory, self._decision, reward)
                self._fresh.append(step)
            self.memory = self._decision.memory
        self.steps += 1
        self.in_flight = False
        return step

    @property
    def _trusted_steps(self) -> int:
        return max(self._calm_steps - _RUN_UP, (self._calm_steps + 1) // 2)

    def _fold_rewards(self, steps: int) -> None:
        count = steps - (self.steps - len(self._rewards))
        if count > 0:
            self._range |= RewardRange.of(np.stack(self._rewards[:count]))
            del self._rewards[:count]

    @property
    def rewards_seen(self) -> RewardRange:
        return self._range | RewardRange(terminates=self.end == "terminated")

    def score(self, known: RewardRange, usual_steps: int) -> float:
        """The return. After a divergence, the floor is paid for the rest of a usual episode."""
        if self.end != "diverged":
            return self._total
        known |= self._range
        # Wild rewards on the way to a blow-up earn no more than the best healthy one.
        excess = sum(float(np.maximum(r - known.best, 0).mean()) for r in self._rewards if known)
        unpaid = max((self.plan.horizon or usual_steps) - self.steps, 0) + 1
        return self._total - excess + unpaid * known.floor

    def columns(self) -> Arrays:
        """The recorded trajectory. A signal that was not sent at some step reads NaN there."""
        steps = self.trajectory
        shapes = {name: array.shape for step in steps for name, array in step.items()}
        return {
            name: np.array([step.get(name, np.full(shape, np.nan)) for step in steps])
            for name, shape in shapes.items()
        }

    def cut(self) -> Segment | None:
        """Hand over what is new since the last cut."""
        recorded = self.steps - (self.end == "diverged")
        trusted = self._trusted_steps if self.end in (None, "diverged") else recorded
        count = max(0, trusted - (recorded - len(self._suspect)))
        healthy, self._suspect = self._suspect[:count], self._suspect[count:]
        steps, self._fresh = self._fresh, []
        if self.observation is None or self.memory is None or not (steps or self.end):
            return None
        agents = len(self.observation)
        decisions = [step.decision for step in steps]
        return Segment(
            slot=self.slot,
            episode=self.plan.key[-1],
            observations=np.array([step.observation for step in steps] + [self.observation]),
            memories=np.array([step.memory for step in steps] + [self.memory]),
            actions=np.array([decision.action for decision in decisions]),
            log_likelihoods=np.array([decision.log_likelihood for decision in decisions]),
            rewards=np.array([step.reward for step in steps]).reshape(-1, agents),
            versions=np.array([decision.version for decision in decisions]),
            end=self.end,
            healthy_observations=np.array([step.observation for step in healthy]),
            healthy_rewards=np.array([step.reward for step in healthy]).reshape(-1, agents),
        )

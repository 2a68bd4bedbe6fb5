"""Builds an agent, updates it from rollouts, and freezes its policy after each."""

from __future__ import annotations

import copy
import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from drlcouple.agent import Agent, AgentSettings, Problem, build_agent
from drlcouple.agent.experience import Segment
from drlcouple.agent.scaling import Scaling
from drlcouple.agent.spec import Spec
from drlcouple.case.usercode import UserCode
from drlcouple.errors import Error
from drlcouple.learning.actor import Actor
from drlcouple.store.checkpoint import Checkpoint
from drlcouple.store.facts import Facts


def _build(
    spec: Spec, settings: AgentSettings, code: UserCode, start: Checkpoint | None
) -> tuple[Agent, Scaling]:
    scaling = Scaling(spec, settings.gamma, settings.scaling)
    agent = build_agent(Problem(spec, scaling, code.find), settings)
    if start:
        scaling.load(start.scaling)
        agent.load_weights(start.weights)
    return agent, scaling


def frozen_actor(spec: Spec, settings: AgentSettings, code: UserCode, saved: Checkpoint) -> Actor:
    agent, scaling = _build(spec, settings, code, saved)
    return Actor(saved.facts.version, saved.facts.steps, agent.freeze(), scaling, saved.weights, 0)


class Update(NamedTuple):
    actor: Actor
    figures: dict[str, float]
    totals: dict[str, float]  # over the run: steps, their lag, those learned from, and seconds


class Learner:
    """An agent with its scaling. `actor` is the latest policy."""

    def __init__(
        self,
        spec: Spec,
        settings: AgentSettings,
        code: UserCode,
        start: Checkpoint | None = None,
        resume: bool = False,
    ) -> None:
        self._settings, self._neutral = settings, spec.neutral
        self._agent, self._scaling = _build(spec, settings, code, start)
        self._totals = dict.fromkeys(("steps", "lag", "learned", "learning_seconds"), 0.0)
        version = steps = 0
        if start and resume:
            self._agent.load_state(start.state)
            version, steps = start.facts.version, start.facts.steps
            self._totals = {name: start.facts.tallies.get(name, 0.0) for name in self._totals}
        self.actor = self._freeze(version, steps)

    def _freeze(self, version: int, steps: int) -> Actor:
        weights = self._agent.weights()
        if not all(np.isfinite(array).all() for array in weights.values()):
            raise Error("the agent's weights are not finite: try a lower agent.learning_rate")
        policy, scaling = self._agent.freeze(), copy.deepcopy(self._scaling)
        correlation = self._settings.noise_correlation
        return Actor(version, steps, policy, scaling, weights, correlation, self._neutral)

    def learn(self, segments: Sequence[Segment]) -> Update:
        version, steps, start = self.actor.version, self.actor.steps, time.monotonic()
        self._scaling.update(segments)
        segments = [self._scaling.tame(segment) for segment in segments if len(segment)]
        figures = self._agent.learn(segments, version, min(steps / self._settings.steps, 1.0))
        lags = version - np.concatenate([segment.versions for segment in segments])
        figures = {"lag": float(lags.mean()), "learned": 1.0} | figures
        rewards = np.concatenate([s.rewards[~s.ends_with("diverged")] for s in segments])
        if len(rewards):
            figures.setdefault("reward", float(rewards.mean()))
        self.actor = self._freeze(version + 1, steps + len(lags))
        self._totals["steps"] += len(lags)
        self._totals["learning_seconds"] += time.monotonic() - start
        for name in ("lag", "learned"):
            self._totals[name] += len(lags) * figures[name]
        return Update(self.actor, figures, dict(self._totals))

    def checkpoint(self, progress: Facts) -> Checkpoint:
        """Valid until the next update begins."""
        actor, tallies = self.actor, progress.tallies | self._totals
        facts = replace(progress, steps=actor.steps, version=actor.version, tallies=tallies)
        return Checkpoint(facts, actor.weights, actor.scaling.state(), self._agent.state())

"""Runs the agent's updates, in turn with the collector or beside it, and publishes actors."""

from __future__ import annotations

import copy
import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from pkgutil import resolve_name

import numpy as np

from drlcouple.agent import Agent, AgentSettings, Problem, find_agent
from drlcouple.agent.experience import Segment
from drlcouple.agent.scaling import Scaling
from drlcouple.agent.spec import Spec
from drlcouple.case.usercode import UserCode
from drlcouple.errors import Error
from drlcouple.learning.actor import Actor
from drlcouple.store.checkpoint import Checkpoint
from drlcouple.system.arrays import Arrays


def _build(
    spec: Spec, settings: AgentSettings, code: UserCode, start: Checkpoint | None
) -> tuple[Agent, Scaling]:
    scaling = Scaling(spec, settings.gamma, settings.scaling)
    kind, problem = find_agent(settings.algo), Problem(spec, scaling, code.find)
    if settings.autoencoder:  # found by name, as algorithms are, since it needs torch
        agent: Agent = resolve_name("drlcouple_agents.encoded:Encoded")(kind, problem, settings)
    else:
        agent = kind(problem, settings)
    if start:
        scaling.load(start.scaling)
        agent.load_weights(start.weights)
    return agent, scaling


def frozen_actor(spec: Spec, settings: AgentSettings, code: UserCode, saved: Checkpoint) -> Actor:
    agent, scaling = _build(spec, settings, code, saved)
    return Actor(saved.facts.version, saved.facts.steps, agent.freeze(), scaling, saved.weights, 0)


class Learner:
    """Rollouts go in through `submit`, and all that comes out is `actor` and `reports`."""

    def __init__(
        self,
        spec: Spec,
        settings: AgentSettings,
        code: UserCode,
        start: Checkpoint | None = None,
        resume: bool = False,
    ) -> None:
        self._settings = settings
        self._agent, self._scaling = _build(spec, settings, code, start)
        version = steps = 0
        if start and resume:
            self._agent.load_state(start.state)
            version, steps = start.facts.version, start.facts.steps
        self.actor = self._freeze(version, steps)
        self.whole = True  # false within an update, and for good once one has failed
        self.after_update: Callable[[Learner], None] = lambda learner: None
        self.reports: deque[tuple[int, dict[str, float]]] = deque()
        self._rollouts: queue.Queue[Sequence[Segment] | None] = queue.Queue()
        self._thread: threading.Thread | None = None
        self._failure: BaseException | None = None
        self._closing = False

    def _freeze(self, version: int, steps: int) -> Actor:
        weights = self._agent.weights()
        if not all(np.isfinite(array).all() for array in weights.values()):
            raise Error("the agent's weights are not finite: try a lower agent.learning_rate")
        policy, scaling = self._agent.freeze(), copy.deepcopy(self._scaling)
        return Actor(version, steps, policy, scaling, weights, self._settings.noise_correlation)

    def submit(self, segments: Sequence[Segment]) -> None:
        if self._settings.mode == "sync":
            self._learn(segments)
            return
        if not self._thread:
            self._thread = threading.Thread(target=self._work, name="learner", daemon=True)
            self._thread.start()
        self._rollouts.put(segments)

    def _work(self) -> None:
        try:
            while (segments := self._rollouts.get()) is not None and not self._closing:
                self._learn(segments)
        except BaseException as error:
            self._failure = error

    def _learn(self, segments: Sequence[Segment]) -> None:
        version, steps = self.actor.version, self.actor.steps
        start, self.whole = time.monotonic(), False
        self._scaling.update(segments)
        segments = [self._scaling.tame(segment) for segment in segments if len(segment)]
        if not segments:
            self.whole = True
            return
        figures = self._agent.learn(segments, version, min(steps / self._settings.steps, 1.0))
        lags = version - np.concatenate([segment.versions for segment in segments])
        rewards = np.concatenate([s.rewards[~s.ends_with("diverged")] for s in segments])
        seen = {"steps": len(lags), "lag": float(lags.mean()), "learned": 1.0}
        if len(rewards):
            seen["reward"] = float(rewards.mean())
        actor = self._freeze(version + 1, steps + len(lags))
        self.actor, self.whole = actor, True
        self.reports.append((actor.steps, seen | figures | {"seconds": time.monotonic() - start}))
        self.after_update(self)

    def state(self) -> Arrays:
        """What belongs with `actor` in a checkpoint. Valid until the next update begins."""
        return self._agent.state()

    def check(self) -> None:
        """Raise here what the learner's thread has raised."""
        if self._failure:
            raise self._failure

    def close(self) -> None:
        if self._thread:
            self._closing = True
            self._rollouts.put(None)
            self._thread.join()

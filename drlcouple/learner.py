"""Runs the agent's updates, in turn with the collector or beside it, and publishes actors."""

from __future__ import annotations

import copy
import queue
import threading
from collections import deque
from collections.abc import Sequence

import numpy as np

from drlcouple.actor import Actor
from drlcouple.agent import AgentSettings, Problem, find_agent
from drlcouple.checkpoint import Checkpoint
from drlcouple.errors import Error
from drlcouple.experience import Segment
from drlcouple.scaling import Scaling
from drlcouple.spec import Spec
from drlcouple.usercode import UserCode


class Learner:
    """Rollouts go in through `submit`, and all that comes out is `actor` and `reports`."""

    def __init__(
        self, spec: Spec, settings: AgentSettings, code: UserCode, start: Checkpoint | None = None
    ) -> None:
        self._settings = settings
        self._scaling = Scaling(spec, settings.gamma, settings.scaling)
        self._agent = find_agent(settings.algo)(Problem(spec, self._scaling, code.find), settings)
        if start:
            self._scaling.load(start.scaling)
            self._agent.load_weights(start.weights)
        self.actor = self._freeze(version=0, steps=0)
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
        self._scaling.update(segments)
        segments = [self._scaling.tame(segment) for segment in segments if len(segment)]
        if not segments:
            return
        figures = self._agent.learn(segments, version, min(steps / self._settings.steps, 1.0))
        lags = version - np.concatenate([segment.versions for segment in segments])
        rewards = np.concatenate([s.rewards[~s.ends_with("diverged")] for s in segments])
        seen = {"steps": len(lags), "lag": float(lags.mean()), "learned": 1.0}
        if len(rewards):
            seen["reward"] = float(rewards.mean())
        actor = self._freeze(version + 1, steps + len(lags))
        self.reports.append((actor.steps, seen | figures))
        self.actor = actor

    def check(self) -> None:
        """Raise here what the learner's thread has raised."""
        if self._failure:
            raise self._failure

    def close(self) -> None:
        if self._thread:
            self._closing = True
            self._rollouts.put(None)
            self._thread.join()

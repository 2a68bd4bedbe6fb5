"""The training loop: which episodes are played, under which policy, and when it is updated."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping, Sequence

from drlcouple.case.settings import Case
from drlcouple.learning.actor import Actor
from drlcouple.learning.learner import Learner
from drlcouple.learning.segments import Segments
from drlcouple.learning.worker import Rollout, ThreadWorker, Worker
from drlcouple.server.collector import Collector
from drlcouple.store.results import Results
from drlcouple.store.run import Run
from drlcouple.store.summary import Summary
from drlcouple.task.episode import Decision, Episode, Plan
from drlcouple.task.interface import Interface
from drlcouple.training.history import History
from drlcouple.training.pacing import AsyncPacing, SyncPacing
from drlcouple.training.validation import Validation

_REJOIN_SECONDS = 5.0


class Trainer:
    """Call `turn` until `finished`, then `close`. It is the controller of training episodes."""

    _actor: Actor  # the latest, once there is a worker

    def __init__(
        self,
        case: Case,
        run: Run,
        collector: Collector,
        history: History,
        results: Results,
        make_learner: Callable[[Interface], Learner],
    ) -> None:
        self._case, self._run, self._collector, self._slots = case, run, collector, collector.slots
        self._history, self._make_learner = history, make_learner
        self._sync = case.agent.mode == "sync"
        self._pacing = (SyncPacing if self._sync else AsyncPacing)(case.agent, history.learned)
        self._segments = Segments()
        self._listeners = [self._pacing, self._segments, history, results]
        self._validation = Validation(case.agent, case.task.episode_steps, self._slots)
        self._validation.restore(run.best(), history.validated)
        self._worker: Worker | None = None
        self._wanted, self._gathered = len(self._slots), False
        self._attended = 0.0  # when a solver was last there for the final validation
        self.finished = False

    @property
    def _complete(self) -> bool:
        return self._history.learned >= self._case.agent.steps

    @property
    def _interface(self) -> Interface:
        assert self._collector.task.interface
        return self._collector.task.interface

    def turn(self) -> None:
        pacing, validation, history = self._pacing, self._validation, self._history
        if self._complete:
            self._validate_last()
            if self.finished:
                return
        self._gathered = self._gathered or self._collector.solvers.complete(self._wanted)
        # No message announces new weights, so solvers that wait for them are looked at often.
        seconds = 0.1 if history.learned == pacing.submitted else 0.002
        self._collector.turn(self._plan, [*self._listeners, *validation.listeners], seconds)
        if validation.trial and validation.trial.done:
            history.validation(validation.conclude(), self._interface)
        if not self._worker:
            return
        if pacing.rollout_ready(self._slots.active):
            pacing.next_rollout()
            self._worker.put(Rollout(self._segments.take(), history.progress(self._interface)))
        # In sync mode every slot is paused here.
        if self._take_updates(self._worker) and not self._complete:
            validation.begin_if_due(self._actor, history.longest_episode)

    def close(self) -> None:
        if self._worker:
            self._worker.close(self._history.progress(self._interface))
            self._history.score_episodes(force=True)
            self._take_updates(self._worker)

    def _latest_actor(self) -> Actor:
        """The agent can be built only once a solver has shown its signals."""
        if not self._worker:
            learner = self._make_learner(self._interface)
            self._actor, self._history.known = learner.actor, learner.actor.scaling.range
            kind = Worker if self._sync else ThreadWorker
            self._worker = kind(learner, self._run, self._history.progress(self._interface))
            self._history.start_clock()
        return self._actor

    def _take_updates(self, worker: Worker) -> bool:
        before = self._actor
        for update in worker.updates():
            self._actor = update.actor
            self._history.update(update)
        return self._actor is not before

    def _validate_last(self) -> None:
        actor, now = self._latest_actor(), time.monotonic()
        if self._slots.active or not self._attended:
            self._attended = now
        self._validation.begin_if_due(actor, self._history.longest_episode, last=True)
        # Solvers that someone else starts may all have left for good.
        self.finished = not self._validation.trial or now - self._attended > _REJOIN_SECONDS

    def _plan(self, slot: int) -> Plan | None:
        if not self._gathered:
            return None
        allowed = self._pacing.allows(slot, self._slots.active, self._history.learned)
        # A slot that has given its share stays paused, or it would hold up the next rollout unseen.
        paused = self._sync and not allowed and not self._complete
        if (trial := self._validation.trial) and not paused and (plan := trial.take(slot)):
            return plan
        key = (self._case.agent.seed, slot, self._history.played[slot])
        horizon = self._case.task.episode_steps
        return Plan("train", key, horizon, self, learning=True) if allowed else None

    def decide(self, episodes: Sequence[Episode]) -> Mapping[Episode, Decision | None]:
        if self._complete:
            return dict.fromkeys(episodes)
        actor, allowed = self._latest_actor(), []
        for episode in episodes:
            if self._pacing.allows(episode.slot, self._slots.active, actor.steps):
                self._pacing.issue(episode.slot)
                allowed.append(episode)
        return actor.decide(allowed) if allowed else {}

    def status(self) -> Summary:
        history, connected = self._history, self._collector.solvers.connected
        steps = history.totals["steps"] or 1
        return Summary(
            steps=self._pacing.total,
            target_steps=self._case.agent.steps,
            seconds=history.seconds,
            solvers=connected,
            target_solvers=max(self._wanted, connected),
            ends=history.ends,
            recent_return=history.recent_return,
            validation_return=self._validation.latest,
            best_return=self._validation.best,
            baseline_return=self._validation.baseline,
            computing=self._collector.busy_share,
            lag=None if self._sync else history.totals["lag"] / steps,
            learned=history.totals["learned"] / steps,
            learning_seconds=history.totals["learning_seconds"],
            finished=self.finished,
        )

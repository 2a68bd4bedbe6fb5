"""The training loop: which episodes are played, under which policy, and when it is updated."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Mapping, Sequence

from drlcouple.case.settings import Case
from drlcouple.errors import Error
from drlcouple.learning.actor import Actor
from drlcouple.learning.learner import Learner, frozen_actor
from drlcouple.learning.segments import Segments
from drlcouple.learning.worker import Rollout, ThreadWorker, Worker
from drlcouple.server.collector import Collector
from drlcouple.store.facts import Facts
from drlcouple.store.results import Results
from drlcouple.store.run import Run
from drlcouple.store.summary import Summary
from drlcouple.task.baseline import describe_baseline
from drlcouple.task.episode import Decision, Episode, Plan
from drlcouple.task.interface import Interface
from drlcouple.training.history import History
from drlcouple.training.pacing import AsyncPacing, SyncPacing
from drlcouple.training.validation import Validation

_REJOIN_SECONDS = 5.0

log = logging.getLogger(__name__)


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
        self._validation.restore(run.best(), self._best_actor, history.validated)
        collector.solvers.timeouts.expect(history.waits)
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
            history.waits = self._collector.solvers.timeouts.longest
            history.validation(validation.conclude(), self._interface)
        if not self._worker:
            return
        if pacing.rollout_ready(self._slots.active):
            pacing.next_rollout()
            self._worker.put(Rollout(self._segments.take(), self._progress()))
        # In sync mode every slot is paused here.
        # Until an episode has ended, there is no telling whether the solver can start another.
        if self._take_updates(self._worker) and history.longest_episode and not self._complete:
            self._validate_if_due()

    def close(self) -> None:
        if self._worker:
            self._worker.close(self._progress())
            self._history.score_episodes(force=True)
            self._take_updates(self._worker)

    def _progress(self) -> Facts:
        self._history.waits = self._collector.solvers.timeouts.longest
        return self._history.progress(self._interface)

    def _best_actor(self) -> Actor:
        code, best = self._run.code(self._case), self._run.checkpoint()
        return frozen_actor(self._interface.spec, self._case.agent, code, best)

    def _latest_actor(self) -> Actor:
        """The agent can be built only once a solver has shown its signals."""
        if not self._worker:
            learner = self._make_learner(self._interface)
            self._actor, self._history.known = learner.actor, learner.actor.scaling.range
            kind = Worker if self._sync else ThreadWorker
            self._worker = kind(learner, self._run, self._progress())
            self._history.start_clock()
        return self._actor

    def _take_updates(self, worker: Worker) -> bool:
        before = self._actor
        for update in worker.updates():
            self._actor = update.actor
            self._history.update(update)
        return self._actor is not before

    def _validate_if_due(self) -> None:
        actor, history = self._latest_actor(), self._history
        if self._validation.due(actor, last=self._complete):
            # A single step that has failed says nothing of any start but its own.
            several_steps = self._case.task.episode_steps != 1
            keys = [(self._case.agent.seed, *key) for key in history.blow_ups() if several_steps]
            self._validation.begin(actor, history.longest_episode, keys)

    def _validate_last(self) -> None:
        history, now = self._history, time.monotonic()
        if self._slots.active or not self._attended:
            self._attended = now
        if self._case.task.episode_steps or history.longest_episode or history.ends["diverged"]:
            self._validate_if_due()
        # Solvers that someone else starts may all have left for good.
        if self._validation.trial and now - self._attended <= _REJOIN_SECONDS:
            return
        if history.ends["diverged"] and not (
            history.longest_episode or self._validation.any_healthy
        ):
            raise Error(
                f"no episode ran to its end: {history.ends['diverged']} diverged. "
                "`drlcouple check` can tell why. If the agent only needs longer, raise --steps."
            )
        self.finished = True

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
        if not self._worker:
            log.info("%s", describe_baseline(episodes[0].declaration.actions))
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
            short=history.short,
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

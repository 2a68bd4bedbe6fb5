"""Directs the collector during training: rollouts, updates and validation."""

from __future__ import annotations

import time
from collections.abc import Callable

from drlcouple.agent.experience import Segment
from drlcouple.case.settings import Case
from drlcouple.learning.actor import Actor
from drlcouple.learning.learner import Learner
from drlcouple.server.collector import Collector
from drlcouple.store.designs.listener import Book
from drlcouple.task.episode import Episode, Plan
from drlcouple.task.interface import Interface
from drlcouple.training.display import Status
from drlcouple.training.history import Record
from drlcouple.training.pacing import AsyncPacing, SyncPacing
from drlcouple.training.validation import Validation

_REJOIN_SECONDS = 5.0


class Trainer:
    """Call `turn` until `finished`, then `close`. `learned` steps were learned from before."""

    def __init__(
        self,
        case: Case,
        collector: Collector,
        record: Record,
        validation: Validation,
        make_learner: Callable[[Interface], Learner],
        learned: int,
        designs: Book | None,
    ) -> None:
        self._case, self._collector, self._record = case, collector, record
        self._roster, self._make_learner = collector.roster, make_learner
        self._sync = case.agent.mode == "sync"
        self._pacing = (SyncPacing if self._sync else AsyncPacing)(case.agent, learned)
        self._validation, self._designs = validation, designs
        self._learner: Learner | None = None
        self._learned_before, self._forgotten = learned, max(record.earlier_steps - learned, 0)
        self._wanted, self._gathered = len(self._roster.slots), False
        self._segments: list[Segment] = []
        self._attended = 0.0  # when a solver was last there for the final validation
        self.finished = False

    @property
    def _learned(self) -> int:
        return self._learner.actor.steps if self._learner else self._learned_before

    @property
    def total_steps(self) -> int:
        return self._pacing.total + self._forgotten

    @property
    def _interface(self) -> Interface:
        assert self._collector.task.interface
        return self._collector.task.interface

    def turn(self) -> None:
        collector, pacing = self._collector, self._pacing
        if self._learned >= self._case.agent.steps:
            self._validate_last()
            if self.finished:
                return
        self._gathered = self._gathered or self._roster.complete(self._wanted)
        # No message announces new weights, so solvers that wait for them are looked at often.
        collector.turn(self, 0.1 if self._sync or self._learned == pacing.submitted else 0.002)
        if self._learner:
            if pacing.rollout_ready(self._roster.active):
                self._submit(self._learner)
            self._follow(self._learner)

    def close(self) -> None:
        if self._learner:
            self._learner.close()
            self._take_reports(self._learner)
            if self._learner.whole:
                self._checkpoint(self._learner, force=True)
            known = self._learner.actor.scaling.range
            self._record.score_episodes(self.total_steps, known, force=True)
        if self._designs:
            self._designs.close()

    def _started_learner(self) -> Learner:
        if not self._learner:
            self._learner = learner = self._make_learner(self._interface)
            learner.after_update = self._checkpoint
            if not self._learned_before:
                self._checkpoint(learner)
            self._record.start_clock()
        return self._learner

    def _checkpoint(self, learner: Learner, force: bool = False) -> None:
        if force or self._record.checkpoint_due:
            state = learner.state()
            self._record.checkpoint(learner.actor, state, self._interface, self.total_steps)

    def _submit(self, learner: Learner) -> None:
        running = (e for e in self._collector.episodes.values() if e.plan.purpose == "train")
        self._segments += [cut for cut in map(Episode.cut, running) if cut is not None]
        segments = sorted(self._segments, key=lambda segment: (segment.slot, segment.episode))
        self._segments = []
        self._pacing.next_rollout()
        learner.submit(segments)

    def _take_reports(self, learner: Learner) -> None:
        while learner.reports:
            self._record.update(*learner.reports.popleft())

    def _follow(self, learner: Learner) -> None:
        """Act on what the learner has published. In sync mode every slot is paused here."""
        learner.check()
        if learner.reports:
            self._take_reports(learner)
            actor = learner.actor
            self._record.score_episodes(self.total_steps, actor.scaling.range)
            if actor.steps < self._case.agent.steps:
                self._validation.begin_if_due(actor, self._record.longest_episode)

    def _validate_last(self) -> None:
        actor, now = self._started_learner().actor, time.monotonic()
        if self._roster.active or not self._attended:
            self._attended = now
        self._validation.begin_if_due(actor, self._record.longest_episode, last=True)
        # Solvers that someone else starts may all have left for good.
        self.finished = not self._validation.trial or now - self._attended > _REJOIN_SECONDS
        for episode in [self._collector.episodes[slot] for slot in self._collector.ready]:
            if episode.plan.purpose == "train":
                self._collector.abandon(episode)

    # What the collector asks

    def plan(self, slot: int) -> Plan | None:
        if not self._gathered:
            return None
        active, trial, steps = self._roster.active, self._validation.trial, self._case.agent.steps
        allowed = self._pacing.allows(slot, active, self._learned)
        # A slot that has given its share stays paused, or it would hold up the next rollout unseen.
        paused = self._sync and not allowed and self._learned < steps
        if trial and not paused and (plan := trial.take(slot, active)):
            return plan
        key = (self._case.agent.seed, slot, self._record.played[slot])
        return Plan("train", key, self._case.task.episode_steps) if allowed else None

    def actor(self, episode: Episode) -> Actor | None:
        if episode.plan.purpose != "train":
            return self._validation.actor
        actor = self._started_learner().actor
        if not self._pacing.allows(episode.slot, self._roster.active, actor.steps):
            return None
        self._pacing.issue(episode.slot)
        return actor

    def stepped(self, episode: Episode) -> None:
        if episode.plan.purpose == "train":
            self._pacing.complete(episode.slot)
        if self._designs:
            self._designs.stepped(episode, self.total_steps, self._record.seconds)

    def ended(self, episode: Episode) -> None:
        if self._designs:
            self._designs.ended(episode)
        if episode.plan.purpose != "train":
            assert self._validation.trial
            self._validation.trial.record(episode)
            if self._validation.trial.done:
                self._record.validation(self._validation, self._interface)
            return
        self._pacing.withdraw(episode.slot)
        # A design that was lost is tried again, to tell whether it was to blame.
        again = episode.end == "lost" and self._case.task.one_step
        self._record.played[episode.slot] += episode.end is not None and not again
        if not (episode.end and (episode.steps or episode.end == "lost")):
            return
        if (segment := episode.cut()) is not None:
            self._segments.append(segment)
        known = self._started_learner().actor.scaling.range
        self._record.episode(episode, self.total_steps, known)

    def status(self) -> Status:
        record = self._record
        steps = record.tallies["steps"] or 1
        return Status(
            steps=self._pacing.total,
            target_steps=self._case.agent.steps,
            seconds=record.seconds,
            solvers=self._roster.connected,
            target_solvers=max(self._wanted, self._roster.connected),
            ends=record.ends,
            recent_return=record.recent_return,
            validation_return=self._validation.latest,
            best_return=self._validation.best,
            baseline_return=self._validation.baseline,
            computing=self._collector.busy_share,
            lag=None if self._sync else record.tallies["lag"] / steps,
            learned=record.tallies["learned"] / steps,
            learning_seconds=record.tallies["learning_seconds"],
            finished=self.finished,
            best_design=self._designs.best() if self._designs else None,
        )

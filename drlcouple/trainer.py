"""Directs the collector during training: rollouts, updates, validation and checkpoints."""

from __future__ import annotations

import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable
from statistics import fmean

from drlcouple.actor import Actor
from drlcouple.case import Case
from drlcouple.checkpoint import Checkpoint, Facts
from drlcouple.collector import Collector
from drlcouple.display import Display, Status
from drlcouple.episode import Episode, Plan
from drlcouple.experience import Segment
from drlcouple.health import RewardRange
from drlcouple.interface import Interface
from drlcouple.journal import Journal
from drlcouple.learner import Learner
from drlcouple.pacing import AsyncPacing, SyncPacing
from drlcouple.run import Run
from drlcouple.validation import Validation

_CHECKPOINT_SECONDS = 60.0
_REJOIN_SECONDS = 5.0


class Trainer:
    def __init__(
        self,
        case: Case,
        run: Run,
        collector: Collector,
        journal: Journal,
        make_learner: Callable[[Interface], Learner],
    ) -> None:
        self._case, self._run, self._collector, self._journal = case, run, collector, journal
        self._roster, self._make_learner = collector.roster, make_learner
        self._sync = case.agent.mode == "sync"
        self._pacing = (SyncPacing if self._sync else AsyncPacing)(case.agent)
        self._validation = Validation(case.agent, case.task.episode_steps)
        self._learner: Learner | None = None
        self._wanted, self._gathered = len(self._roster.slots), False
        self._played: Counter[int] = Counter()  # training episodes, by slot
        self._segments: list[Segment] = []
        self._ranges: dict[int, RewardRange] = defaultdict(RewardRange)
        self._longest: Counter[int] = Counter()  # the longest episode, by slot
        self._unscored: list[tuple[Episode, dict[str, object]]] = []
        self._ends: Counter[str] = Counter()
        self._returns: deque[float] = deque(maxlen=20)
        self._sums: dict[str, float] = defaultdict(float)
        self._started = self._saved = 0.0

    def train(self, display: Display) -> Status:
        try:
            while self._learned < self._case.agent.steps:
                self._turn(display)
            self._validate_last(display)
        finally:
            if self._learner:
                self._learner.close()
                self._save("last", self._learner.actor)
                self._score_episodes(force=True)
        return self.status()

    @property
    def _learned(self) -> int:
        return self._learner.actor.steps if self._learner else 0

    def _turn(self, display: Display) -> None:
        collector, pacing = self._collector, self._pacing
        self._gathered = self._gathered or self._roster.complete(self._wanted)
        # No message announces new weights, so solvers that wait for them are looked at often.
        collector.turn(self, 0.1 if self._sync or self._learned == pacing.submitted else 0.002)
        if self._learner:
            if pacing.rollout_ready(self._roster.active):
                self._submit(self._learner)
            self._follow(self._learner)
        if display.due:
            display.show(status := self.status())
            self._journal.scalars("solvers", {"computing": status.computing}, pacing.total)

    def _submit(self, learner: Learner) -> None:
        running = (e for e in self._collector.episodes.values() if e.plan.purpose == "train")
        self._segments += [cut for cut in map(Episode.cut, running) if cut is not None]
        segments = sorted(self._segments, key=lambda segment: (segment.slot, segment.episode))
        self._segments = []
        self._pacing.next_rollout()
        learner.submit(segments)

    def _follow(self, learner: Learner) -> None:
        """Act on what the learner has published. In sync mode every slot is paused here."""
        learner.check()
        while learner.reports:
            steps, figures = learner.reports.popleft()
            count = figures.pop("steps")
            self._sums["steps"] += count
            for name in ("lag", "learned"):
                self._sums[name] += count * figures[name]
            self._journal.scalars("train", figures, steps)
            self._score_episodes()
            if steps < self._case.agent.steps:
                self._validation.begin_if_due(learner.actor, self._longest_episode)
            if time.monotonic() - self._saved > _CHECKPOINT_SECONDS:
                self._saved = time.monotonic()
                self._save("last", learner.actor)

    def _validate_last(self, display: Display) -> None:
        assert self._learner
        seen = time.monotonic()
        # Solvers that someone else starts may all have left for good.
        while time.monotonic() - seen < _REJOIN_SECONDS:
            self._validation.begin_if_due(self._learner.actor, self._longest_episode, last=True)
            if not self._validation.trial:
                return
            for episode in [self._collector.episodes[slot] for slot in self._collector.ready]:
                if episode.plan.purpose == "train":
                    self._collector.abandon(episode)
            self._turn(display)
            if self._roster.active:
                seen = time.monotonic()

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
        key = (self._case.agent.seed, slot, self._played[slot])
        return Plan("train", key, self._case.task.episode_steps) if allowed else None

    def actor(self, episode: Episode) -> Actor | None:
        if episode.plan.purpose != "train":
            return self._validation.actor
        if not self._learner:
            assert self._collector.task.interface
            self._learner = self._make_learner(self._collector.task.interface)
            self._started = time.monotonic()
        if not self._pacing.allows(episode.slot, self._roster.active, self._learned):
            return None
        self._pacing.issue(episode.slot)
        return self._learner.actor

    def stepped(self, episode: Episode) -> None:
        if episode.plan.purpose == "train":
            self._pacing.complete(episode.slot)

    def ended(self, episode: Episode) -> None:
        if episode.plan.purpose != "train":
            self._record_validation(episode)
            return
        slot = episode.slot
        self._pacing.withdraw(slot)
        self._played[slot] += episode.end is not None
        if not (episode.end and (episode.steps or episode.end == "lost")):
            return
        if (segment := episode.cut()) is not None:
            self._segments.append(segment)
        self._ranges[slot] |= episode.rewards_seen
        if episode.end in ("terminated", "truncated"):
            self._longest[slot] = max(self._longest[slot], episode.steps)
        row: dict[str, object] = {
            "episode": self._ends.total(),
            "solver": slot,
            "steps": episode.steps,
            "end": episode.end,
            "total_steps": self._pacing.total,
            "seconds": round(self._seconds, 3),
            "seed": episode.seed,
        }
        self._ends[episode.end] += 1
        self._unscored.append((episode, row))
        self._score_episodes()

    # The record

    def _score_episodes(self, force: bool = False) -> None:
        """A divergence is scored from healthy rewards, so its row waits until some are known."""
        assert self._learner
        while self._unscored:
            episode, row = self._unscored[0]
            known = self._learner.actor.scaling.range | self._ranges[episode.slot]
            if episode.end == "diverged" and not known and not force:
                return
            del self._unscored[0]
            score = episode.score(known, self._longest[episode.slot])
            self._journal.row("episodes", row | {"return": score})
            if episode.end != "lost":  # its return says nothing of the policy
                self._returns.append(score)
                figures = {"return": score, "steps": episode.steps}
                self._journal.scalars("episode", figures, self._pacing.total)

    def _record_validation(self, episode: Episode) -> None:
        validation = self._validation
        assert validation.trial and validation.actor
        validation.trial.record(episode)
        if not validation.trial.done:
            return
        if validation.conclude():
            self._save("best", validation.actor)
        assert validation.latest is not None and validation.baseline is not None
        steps = validation.actor.steps
        figures = {"return": validation.latest, "baseline_return": validation.baseline}
        when = {"total_steps": steps, "seconds": round(self._seconds, 3)}
        self._journal.row("validation", figures | when)
        self._journal.scalars("validation", figures, steps, now=True)

    def _save(self, name: str, actor: Actor) -> None:
        assert self._collector.task.interface
        facts = Facts(self._collector.task.interface, actor.steps, self._longest_episode)
        self._run.save(name, Checkpoint(facts, actor.weights, actor.scaling.state()))

    @property
    def _longest_episode(self) -> int:
        return max(self._longest.values(), default=0)

    @property
    def _seconds(self) -> float:
        return time.monotonic() - self._started if self._started else 0.0

    def status(self) -> Status:
        steps = self._sums["steps"] or 1
        return Status(
            steps=self._pacing.total,
            target_steps=self._case.agent.steps,
            seconds=self._seconds,
            solvers=self._roster.connected,
            target_solvers=max(self._wanted, self._roster.connected),
            ends=self._ends,
            recent_return=fmean(self._returns) if self._returns else None,
            validation_return=self._validation.latest,
            best_return=self._validation.best,
            baseline_return=self._validation.baseline,
            computing=self._collector.busy_share,
            lag=None if self._sync else self._sums["lag"] / steps,
            learned=self._sums["learned"] / steps,
        )

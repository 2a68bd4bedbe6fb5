"""What a training run keeps of itself: episodes, validations, checkpoints and running sums."""

from __future__ import annotations

import time
from collections import Counter, defaultdict, deque
from statistics import fmean
from typing import Any

from drlcouple.agent.rewards import RewardRange
from drlcouple.learning.actor import Actor
from drlcouple.store.checkpoint import Checkpoint, Facts
from drlcouple.store.journal import Journal
from drlcouple.store.run import Run
from drlcouple.system.arrays import Arrays
from drlcouple.task.episode import Episode
from drlcouple.task.interface import Interface
from drlcouple.training.validation import Validation

_SHORTEST_PAUSE, _LONGEST_PAUSE = 1.0, 60.0  # seconds between checkpoints
_AT_RISK = 0.05  # of the run so far
_SAVING_SHARE = 0.02  # of the time


class Record:
    """Takes up where the run's files end. Rows are never taken back, so the steps between the
    last checkpoint and a crash count as taken, though what was learned from them is gone."""

    def __init__(self, run: Run, journal: Journal, resumed: Facts | None, edition: str) -> None:
        self._run, self.journal, self.edition = run, journal, edition
        self.tallies: dict[str, float] = defaultdict(float, resumed.tallies if resumed else {})
        self.played: Counter[int] = Counter()  # training episodes, by slot
        self.ends: Counter[str] = Counter()
        self.validated: dict[str, float] = {}  # the last row
        self._longest: Counter[int] = Counter()  # the longest episode, by slot
        self._returns: deque[float] = deque(maxlen=20)
        self._ranges: dict[int, RewardRange] = defaultdict(RewardRange)
        self._unscored: deque[tuple[Episode, dict[str, object]]] = deque()
        self._started = self._checkpoint_due = 0.0
        row: dict[str, Any] = {"total_steps": 0, "seconds": 0.0}
        for row in journal.rows("episodes"):
            self.played[row["solver"]] += 1
            self._count(row["solver"], row["steps"], row["end"])
            if row["end"] != "lost":
                self._returns.append(row["return"])
        self.earlier_steps: int = max(row["total_steps"], int(self.tallies["total_steps"]))
        self._earlier_seconds: float = max(row["seconds"], self.tallies["seconds"])
        for row in journal.rows("validation"):
            self.validated = row

    def start_clock(self) -> None:
        self._started = time.monotonic()

    @property
    def seconds(self) -> float:
        return self._earlier_seconds + (time.monotonic() - self._started if self._started else 0)

    @property
    def longest_episode(self) -> int:
        return max(list(self._longest.values()), default=0)

    @property
    def recent_return(self) -> float | None:
        return fmean(self._returns) if self._returns else None

    def _count(self, slot: int, steps: int, end: str) -> None:
        self.ends[end] += 1
        if end in ("terminated", "truncated"):
            self._longest[slot] = max(self._longest[slot], steps)

    def episode(self, episode: Episode, total_steps: int, known: RewardRange) -> None:
        assert episode.end
        row: dict[str, object] = {
            "episode": self.ends.total(),
            "solver": episode.slot,
            "steps": episode.steps,
            "end": episode.end,
            "total_steps": total_steps,
            "seconds": round(self.seconds, 3),
            "seed": episode.seed,
        }
        self._count(episode.slot, episode.steps, episode.end)
        self._ranges[episode.slot] |= episode.rewards_seen
        self._unscored.append((episode, row))
        self.score_episodes(total_steps, known)

    def score_episodes(self, total_steps: int, known: RewardRange, force: bool = False) -> None:
        """A divergence is scored from healthy rewards, so its row waits until some are known."""
        while self._unscored:
            episode, row = self._unscored[0]
            seen = known | self._ranges[episode.slot]
            if episode.end == "diverged" and not seen and not force:
                return
            score = episode.score(seen, self._longest[episode.slot])
            self.journal.row("episodes", row | {"return": score})
            self._unscored.popleft()
            if episode.end != "lost":  # its return says nothing of the policy
                self._returns.append(score)
                figures = {"return": score, "steps": episode.steps}
                self.journal.scalars("episode", figures, total_steps)

    def update(self, steps: int, figures: dict[str, float]) -> None:
        count = figures.pop("steps")
        self.tallies["steps"] += count
        self.tallies["learning_seconds"] += figures.pop("seconds")
        for name in ("lag", "learned"):
            self.tallies[name] += count * figures[name]
        self.journal.scalars("train", figures, steps)

    def validation(self, validation: Validation, interface: Interface) -> None:
        """Conclude a finished trial, and keep its policy if that is the best so far."""
        assert validation.trial and validation.actor
        trial, actor = validation.trial, validation.actor
        for episode in trial.episodes(True)[:1]:
            self._run.save_trajectory("baseline", episode.columns())
        if validation.conclude():
            assert validation.best is not None and validation.terms
            outcome = validation.best, validation.terms
            facts = self._facts(actor, interface, validation=outcome)
            self._run.save("best", Checkpoint(facts, actor.weights, actor.scaling.state()))
            self._run.save_trajectory("policy", trial.episodes(False)[0].columns())
        assert validation.latest is not None and validation.baseline is not None
        figures = {"return": validation.latest, "baseline_return": validation.baseline}
        when = {"total_steps": actor.steps, "seconds": round(self.seconds, 3)}
        self.validated = figures | when
        self.journal.row("validation", self.validated)
        self.journal.scalars("validation", figures, actor.steps, now=True)

    def _facts(self, actor: Actor, interface: Interface, **more: Any) -> Facts:
        known = interface, actor.steps, self.longest_episode, actor.version
        return Facts(*known, edition=self.edition, **more)

    @property
    def checkpoint_due(self) -> bool:
        return time.monotonic() >= self._checkpoint_due

    def checkpoint(
        self, actor: Actor, state: Arrays, interface: Interface, total_steps: int
    ) -> None:
        """May be called from the learner's thread."""
        start = time.monotonic()
        tallies = dict(self.tallies) | {"total_steps": total_steps, "seconds": self.seconds}
        facts = self._facts(actor, interface, tallies=tallies)
        self._run.save("last", Checkpoint(facts, actor.weights, actor.scaling.state(), state))
        cost = time.monotonic() - start
        pause = min(max(_AT_RISK * self.seconds, _SHORTEST_PAUSE), _LONGEST_PAUSE)
        if actor.version:  # the first update is always saved
            self._checkpoint_due = start + max(pause, cost / _SAVING_SHARE)

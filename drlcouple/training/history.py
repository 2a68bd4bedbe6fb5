"""What a training run keeps of its course: episodes, updates and validations."""

from __future__ import annotations

import time
from collections import Counter, defaultdict, deque
from statistics import fmean
from typing import Any

from msgspec.structs import replace

from drlcouple.agent.rewards import RewardRange
from drlcouple.learning.learner import Update
from drlcouple.store import trajectories
from drlcouple.store.checkpoint import Checkpoint
from drlcouple.store.facts import Facts
from drlcouple.store.journal import Journal
from drlcouple.store.run import Run
from drlcouple.task.ends import Ending
from drlcouple.task.episode import Episode, Step
from drlcouple.task.interface import Interface
from drlcouple.task.listeners import Listener
from drlcouple.training.validation import Outcome


class History(Listener):
    """Takes up where the run's files end. Rows are never taken back, so the steps between the
    last checkpoint and a crash count as taken, though what was learned from them is gone."""

    def __init__(self, run: Run, journal: Journal, resumed: Facts | None, edition: str) -> None:
        self._run, self.journal, self.edition = run, journal, edition
        self.totals: dict[str, float] = defaultdict(float, resumed.tallies if resumed else {})
        self.learned = resumed.steps if resumed else 0
        self.played: Counter[int] = Counter()  # training episodes, by slot
        self.ends: Counter[str] = Counter()
        self.validated: dict[str, float] = {}  # the last row
        self.known = RewardRange()  # as the learner has it
        self._longest: Counter[int] = Counter()  # the longest episode, by slot
        self._returns: deque[float] = deque(maxlen=20)
        self._ranges: dict[int, RewardRange] = defaultdict(RewardRange)
        self._unscored: deque[tuple[int, Ending, dict[str, object]]] = deque()
        self._started = 0.0
        row: dict[str, Any] = {"total_steps": 0, "seconds": 0.0}
        for row in journal.rows("episodes"):
            self.played[row["solver"]] += 1
            self._count(row["solver"], row["steps"], row["end"])
            if row["end"] != "lost":
                self._returns.append(row["return"])
        self.total_steps: int = max(row["total_steps"], int(self.totals["total_steps"]))
        self._earlier_seconds: float = max(row["seconds"], self.totals["seconds"])
        for row in journal.rows("validation"):
            self.validated = row

    def start_clock(self) -> None:
        self._started = time.monotonic()

    @property
    def seconds(self) -> float:
        return self._earlier_seconds + (time.monotonic() - self._started if self._started else 0)

    def clock(self) -> tuple[int, float]:
        return self.total_steps, round(self.seconds, 3)

    @property
    def longest_episode(self) -> int:
        return max(self._longest.values(), default=0)

    @property
    def recent_return(self) -> float | None:
        return fmean(self._returns) if self._returns else None

    def progress(self, interface: Interface) -> Facts:
        """The part of a checkpoint that the learner does not know."""
        clock = {"total_steps": self.total_steps, "seconds": self.seconds}
        return Facts(interface, 0, self.longest_episode, tallies=clock, edition=self.edition)

    def _count(self, slot: int, steps: int, end: str) -> None:
        self.ends[end] += 1
        if end in ("terminated", "truncated"):
            self._longest[slot] = max(self._longest[slot], steps)

    def stepped(self, episode: Episode, step: Step) -> None:
        if episode.plan.learning:
            self.total_steps += 1

    def ended(self, episode: Episode, ending: Ending) -> None:
        if not episode.plan.learning:
            return
        if ending.blamed:
            self.total_steps += 1
        if not ending.again:
            self.played[episode.slot] += 1
        if not (ending.end and (ending.steps or ending.end == "lost")):
            return
        row: dict[str, object] = {
            "episode": self.ends.total(),
            "solver": episode.slot,
            "steps": ending.steps,
            "end": ending.end,
            "total_steps": self.total_steps,
            "seconds": round(self.seconds, 3),
            "seed": episode.seed,
            "short": 0,
        }
        self._count(episode.slot, ending.steps, ending.end)
        self._ranges[episode.slot] |= ending.rewards_seen
        self._unscored.append((episode.slot, ending, row))
        self.score_episodes()

    def score_episodes(self, force: bool = False) -> None:
        """A divergence is scored from healthy rewards, so its row waits until some are known."""
        while self._unscored:
            slot, ending, row = self._unscored[0]
            seen = self.known | self._ranges[slot]
            if ending.end == "diverged" and not seen and not force:
                return
            score = ending.score(seen, self._longest[slot])
            self.journal.row("episodes", row | {"return": score})
            self._unscored.popleft()
            if ending.end != "lost":  # its return says nothing of the policy
                self._returns.append(score)
                figures = {"return": score, "steps": ending.steps}
                self.journal.scalars("episode", figures, self.total_steps)

    def update(self, update: Update) -> None:
        self.learned, self.known = update.actor.steps, update.actor.scaling.range
        self.totals |= update.totals
        self.journal.scalars("train", update.figures, self.learned)
        self.score_episodes()

    def validation(self, outcome: Outcome, interface: Interface) -> None:
        """Keeps its policy if that is the best so far."""
        actor = outcome.actor
        if outcome.best:
            facts = replace(
                self.progress(interface),
                steps=actor.steps,
                version=actor.version,
                validation=(outcome.score, outcome.terms),
            )
            self._run.save("best", Checkpoint(facts, actor.weights, actor.scaling.state()))
        for name, columns in outcome.trajectories.items():
            trajectories.write(self._run.folder, name, columns)
        figures = {"return": outcome.score, "baseline_return": outcome.baseline}
        self.validated = figures | {"total_steps": actor.steps, "seconds": round(self.seconds, 3)}
        self.journal.row("validation", self.validated | {"diverged": 0, "short": 0})
        self.journal.scalars("validation", figures, actor.steps, now=True)

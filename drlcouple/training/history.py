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
from drlcouple.task.returns import Result, Scorer
from drlcouple.training.validation import Outcome

_RETESTS = 3
_REMEMBERED_STARTS = 1024


class History(Listener):
    """Takes up where the run's files end. Rows are never taken back, so the steps between the
    last checkpoint and a crash count as taken, though what was learned from them is gone."""

    def __init__(self, run: Run, journal: Journal, resumed: Facts | None, edition: str) -> None:
        self._run, self.journal, self.edition = run, journal, edition
        self.totals: dict[str, float] = defaultdict(float, resumed.tallies if resumed else {})
        self.learned = resumed.steps if resumed else 0
        self.played: Counter[int] = Counter()  # training episodes, by slot
        self.ends: Counter[str] = Counter()
        self.short = 0  # how many the solver broke off
        self.validated: dict[str, float] = {}  # the last row
        self.known = RewardRange()  # as the learner has it
        self.waits = resumed.waits if resumed else {}
        self.starts = set(resumed.starts if resumed else ())
        self._blow_ups: dict[int, deque[int]] = defaultdict(lambda: deque(maxlen=_RETESTS))
        self._returns: deque[float] = deque(maxlen=20)
        limit = run.header.case["task"]["episode_steps"]
        # One for each slot, so that no score depends on timing.
        self._scorers: dict[int, Scorer] = defaultdict(lambda: Scorer(limit, seeds=0))
        self._unscored: deque[tuple[Scorer, Result, dict[str, object]]] = deque()
        self._started = 0.0
        last = self._read_episodes()
        self.total_steps: int = max(last["total_steps"], int(self.totals["total_steps"]))
        self._earlier_seconds: float = max(last["seconds"], self.totals["seconds"])
        for row in journal.rows("validation"):
            self.validated = row

    def _read_episodes(self) -> dict[str, Any]:
        """Returns the last row."""
        row: dict[str, Any] = {"total_steps": 0, "seconds": 0.0}
        latest: dict[int, dict[str, Any]] = {}
        for row in self.journal.rows("episodes"):
            slot, end = row["solver"], row["end"]
            if slot not in latest or latest[slot]["seed"] != row["seed"]:
                self.played[slot] += 1
            latest[slot] = row
            self.ends[end] += 1
            if end == "diverged":
                self._blow_ups[slot].append(self.played[slot] - 1)
            elif end != "lost":
                self._scorers[slot].longest = max(self._scorers[slot].longest, row["steps"])
            self.short += row["short"]
        self.played.subtract(slot for slot in latest if latest[slot]["end"] == "lost")
        return row

    def start_clock(self) -> None:
        self._started = time.monotonic()

    @property
    def seconds(self) -> float:
        return self._earlier_seconds + (time.monotonic() - self._started if self._started else 0)

    def clock(self) -> tuple[int, float]:
        return self.total_steps, round(self.seconds, 3)

    @property
    def longest_episode(self) -> int:
        return max((scorer.longest for scorer in self._scorers.values()), default=0)

    @property
    def recent_return(self) -> float | None:
        return fmean(self._returns) if self._returns else None

    def blow_ups(self) -> list[tuple[int, int]]:
        """The slot and the number of the last few training episodes that diverged."""
        found = sorted((number, slot) for slot, own in self._blow_ups.items() for number in own)
        return [(slot, number) for number, slot in found[-_RETESTS:]]

    def progress(self, interface: Interface) -> Facts:
        """The part of a checkpoint that the learner does not know."""
        return Facts(
            interface,
            0,
            self.longest_episode,
            tallies={"total_steps": self.total_steps, "seconds": self.seconds},
            edition=self.edition,
            waits=dict(self.waits),
            starts=list(self.starts),
        )

    def started(self, episode: Episode, step: Step) -> None:
        if len(self.starts) < _REMEMBERED_STARTS:
            self.starts.add(episode.start)

    def stepped(self, episode: Episode, step: Step) -> None:
        if episode.plan.learning:
            self.total_steps += 1

    def ended(self, episode: Episode, ending: Ending) -> None:
        if not episode.plan.learning:
            return
        if ending.blamed:
            self.total_steps += 1
        if ending.blamed and ending.end == "diverged":
            self._blow_ups[episode.slot].append(episode.plan.key[-1])
        if not ending.again:
            self.played[episode.slot] += 1
        if not (ending.end and (ending.steps or episode.pending or ending.end == "lost")):
            return
        row: dict[str, object] = {
            "episode": self.ends.total(),
            "solver": episode.slot,
            "steps": ending.steps,
            "end": ending.end,
            "total_steps": self.total_steps,
            "seconds": round(self.seconds, 3),
            "seed": episode.seed,
        }
        self.ends[ending.end] += 1
        scorer = self._scorers[episode.slot]
        scorer.note(ending.result)
        self._unscored.append((scorer, ending.result, row))
        self.score_episodes()

    def score_episodes(self, force: bool = False) -> None:
        """A blow-up is scored from healthy rewards, so its row waits until some are known."""
        while self._unscored:
            scorer, result, row = self._unscored[0]
            if result.end == "diverged" and not (scorer.rewards or self.known or force):
                return
            score = scorer.score(result, self.known)
            self.journal.row("episodes", row | {"return": score.value, "short": int(score.short)})
            self._unscored.popleft()
            self.short += score.short
            if result.end != "lost":  # its return says nothing of the policy
                self._returns.append(score.value)
                figures = {"return": score.value, "steps": result.steps}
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
                validation=(outcome.figures["return"], outcome.terms),
                results=outcome.results,
            )
            self._run.save("best", Checkpoint(facts, actor.weights, actor.scaling.state()))
        for name, columns in outcome.trajectories.items():
            trajectories.write(self._run.folder, name, columns)
        when = {"total_steps": actor.steps, "seconds": round(self.seconds, 3)}
        self.validated = outcome.figures | when
        self.journal.row("validation", self.validated)
        self.journal.scalars("validation", outcome.figures, actor.steps, now=True)

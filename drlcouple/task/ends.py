"""How an episode ended, what it scores, and whether it is played again."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from drlcouple.agent.experience import End
from drlcouple.agent.rewards import RewardRange
from drlcouple.errors import SolverError
from drlcouple.system.arrays import Array, Arrays
from drlcouple.task.divergence import DivergedError, UsualSizes
from drlcouple.task.episode import Decision, Episode, Plan, Step
from drlcouple.task.task import Task

_RUN_UP = 8  # this many steps before a divergence are suspect, but at most half of the episode
_NO_CHANCE = 3  # losses of one episode at one step, after which the cause is no outside one


class Cause(NamedTuple):
    """What happened. A controller has `stopped` an episode, and a solver has `left` it."""

    kind: Literal["terminated", "limit", "stopped", "left", "lost", "failed"]
    text: str = ""
    not_finite: tuple[str, ...] = ()  # the signals to blame


_ENDS: dict[str, End | None] = {
    "terminated": "terminated",
    "limit": "truncated",
    "stopped": None,
    "left": "truncated",
    "lost": "lost",
    "failed": "diverged",
}
_FLAGS: dict[str, Cause] = {
    "terminated": Cause("terminated"),
    "truncated": Cause("left"),
    "diverged": Cause("failed", "it said so"),
}


class _Earnings:
    """An episode's rewards, in a fixed amount of memory while it stays calm."""

    def __init__(self) -> None:
        self.total, self.range = 0.0, RewardRange()
        self.unsettled: list[Array] = []  # the latest, not yet in `range`
        self._steps = self.calm_steps = 0

    @property
    def trusted_steps(self) -> int:
        return max(self.calm_steps - _RUN_UP, (self.calm_steps + 1) // 2)

    def add(self, reward: Array, calm: bool) -> None:
        self.total += reward.item() if len(reward) == 1 else float(reward.mean())
        self.unsettled.append(reward)
        self._steps += 1
        if calm:
            self.calm_steps = self._steps
            if len(self.unsettled) > 256:
                self.settle(self.trusted_steps)

    def settle(self, steps: int) -> None:
        count = min(steps, self._steps) - (self._steps - len(self.unsettled))
        if count > 0:
            self.range |= RewardRange.of(np.stack(self.unsettled[:count]))
            del self.unsettled[:count]


@dataclass(frozen=True)
class Ending:
    end: End | None  # None if it does not count: it never began, or its controller stopped it
    cause: Cause
    again: bool  # whether to play the same plan once more
    blamed: Decision | None  # the controls that made it diverge, which count as a step
    steps: int
    trusted: int  # the steps that were no run-up to a blow-up
    seed: int
    _horizon: int | None
    _earnings: _Earnings

    @property
    def healthy(self) -> bool:
        return self.end in ("terminated", "truncated")

    @property
    def rewards_seen(self) -> RewardRange:
        return self._earnings.range | RewardRange(terminates=self.end == "terminated")

    def score(self, known: RewardRange, usual_steps: int) -> float:
        """The return. After a divergence, the floor is paid for the rest of a usual episode."""
        earnings = self._earnings
        if self.end != "diverged":
            return earnings.total
        known |= earnings.range
        # Wild rewards on the way to a blow-up earn no more than the best healthy one.
        wild = earnings.unsettled if known else []
        excess = sum(float(np.maximum(reward - known.best, 0).mean()) for reward in wild)
        unpaid = max((self._horizon or usual_steps) - self.steps, 0) + 1
        return earnings.total - excess + unpaid * known.floor


class Judge:
    """Turns what solvers send into steps, and the causes of their ends into endings."""

    def __init__(self, task: Task) -> None:
        self._task = task
        # Kept for each slot, so that what counts as diverged does not depend on timing.
        self._sizes: dict[int, UsualSizes] = defaultdict(
            lambda: UsualSizes(task.settings.divergence)
        )
        self._earnings: dict[Episode, _Earnings] = defaultdict(_Earnings)
        self._losses: dict[Plan, tuple[int, int]] = {}  # at which step, and how often

    def read(
        self, episode: Episode, signals: Arrays, flag: Any
    ) -> tuple[Step | None, Cause | None]:
        """The step, if these signals are healthy, and the cause, if they end the episode."""
        if flag is not None and not (isinstance(flag, str) and flag in _FLAGS):
            raise SolverError(f"it sent the unknown end {flag!r:.80}")
        said = _FLAGS[flag] if flag else None
        if flag == "diverged":
            return None, said
        self._task.check(episode.declaration, signals)
        try:
            if not episode.pending:
                return self._start(episode, signals), said
            step = self._step(episode, signals)
        except DivergedError as error:
            return None, Cause("failed", str(error), error.not_finite)
        if flag == "terminated" or self._task.terminated(signals, step.decision.controls):
            return step, Cause("terminated")
        return step, Cause("limit") if step.number == episode.plan.horizon else said

    def _start(self, episode: Episode, signals: Arrays) -> Step:
        """The first exchange earns nothing, so only what is observed has to make sense."""
        step = episode.observe(self._task, signals)
        self._sizes[episode.slot].calm(self._task.observed(signals))
        return step

    def _step(self, episode: Episode, signals: Arrays) -> Step:
        task, sizes = self._task, self._sizes[episode.slot]
        calm = sizes.calm(signals)
        step = episode.observe(task, signals)
        if not episode.plan.rewarded:
            return step
        reward = task.reward(episode.declaration, signals, step.decision.controls)
        if task.computes_reward:
            calm &= sizes.calm({task.settings.reward: reward})
        earnings = self._earnings[episode]
        earnings.add(reward, calm)
        return Step(*step[:4], reward, earnings.trusted_steps)

    def ending(self, episode: Episode, cause: Cause, solver_gone: bool = False) -> Ending:
        end = _ENDS[cause.kind]
        if solver_gone and not episode.pending:
            if not episode.steps:
                end = None
            elif end == "diverged":  # it was waiting for us, so its last control did no harm
                end = "lost"
        if end == "truncated" and episode.pending and self._task.needs_answer:
            end, cause = "diverged", Cause("failed", "it gave the design no value")
        replayed = episode.plan.purpose != "train" or self._task.needs_answer
        at, losses = self._losses.pop(episode.plan, (0, 0))
        if end == "lost" and replayed and episode.pending:
            losses = losses + 1 if at == episode.steps else 1
            if losses == _NO_CHANCE:
                end = "diverged"
                cause = Cause("lost", f"it was lost here {losses} times: {cause.text}")
            else:
                self._losses[episode.plan] = episode.steps, losses
        elif end is None and losses:
            self._losses[episode.plan] = at, losses
        again = (end is None and solver_gone) or (end == "lost" and replayed)
        return self._conclude(episode, end, cause, again)

    def _conclude(self, episode: Episode, end: End | None, cause: Cause, again: bool) -> Ending:
        earnings, diverged = self._earnings.pop(episode, _Earnings()), end == "diverged"
        earnings.settle(earnings.calm_steps if diverged else episode.steps)
        blamed = episode.pending if diverged else None
        steps = episode.steps + 1 if blamed else episode.steps
        trusted = earnings.trusted_steps if diverged else steps
        horizon = episode.plan.horizon
        return Ending(end, cause, again, blamed, steps, trusted, episode.seed, horizon, earnings)

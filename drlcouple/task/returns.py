"""An episode's return, such that neither blowing up nor leaving early pays."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import msgspec

from drlcouple.agent.experience import End
from drlcouple.agent.rewards import Extremes, RewardRange


class Result(msgspec.Struct, frozen=True):
    """All that a score needs of an episode."""

    seed: int
    end: End | None
    steps: int
    early: bool  # whether the solver broke it off, and so may have left out steps
    total: float  # of its rewards, less the gains in the run-up to a blow-up
    sound_steps: int  # all but one that blew up
    bounds: tuple[float, float] | None  # of its healthy rewards
    due: int = 0  # how long it would have lasted, if that is known without comparing

    @property
    def rewards(self) -> RewardRange:
        return RewardRange(*self.bounds, self.end == "terminated") if self.bounds else RewardRange()

    @property
    def healthy(self) -> bool:
        return self.end in ("terminated", "truncated")


class Score(NamedTuple):
    value: float
    short: bool  # it was broken off before its limit


class Scorer:
    """Each step that is missing earns the floor: less than any healthy reward, and at most zero.

    `limit` is task.episode_steps, and `longest` the longest healthy episode that is known. The
    last so many `seeds` are remembered, to compare an episode with its other plays.
    """

    def __init__(
        self, limit: int | None, longest: int = 0, results: Iterable[Result] = (), seeds: int = 4096
    ) -> None:
        self._limit, self.longest = limit, longest
        self._extremes = Extremes()
        self._seeds = seeds
        self._by_seed: dict[int, tuple[int, RewardRange]] = {}  # how far it got, and what it paid
        for result in results:
            self.note(result)

    @property
    def rewards(self) -> RewardRange:
        return self._extremes.range

    def note(self, result: Result) -> None:
        if result.healthy:
            self.longest = max(self.longest, result.steps)
        if result.bounds:
            self._extremes = self._extremes.add(result.rewards)
        steps, rewards = self._by_seed.pop(result.seed, (0, RewardRange()))
        self._by_seed[result.seed] = max(steps, result.sound_steps), rewards | result.rewards
        if len(self._by_seed) > self._seeds:
            del self._by_seed[next(iter(self._by_seed))]

    def score(self, result: Result, known: RewardRange) -> Score:
        """`known` holds the healthy rewards that the learner has seen."""
        full, rewards = self._by_seed.get(result.seed, (0, result.rewards))
        missing = 0
        if result.end == "diverged":
            missing = max(max(full, self._limit or self.longest) - result.sound_steps, 1)
        elif result.early:
            # A solver may have limits of its own, so the case's says nothing of what is missing.
            full = max(full, result.due)
            missing = full - result.steps
        short = result.early and result.steps < (self._limit or full)
        if missing <= 0:
            return Score(result.total, short)
        floor = min((known | self.rewards | rewards).floor, 0.0)
        return Score(result.total + missing * floor, short)

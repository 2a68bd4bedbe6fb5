"""The range of healthy rewards, from which a blow-up's penalty follows."""

from __future__ import annotations

import math
from dataclasses import dataclass

from drlcouple.system.arrays import Array

_REACH = 3.0


@dataclass(frozen=True)
class RewardRange:
    """The worst and best healthy rewards."""

    worst: float = math.inf
    best: float = -math.inf
    terminates: bool = False

    def __bool__(self) -> bool:
        return self.worst <= self.best

    def __or__(self, other: RewardRange) -> RewardRange:
        worst, best = min(self.worst, other.worst), max(self.best, other.best)
        return RewardRange(worst, best, self.terminates or other.terminates)

    @classmethod
    def of(cls, rewards: Array, terminates: bool = False) -> RewardRange:
        worst, best = rewards.min(initial=math.inf), rewards.max(initial=-math.inf)
        return cls(float(worst), float(best), terminates)

    @property
    def size(self) -> float:
        """The width. A point has only its distance from zero, and zero counts as 1."""
        return (self.best - self.worst or abs(self.worst) or 1.0) if self else 1.0

    @property
    def floor(self) -> float:
        """The reward that a diverged episode goes on being paid.

        Where episodes terminate, carrying on may soon pay nothing, so the floor is below that too.
        """
        if not self:
            return -1.0
        return (min(self.worst, 0.0) if self.terminates else self.worst) - self.size / 4

    def within(self, bounds: RewardRange) -> RewardRange:
        if not (self and bounds):
            return self
        worst, best = (min(max(end, bounds.worst), bounds.best) for end in (self.worst, self.best))
        return RewardRange(worst, best, self.terminates)

    def widened(self, width: float = 0.0) -> RewardRange:
        """By a few times its size, or that width if it is the wider."""
        reach = _REACH * (width if width > self.best - self.worst else self.size)
        return RewardRange(self.worst - reach, self.best + reach, self.terminates)

    def towards(self, other: RewardRange) -> RewardRange:
        """Widened to take in the other, but at each end by a few times its own size at most."""
        return (self | other).within(self.widened()) if self else self | other


@dataclass(frozen=True)
class Extremes:
    """The ranges of many episodes, of which no single one can stretch the whole by much."""

    outer: RewardRange = RewardRange()  # what any episode has reached
    inner: RewardRange = RewardRange()  # what two have
    widths: tuple[float, ...] = (0.0, 0.0)  # of the second widest episode, and of the widest

    def add(self, episode: RewardRange) -> Extremes:
        outer = self.outer
        twice = RewardRange(max(outer.worst, episode.worst), min(outer.best, episode.best))
        widths = sorted([*self.widths, episode.best - episode.worst])[1:]
        return Extremes(outer | episode, self.inner | twice, tuple(widths))

    @property
    def bounds(self) -> RewardRange:
        """How far one more episode could stretch the range."""
        worst, best = self.inner.worst, self.inner.best
        if math.isinf(worst):
            return self.outer and self.outer.widened()
        if worst > best:  # two episodes that do not overlap: the smaller rewards are the usual ones
            worst = best = min(worst, best, key=abs)
        return RewardRange(worst, best).widened(self.widths[0])

    @property
    def range(self) -> RewardRange:
        return self.outer.within(self.bounds)

"""The range of healthy rewards, from which a blow-up's penalty follows."""

from __future__ import annotations

import math
from dataclasses import dataclass

from drlcouple.system.arrays import Array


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
    def floor(self) -> float:
        """The reward that a diverged episode goes on being paid.

        Where episodes terminate, carrying on may soon pay nothing, so the floor is below that too.
        """
        if not self:
            return -1.0
        margin = (self.best - self.worst or abs(self.worst) or 1.0) / 4
        return (min(self.worst, 0.0) if self.terminates else self.worst) - margin

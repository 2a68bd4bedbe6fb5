"""Telling a solver that has blown up from one that has not, and what blowing up costs."""

from __future__ import annotations

import math
from dataclasses import dataclass

from drlcouple.wire.protocol import Array, Arrays

_ALWAYS_ABSURD = 1e30
_UNKNOWN_SIZE = 1e6  # stands in for the size of a signal that has only ever been zero
_UNUSUAL = 30.0


class DivergedError(Exception):
    """The message says which signal, and why."""


def _largest(array: Array) -> float:
    """The largest magnitude, or NaN. This takes a third of the time of abs(array).max()."""
    if array.size < 2:
        return abs(float(array.item())) if array.size else 0.0
    return float(max(abs(array.item(array.argmax())), abs(array.item(array.argmin()))))


class UsualSizes:
    """The usual size of one slot's signals: the geometric mean of their largest values.

    A geometric mean is not dragged along by a blow-up that takes many steps.
    """

    def __init__(self, factor: float) -> None:
        self._factor = factor
        self._logs: dict[str, tuple[float, int]] = {}

    def calm(self, signals: Arrays) -> bool:
        """Raises if a signal is absurd. False if one is merely far larger than usual."""
        calm, updates = True, {}
        for name, array in signals.items():
            size = _largest(array)
            if not math.isfinite(size):
                raise DivergedError(f"signal {name!r} is not finite")
            total, count = self._logs.get(name, (0.0, 0))
            usual = math.exp(total / count) if count else _UNKNOWN_SIZE
            # Rounding noise about zero is not a size, so none counts as less than 1.
            limit = self._factor * max(usual, 1.0) if name in self._logs else math.inf
            if size >= min(limit, _ALWAYS_ABSURD * self._factor / 1e6):
                raise DivergedError(f"signal {name!r} has reached {size:.3g}")
            calm &= size <= _UNUSUAL * usual or not count
            updates[name] = (total + math.log(size), count + 1) if size else (total, count)
        self._logs |= updates
        return calm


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

"""Telling a solver that has blown up from one that has not."""

from __future__ import annotations

import math

from drlcouple.system.arrays import Array, Arrays

_ALWAYS_ABSURD = 1e30
_UNKNOWN_SIZE = 1e6  # stands in for the size of a signal that has only ever been zero
_UNUSUAL = 30.0


class DivergedError(Exception):
    """The message says which signal, and why."""

    def __init__(self, message: str, not_finite: tuple[str, ...] = ()) -> None:
        super().__init__(message)
        self.not_finite = not_finite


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
                blamed = (n for n, a in signals.items() if not math.isfinite(_largest(a)))
                raise DivergedError(f"signal {name!r} is not finite", tuple(blamed))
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

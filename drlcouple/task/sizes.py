"""Telling from the sizes of its signals that a solver has blown up."""

from __future__ import annotations

import math
from collections.abc import Container, Mapping

from drlcouple.system.arrays import Array, Arrays

_ALWAYS_ABSURD = 1e24  # times the factor
_UNKNOWN_SIZE = 1e6  # stands in for the size of a signal that has only ever been zero
_UNUSUAL = 30.0


class DivergedError(Exception):
    """The message says which signal, and why."""

    def __init__(self, message: str, sizes: Mapping[str, float]) -> None:
        super().__init__(message)
        self.sizes = sizes  # of the signals to blame


def _largest(array: Array) -> float:
    """The largest magnitude, or NaN. This takes a third of the time of abs(array).max()."""
    if array.size < 2:
        return abs(float(array.item())) if array.size else 0.0
    return float(max(abs(array.item(array.argmax())), abs(array.item(array.argmin()))))


def measure(signals: Arrays, read: Container[str]) -> dict[str, float]:
    """The sizes of the signals that are read. Raises if any signal is not finite."""
    sizes = {}
    for name, array in signals.items():
        if not math.isfinite(size := _largest(array)):
            blamed = {n: math.inf for n, a in signals.items() if not math.isfinite(_largest(a))}
            raise DivergedError(f"signal {name!r} is not finite", blamed)
        if name in read:
            sizes[name] = size
    return sizes


class UsualSizes:
    """The usual size of one slot's signals.

    It is the geometric mean of their sizes, which a slow blow-up does not drag along, or the
    most that they have reached without control.
    """

    def __init__(self, factor: float) -> None:
        self._factor = factor
        self._logs: dict[str, tuple[float, int]] = {}
        self._accepted = dict(self._logs)
        self._uncontrolled: dict[str, float] = {}

    def _usual(self, name: str) -> float:
        total, count = self._logs.get(name, (0.0, 0))
        mean = math.exp(total / count) if count else _UNKNOWN_SIZE
        return max(mean, self._uncontrolled.get(name, 0.0))

    def allows(self, name: str, size: float) -> bool:
        # Rounding noise about zero is not a size, so none counts as less than 1.
        usual = max(self._usual(name), 1.0) if name in self._logs else _ALWAYS_ABSURD
        return size < self._factor * min(usual, _ALWAYS_ABSURD)

    def explains(self, name: str, size: float) -> bool:
        """Whether the uncontrolled flow alone makes that size allowed."""
        return size < self._factor * min(self._uncontrolled.get(name, 0.0), _ALWAYS_ABSURD)

    def calm(self, sizes: Mapping[str, float], limited: bool = True) -> bool:
        """Raises if a size is absurd. False if one is merely far larger than usual."""
        calm, updates = True, {}
        for name, size in sizes.items():
            total, count = self._logs.get(name, (0.0, 0))
            if size >= self._factor and not self.allows(name, size):
                if limited or size >= self._factor * _ALWAYS_ABSURD:
                    raise DivergedError(f"signal {name!r} has reached {size:.3g}", {name: size})
                calm = False
                continue
            if count and size > _UNUSUAL * math.exp(total / count):
                calm &= size <= _UNUSUAL * self._uncontrolled.get(name, 0.0)
            updates[name] = (total + math.log(size), count + 1) if size else (total, count)
        self._logs |= updates
        return calm

    def take_back(self) -> None:
        """Forget a diverged episode. Many blow-ups would otherwise come to look usual."""
        self._accepted = self._accepted or self._logs
        self._logs = dict(self._accepted)

    def accept(self, sizes: Mapping[str, float]) -> None:
        """An episode has stayed healthy. It has reached `sizes`, if it had no control."""
        self._accepted = dict(self._logs)
        for name, size in sizes.items():
            self._uncontrolled[name] = max(size, self._uncontrolled.get(name, 0.0))

"""How long a solver may take before it counts as hung."""

from __future__ import annotations

import math
from typing import Literal

Wait = Literal["step", "reset", "start"]

_FACTOR = 20.0
_WRITING = 30.0  # times the limit, for a solver that was asked for fields
_LEAST_SECONDS: dict[Wait, float] = {"step": 30.0, "reset": 120.0, "start": 300.0}


class Timeouts:
    """Twenty times the longest such wait so far, unless a limit is set.

    A slot that has no record yet is judged by the slowest other one, with more slack. Before any
    solver has answered there is no limit, since a healthy step may take hours.
    """

    def __init__(self, step_timeout: float | None) -> None:
        self._fixed = step_timeout
        self._longest: dict[tuple[int | None, Wait], float] = {}
        self._raised: dict[tuple[int, Wait], float] = {}  # limits that have been hit

    def note(self, slot: int, wait: Wait, seconds: float) -> None:
        if seconds > self._longest.get((slot, wait), -1.0):
            self._longest[slot, wait] = seconds
            self._longest[None, wait] = max(seconds, self._longest.get((None, wait), 0.0))

    def limit(self, slot: int, wait: Wait, writing: bool = False) -> float:
        if writing and wait != "start":
            return _WRITING * self.limit(slot, wait)
        if self._fixed and wait != "start":
            return self._fixed
        usual = self._longest.get((slot, wait))
        if usual is None:
            usual = 5 * self._longest.get((None, wait), math.inf)
        if wait == "reset":  # it may hold a spin-up or an output that the first one did not
            usual = max(usual, self._longest.get((slot, "step"), 0.0))
        return max(_FACTOR * usual, _LEAST_SECONDS[wait], self._raised.get((slot, wait), 0.0))

    def take_back(self, slot: int) -> None:
        """Its steps had not become slow: one of them never ends."""
        self._raised.pop((slot, "step"), None)

    def run_out(self, slot: int, wait: Wait, writing: bool = False) -> str:
        """Say why. The limit doubles, so that a solver that has only become slow gets through."""
        limit = self.limit(slot, wait, writing)
        if self._fixed and wait != "start":
            times = f"{_WRITING:g} times " if writing else ""
            return f"it did not answer within {times}solver.step_timeout, {limit:g} s"
        self._raised[slot, wait] = 2 * self.limit(slot, wait)
        hint = "" if wait == "start" else "; if that is no hang, set solver.step_timeout"
        return f"its {wait} took over {limit:.0f} s, far longer than any before{hint}"

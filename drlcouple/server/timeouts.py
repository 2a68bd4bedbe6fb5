"""How long a solver may take before it counts as hung."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Literal

from drlcouple.task.ends import Cause

Wait = Literal["step", "reset", "start"]

_FACTOR = 20.0
_NEWCOMER = 5.0  # times as much, for a solver that is judged by the times of others
_RETRY = 4.0  # times the limit, after each hang in a row
_WRITING = 30.0  # times the limit, for a solver that was asked for fields
_REMEMBERED_EPISODES = 20
_LEAST_SECONDS: dict[Wait, float] = {"step": 30.0, "reset": 120.0, "start": 300.0}
_FIRST_SECONDS: dict[Wait, float] = {"step": 86400.0, "reset": 86400.0, "start": 3600.0}


class Timeouts:
    """Twenty times the longest such wait in the slot's recent episodes, unless a limit is set."""

    def __init__(self, step_timeout: float | None) -> None:
        self._fixed = step_timeout
        self.longest: dict[str, float] = {}  # of any solver, for newcomers and for checkpoints
        self._newer: dict[int, dict[Wait, float]] = defaultdict(dict)
        self._older: dict[int, dict[Wait, float]] = defaultdict(dict)
        self._episodes: Counter[int] = Counter()
        self._hangs: dict[int, Counter[Wait]] = defaultdict(Counter)

    def expect(self, longest: Mapping[str, float]) -> None:
        """The times that this solver took when it was trained."""
        self.longest = {**longest, **self.longest}

    def note(self, slot: int, wait: Wait, seconds: float) -> None:
        if seconds > self._newer[slot].get(wait, -1.0):
            self._newer[slot][wait] = seconds
            self.longest[wait] = max(seconds, self.longest.get(wait, 0.0))

    def episode_over(self, slot: int) -> None:
        """And it will not be tried again."""
        self._hangs.pop(slot, None)
        self._episodes[slot] += 1
        if not self._episodes[slot] % _REMEMBERED_EPISODES:
            self._older[slot] |= self._newer.pop(slot, {})
            for wait in self._older[slot]:
                records = (*self._older.values(), *self._newer.values())
                self.longest[wait] = max(record.get(wait, 0.0) for record in records)

    def _usual(self, slot: int, wait: Wait) -> float | None:
        own = [record[wait] for record in (self._older[slot], self._newer[slot]) if wait in record]
        if own or wait not in self.longest:
            return max(own, default=None)
        return _NEWCOMER * self.longest[wait]

    def limit(self, slot: int, wait: Wait, writing: bool = False) -> float:
        slack = _WRITING if writing and wait != "start" else 1.0
        if self._fixed and wait != "start":
            return slack * self._fixed
        if (usual := self._usual(slot, wait)) is None:
            return _FIRST_SECONDS[wait]
        if wait == "reset":  # it may hold a spin-up or an output that the first one did not
            usual = max(usual, self._usual(slot, "step") or 0.0)
        slack *= _RETRY ** self._hangs[slot][wait]
        return slack * max(_FACTOR * usual, _LEAST_SECONDS[wait])

    def run_out(self, slot: int, wait: Wait, writing: bool = False) -> Cause:
        """Only a limit that the user has set can make a slow step a blow-up."""
        limit = self.limit(slot, wait, writing)
        if self._fixed and wait != "start":
            times = f"{_WRITING:g} times " if writing else ""
            return Cause(
                "lost", f"it did not answer within {times}solver.step_timeout, {limit:g} s"
            )
        self._hangs[slot][wait] += 1
        hint = "" if wait == "start" else "; solver.step_timeout sets a limit of your own"
        return Cause("excused", f"its {wait} took over {limit:.0f} s, far longer than usual{hint}")

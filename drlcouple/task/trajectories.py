"""Recording episodes step by step."""

from __future__ import annotations

import math
from collections.abc import Iterable

import numpy as np

from drlcouple.system.arrays import Arrays
from drlcouple.task.ends import Ending
from drlcouple.task.episode import Episode, Plan, Step
from drlcouple.task.listeners import Listener

OMITTED, STEPS = "omitted", "steps"  # the names left out, and the length of an episode that was cut
_VALUES = 1 << 22  # of one bounded record
_OVERHEAD = 32  # what holding an array costs, in values
_NARROW = 16  # arrays of up to this many values are worth more than further steps


class _Record:
    """To stay within `room` values, it drops its widest arrays, and then records no more steps."""

    def __init__(self, largest: float, room: float) -> None:
        self._largest, self._room = largest, room
        self._rows: list[Arrays] = []
        self._shapes: dict[str, tuple[int, ...]] = {}
        self._omitted: set[str] = set()
        self._steps = 0

    def add(self, arrays: Arrays) -> None:
        self._steps += 1
        if self._steps > len(self._rows) + 1:
            return
        for name, array in arrays.items():
            wide = array.size > self._largest and name != "rewards"
            if (
                name in self._omitted
                or wide
                or self._shapes.setdefault(name, array.shape) != array.shape
            ):
                self._omit(name)
        while self._cost(len(self._rows) + 1) > self._room:
            sizes = {name: math.prod(shape) for name, shape in self._shapes.items()}
            sizes["rewards"] = 0
            if sizes[widest := max(sizes, key=sizes.__getitem__)] <= _NARROW:
                return
            self._omit(widest)
        self._rows.append({name: np.array(arrays[name]) for name in self._shapes if name in arrays})

    def _cost(self, steps: int) -> int:
        row = sum(math.prod(shape) + _OVERHEAD for shape in self._shapes.values())
        return steps * row + _OVERHEAD * len(self._omitted)

    def _omit(self, name: str) -> None:
        self._omitted.add(name)
        if self._shapes.pop(name, None) is not None:
            for row in self._rows:
                row.pop(name, None)

    def columns(self) -> Arrays:
        columns = {
            name: np.array([row.get(name, np.full(shape, np.nan)) for row in self._rows])
            for name, shape in self._shapes.items()
            if self._rows
        }
        if self._omitted:
            columns[OMITTED] = np.array(sorted(self._omitted))
        if self._steps > len(self._rows):
            columns[STEPS] = np.array(self._steps)
        return columns


class Trajectories(Listener):
    """Keeps the steps of some plans' episodes.

    With `largest`, arrays of more values are left out, and each episode's record is bounded.
    """

    def __init__(self, plans: Iterable[Plan], largest: float = math.inf) -> None:
        self._limits = largest, _VALUES if largest < math.inf else math.inf
        self._records = {plan: _Record(*self._limits) for plan in plans}

    def stepped(self, episode: Episode, step: Step) -> None:
        if record := self._records.get(episode.plan):
            named = {"signals": step.signals, "controls": step.decision.controls}
            row = {
                f"{kind}/{name}": a for kind, arrays in named.items() for name, a in arrays.items()
            }
            record.add(row | {"rewards": step.reward.squeeze()})

    def ended(self, episode: Episode, ending: Ending) -> None:
        if ending.again and episode.plan in self._records:
            self._records[episode.plan] = _Record(*self._limits)

    def columns(self, plan: Plan) -> Arrays:
        """A signal reads NaN where it was not sent. One that changes shape is omitted."""
        return self._records[plan].columns()

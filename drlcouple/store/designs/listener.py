"""Keeping the designs that a training run evaluates."""

from __future__ import annotations

import json
import textwrap
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

from drlcouple.errors import Error
from drlcouple.store.designs import table
from drlcouple.store.designs.ranking import Ranking, spelled
from drlcouple.store.results import Results
from drlcouple.system.lines import Lines
from drlcouple.task.design import DesignTask
from drlcouple.task.ends import Ending
from drlcouple.task.episode import BASELINE, Episode, Step

_LEAP = 10.0  # times the size of the largest value so far
_STALE = 0.01  # of the evaluations may be missing from the best design while a run goes on


class DesignLog(Results):
    """Adds to what designs.csv holds already.

    A value far larger than all before may be the run-up to a blow-up, and must not pass for the
    best. So its row waits for a usual value, or for its episode to end well.
    """

    def __init__(
        self, folder: Path, task: DesignTask, clock: Callable[[], tuple[int, float]]
    ) -> None:
        self._task, self._clock, self._ranking = task, clock, Ranking.of(folder)
        self._file = Lines(folder / table.FILE)
        self._waiting: dict[Episode, list[table.Row]] = defaultdict(list)
        self._best = self._ranking.best()

    def stepped(self, episode: Episode, step: Step) -> None:
        found = self._task.valued(episode, step)
        self._require(table.columns(found.design))
        purpose = "train" if episode.plan.learning else "validate"
        if episode.plan.controller is BASELINE:
            purpose = "baseline"
        conditions = json.dumps(found.conditions, sort_keys=True)
        design = tuple(value for array in found.design.values() for value in array.ravel().tolist())
        when = 0, purpose, episode.seed, *self._clock()
        self._waiting[episode].append(table.Row(*when, found.value, conditions, design))
        if not 0 < _LEAP * self._ranking.largest < abs(found.value):
            self._write(episode)

    def ended(self, episode: Episode, ending: Ending) -> None:
        if ending.result.healthy:
            self._write(episode)
        self._waiting.pop(episode, None)

    def _require(self, columns: list[str]) -> None:
        if not self._ranking.columns:
            self._file.add(table.header(columns))
            self._ranking.columns = columns
        elif columns != self._ranking.columns:
            raise Error(f"the solver's design does not fit the columns of {self._file.path}")

    def _write(self, episode: Episode) -> None:
        for row in self._waiting.pop(episode, ()):
            numbered = row._replace(evaluation=self._ranking.evaluations + 1)
            self._file.add(numbered.line())
            self._ranking.add(numbered)

    def summary(self) -> dict[str, Any]:
        ranked = self._best["evaluations"] if self._best else 0
        if self._ranking.evaluations > ranked * (1 + _STALE):
            self._best = self._ranking.best()
        return {"best_design": self._best}

    def rows(self) -> dict[str, str]:
        if not (best := self.summary()["best_design"]):
            return {}
        design = textwrap.shorten(spelled(best["design"]), 60, placeholder=" …")
        return {"design": f"best {best['value']:.4g} at {design}"}

    def close(self) -> None:
        self._file.close()
        self._best = self._ranking.best()

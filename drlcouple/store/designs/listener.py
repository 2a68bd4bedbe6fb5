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

_STALE = 0.01  # of the evaluations may be missing from the best design while a run goes on


class DesignLog(Results):
    """Adds to what designs.csv holds already.

    The run-up to a blow-up must not pass for the best design, so a row waits until it is trusted.
    """

    def __init__(
        self, folder: Path, task: DesignTask, clock: Callable[[], tuple[int, float]]
    ) -> None:
        self._task, self._clock, self._ranking = task, clock, Ranking.of(folder)
        self._file = Lines(folder / table.FILE)
        self._waiting: dict[Episode, list[tuple[int, table.Row]]] = defaultdict(list)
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
        row = table.Row(*when, found.value, conditions, design)
        self._waiting[episode].append((step.number, row))
        self._write(self._waiting[episode], step.trusted)

    def ended(self, episode: Episode, ending: Ending) -> None:
        self._write(self._waiting.pop(episode, []), ending.trusted)

    def _require(self, columns: list[str]) -> None:
        if not self._ranking.columns:
            self._file.add(table.header(columns))
            self._ranking.columns = columns
        elif columns != self._ranking.columns:
            raise Error(f"the solver's design does not fit the columns of {self._file.path}")

    def _write(self, waiting: list[tuple[int, table.Row]], trusted_steps: int) -> None:
        while waiting and waiting[0][0] <= trusted_steps:
            numbered = waiting.pop(0)[1]._replace(evaluation=self._ranking.evaluations + 1)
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

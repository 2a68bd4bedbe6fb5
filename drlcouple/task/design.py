"""Tasks that optimise a design, and reading the design and its value out of a step."""

from __future__ import annotations

import zlib
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from drlcouple.case.settings import TaskSettings
from drlcouple.errors import Error, SolverError
from drlcouple.system.arrays import Array, Arrays
from drlcouple.system.schema import suggest
from drlcouple.task.episode import Episode, Step
from drlcouple.task.task import Declaration, Task

MAX_VALUES = 256
_SHOWN_VALUES = 16  # of an observed signal, among the conditions


class ValuedDesign(NamedTuple):
    design: Arrays
    value: float
    conditions: dict[str, Any]  # what was given, and not chosen


def design_names(settings: TaskSettings, controls: Iterable[str]) -> list[str]:
    named = settings.design
    if isinstance(named, list):
        return named
    return sorted(controls) if named is True else [named] if named else []


def _read_design(settings: TaskSettings, signals: Arrays, controls: Arrays) -> Arrays:
    """A control comes before a signal of the same name."""
    names, known = design_names(settings, controls), signals | controls
    design = {}
    for name in names:
        if name not in known:
            raise Error(
                f"task.design: {name!r} is no control, and no signal that came with this step's "
                f"reward; {suggest(name, list(known))}\n"
                "To mend that in a run, use --set task.design."
            )
        design[name] = known[name].astype(np.float64 if known[name].dtype.kind == "f" else np.int64)
    if not 0 < (size := sum(array.size for array in design.values())) <= MAX_VALUES:
        raise Error(
            f"task.design: {', '.join(names)} has {size} values, and a design has from 1 to "
            f"{MAX_VALUES}. Name the parameters that a shape or field is made from."
        )
    return design


class DesignTask(Task):
    """Each step tries a design, and its reward is that design's value."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._design_shapes: dict[str, tuple[int, ...]] = {}

    def _require_reward(self, signals: Arrays) -> None:
        """There is no value before there is a design."""

    def reward(self, episode: Episode, signals: Arrays, controls: Arrays) -> Array:
        rewards = super().reward(episode, signals, controls)
        for name, array in _read_design(self.settings, signals, controls).items():
            if (shape := self._design_shapes.setdefault(name, array.shape)) != array.shape:
                raise SolverError(f"its design {name!r} has shape {array.shape}, not {shape}")
        return rewards

    def valued(self, episode: Episode, step: Step) -> ValuedDesign:
        design = _read_design(self.settings, step.signals, step.decision.controls)
        return ValuedDesign(design, float(step.reward.mean()), self._conditions(episode))

    def _conditions(self, episode: Episode) -> dict[str, Any]:
        return episode.params


class OneStepDesign(DesignTask):
    """The first exchange says what the design is for, and the second what it is worth."""

    needs_answer = True  # or skipping a design would be worth 0
    misfit_advice = ". A design observes only the first exchange."
    failure_advice = (
        "\nIf few designs can be solved, narrow the bounds, or lower agent.noise to search nearer "
        "to task.neutral."
    )

    def observe(
        self, declaration: Declaration, signals: Arrays, controls: Arrays, previous: Array | None
    ) -> Array:
        if previous is not None:
            return previous
        return super().observe(declaration, signals, controls, None)

    def terminated(self, episode: Episode, step: Step) -> bool:
        return True

    def _conditions(self, episode: Episode) -> dict[str, Any]:
        observed = self.observed(episode.first.signals)
        return {name: _shown(array) for name, array in observed.items()} | episode.params


def _shown(array: Array) -> Any:
    if array.size <= _SHOWN_VALUES:
        return array.tolist()
    return f"checksum {zlib.crc32(array.tobytes()):08x}"

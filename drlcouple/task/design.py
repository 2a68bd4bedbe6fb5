"""Reading the design and its value out of a step."""

from __future__ import annotations

import zlib
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from drlcouple.case.settings import Case, Param, TaskSettings
from drlcouple.case.usercode import UserCode
from drlcouple.errors import Error, SolverError
from drlcouple.system.arrays import Array, Arrays
from drlcouple.system.schema import suggest
from drlcouple.task.episode import Episode
from drlcouple.task.interface import Interface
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


def read_design(settings: TaskSettings, signals: Arrays, controls: Arrays) -> Arrays:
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
    """Remembers what a director is not shown: an episode's parameters, and a step's signals."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._given: dict[int, dict[str, Param]] = {}  # by seed
        self._design_shapes: dict[str, tuple[int, ...]] = {}
        self._latest: ValuedDesign | None = None

    def params(self, seed: int, purpose: str) -> dict[str, Param]:
        self._given[seed] = super().params(seed, purpose)
        return dict(self._given[seed])

    def observe(
        self, declaration: Declaration, signals: Arrays, controls: Arrays, previous: Array | None
    ) -> Array:
        observation = super().observe(declaration, signals, controls, previous)
        if previous is None and self.settings.one_step:
            declaration.start = {
                name: _shown(array) for name, array in self.observed(signals).items()
            }
        return observation

    def reward(self, declaration: Declaration, signals: Arrays, controls: Arrays) -> Array:
        rewards = super().reward(declaration, signals, controls)
        design = read_design(self.settings, signals, controls)
        for name, array in design.items():
            if (shape := self._design_shapes.setdefault(name, array.shape)) != array.shape:
                raise SolverError(f"its design {name!r} has shape {array.shape}, not {shape}")
        self._latest = ValuedDesign(design, float(rewards.mean()), declaration.start)
        return rewards

    def valued(self, episode: Episode) -> ValuedDesign | None:
        """Of the step that a director has just been told of. None if that diverged."""
        if episode.end:
            return None
        assert self._latest
        given = self._given.get(episode.seed, {})
        return self._latest._replace(conditions=self._latest.conditions | given)

    def forget(self, episode: Episode) -> None:
        """Other episodes than training's share their seeds with a baseline, and are few."""
        if episode.plan.purpose == "train":
            self._given.pop(episode.seed, None)


def make_task(case: Case, code: UserCode, interface: Interface | None, force: bool = False) -> Task:
    return (DesignTask if case.task.design else Task)(case, code, interface, force)


def _shown(array: Array) -> Any:
    if array.size <= _SHOWN_VALUES:
        return array.tolist()
    return f"checksum {zlib.crc32(array.tobytes()):08x}"

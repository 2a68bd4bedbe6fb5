"""From an agent's actions to a solver's controls."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from drlcouple.controls import Box, Choice, Control
from drlcouple.errors import Error, SolverError
from drlcouple.protocol import Array, Arrays
from drlcouple.schema import suggest


class Actions:
    """One solver's controls, laid out as a row of actions for each of its agents.

    With `levels`, each value of a Box becomes a choice among that many evenly spaced values.
    """

    def __init__(
        self,
        controls: Mapping[str, Control],
        per_agent: bool,
        levels: int | None,
        neutral: Mapping[str, Any],
    ) -> None:
        self.declared = controls
        self.agents = _count_agents(controls) if per_agent else 1
        self._levels = levels
        for name in neutral.keys() - controls.keys():
            raise Error(f"task.neutral names no control {name!r}; {suggest(name, list(controls))}")
        self.neutral = {name: _neutral(name, c, neutral.get(name)) for name, c in controls.items()}
        self._columns: dict[str, slice] = {}
        self.choices: list[int] = []
        self.neutral_action: list[float] = []
        start = 0
        for name in sorted(controls, key=lambda name: (isinstance(controls[name], Choice), name)):
            control = controls[name]
            width = math.prod(control.shape) // self.agents
            self._columns[name] = slice(start, start := start + width)
            if isinstance(control, Choice):
                self.choices += [control.n] * width
            elif levels:
                self.choices += [levels] * width
            else:
                unit = 2 * (self.neutral[name] - control.low) / (control.high - control.low) - 1
                self.neutral_action += unit.ravel()[:width].tolist()

    def controls(self, action: Array) -> Arrays:
        """`action` has shape (agents, action size), and may lie outside [-1, 1]."""
        controls = {}
        for name, control in self.declared.items():
            value = action[:, self._columns[name]].reshape(control.shape).astype(np.float64)
            if isinstance(control, Box):
                share = value / (self._levels - 1) if self._levels else (value + 1) / 2
                value = control.low + share * (control.high - control.low)
                controls[name] = np.asarray(
                    np.minimum(np.maximum(value, control.low), control.high)
                )
            else:
                controls[name] = np.clip(value, 0, control.n - 1).astype(np.int64)
        return controls


def _count_agents(controls: Mapping[str, Control]) -> int:
    counts = {control.shape[0] if control.shape else 0 for control in controls.values()}
    if len(counts) > 1 or 0 in counts:
        shapes = {name: control.shape for name, control in controls.items()}
        raise SolverError(f"with per_agent, each control's first axis counts the agents: {shapes}")
    return counts.pop()


def _neutral(name: str, control: Control, given: Any) -> Array:
    if isinstance(control, Box):
        low, high = control.low, control.high
        value = np.where((low <= 0) & (high >= 0), 0.0, (low + high) / 2)
    else:
        value = np.zeros(control.shape, np.int64)
        low, high = value, value + control.n - 1
    if given is None:
        return value
    try:
        value = np.broadcast_to(given, control.shape).astype(value.dtype)
        fits = np.all((low <= value) & (value <= high) & (value == given))
    except (TypeError, ValueError):
        fits = np.False_
    if not fits:
        raise Error(f"task.neutral.{name} = {given} does not fit the control, {control}")
    return value

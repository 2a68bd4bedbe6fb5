"""From an agent's actions to a solver's controls."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from drlcouple.errors import Error, SolverError
from drlcouple.system.arrays import Array, Arrays
from drlcouple.system.schema import suggest
from drlcouple.wire.controls import Box, Choice, Control, as_value


class Actions:
    """One solver's controls, laid out as a row of actions for each of its agents.

    With `levels`, each value of a Box becomes a choice among that many evenly spaced values.
    `guessed` names the controls whose neutral value nobody gave, and which is not a Box's 0.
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
        self.levels = levels
        at_rest = {name: resting(control) for name, control in controls.items()}
        self.neutral = at_rest | _fitted(controls, neutral, "task.neutral", ".")
        self.guessed = [
            name
            for name, control in controls.items()
            if control.neutral is None
            and name not in neutral
            and (isinstance(control, Choice) or at_rest[name].any())
        ]
        self.columns: dict[str, slice] = {}
        self.choices: list[int] = []
        self.neutral_action: list[float] = []
        start = 0
        for name in sorted(controls, key=lambda name: (isinstance(controls[name], Choice), name)):
            control = controls[name]
            width = math.prod(control.shape) // self.agents
            self.columns[name] = slice(start, start := start + width)
            if isinstance(control, Choice):
                self.choices += [control.n] * width
            elif levels:
                self.choices += [levels] * width
            else:
                unit = in_units(control, self.neutral[name])
                self.neutral_action += unit.ravel()[:width].tolist()

    def controls(self, action: Array) -> Arrays:
        """`action` has shape (agents, action size), and may lie outside [-1, 1]."""
        return self.batch(action[None])[0]

    def batch(self, actions: Array) -> list[Arrays]:
        """The same for several solvers that declare alike, at little more than the cost of one."""
        batch: list[Arrays] = [{} for _ in range(len(actions))]
        for name, control in self.declared.items():
            values = (
                actions[:, :, self.columns[name]].reshape(-1, *control.shape).astype(np.float64)
            )
            if isinstance(control, Box):
                share = values / (self.levels - 1) if self.levels else (values + 1) / 2
                values = control.low + share * (control.high - control.low)
                values = np.minimum(np.maximum(values, control.low), control.high)
            else:
                values = np.clip(values, 0, control.n - 1).astype(np.int64)
            for index, controls in enumerate(batch):
                controls[name] = values[index, ...]
        return batch

    def constant(self, values: Mapping[str, float]) -> Arrays:
        """The neutral controls, but for those that `values` names."""
        return self.neutral | _fitted(self.declared, values, "the constant", " ")


def controls_for(layouts: Sequence[Actions], actions: Sequence[Array]) -> list[Arrays]:
    """Each solver's controls, from its own action."""
    if all(layout is layouts[0] for layout in layouts):
        return layouts[0].batch(np.array(actions))
    return [layout.controls(action) for layout, action in zip(layouts, actions, strict=True)]


def for_agents(controls: Mapping[str, Control], agents: int) -> dict[str, Control]:
    """Per-agent controls for a solver with another number of agents."""
    resized: dict[str, Control] = {}
    for name, control in controls.items():
        shape = (agents, *control.shape[1:])
        if shape == control.shape:
            resized[name] = control
            continue
        own: dict[str, list[Array | None]] = {
            "bounds": [control.low, control.high],
            "a neutral value": [control.neutral],
        }
        for what, arrays in own.items():
            if not all(rows is None or alike(rows) for rows in arrays):
                raise Error(
                    f"control {name!r} has {what} of its own for each of {control.shape[0]} "
                    f"agents, so it cannot serve {agents}"
                )
        neutral = None if control.neutral is None else control.neutral[0]
        if isinstance(control, Choice):
            resized[name] = Choice(control.n, shape, neutral=neutral)
        else:
            resized[name] = Box(control.low[0], control.high[0], shape, neutral=neutral)
    return resized


def alike(rows: Array) -> bool:
    """Whether all agents have the same values."""
    return bool((rows == rows[0]).all())


def _count_agents(controls: Mapping[str, Control]) -> int:
    counts = {control.shape[0] if control.shape else 0 for control in controls.values()}
    if len(counts) > 1 or 0 in counts:
        shapes = {name: control.shape for name, control in controls.items()}
        raise SolverError(f"with per_agent, each control's first axis counts the agents: {shapes}")
    return counts.pop()


def in_units(control: Control, value: Array) -> Array:
    """With the control's bounds at −1 and 1."""
    return np.asarray(2 * (value - control.low) / (control.high - control.low) - 1)


def resting(control: Control) -> Array:
    """The neutral value, unless the task sets another."""
    if control.neutral is not None:
        return control.neutral
    low, high = control.low, control.high
    if isinstance(control, Choice):
        return low.copy()
    return np.where((low <= 0) & (high >= 0), 0.0, (low + high) / 2)


def _fitted(
    controls: Mapping[str, Control], values: Mapping[str, Any], option: str, joint: str
) -> Arrays:
    """The user's values, each in the shape and type of its control."""
    fitted = {}
    for name, given in values.items():
        if name not in controls:
            raise Error(f"{option} names no control {name!r}; {suggest(name, list(controls))}")
        control = controls[name]
        if (value := as_value(control, given)) is None:
            raise Error(f"{option}{joint}{name} = {given} does not fit the control, {control}")
        fitted[name] = value
    return fitted

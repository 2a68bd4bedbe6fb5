"""The controls that a check plays, in the solver's units."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

import numpy as np

from drlcouple.system.arrays import Array, Arrays
from drlcouple.task.actions import Actions
from drlcouple.wire.controls import Box

Side = Literal["lower", "upper"]
SIDES: tuple[Side, ...] = ("lower", "upper")


def held(actions: Actions, names: Iterable[str], side: Side) -> Arrays:
    bounds = {name: c.low if side == "lower" else c.high for name, c in actions.declared.items()}
    return actions.neutral | {name: bounds[name].copy() for name in names}


def explored(actions: Actions, rng: np.random.Generator) -> Arrays:
    """As by an untrained policy at its wildest: a third of the values lie on a bound."""
    continuous = rng.standard_normal((actions.agents, len(actions.neutral_action)))
    choices = rng.integers(actions.choices, size=(actions.agents, len(actions.choices)))
    return actions.controls(np.concatenate([continuous, choices], axis=1))


class Knob(NamedTuple):
    """A control, or one of its values."""

    name: str
    place: tuple[int, ...] = ()

    def __str__(self) -> str:
        return self.name + (str(list(self.place)) if self.place else "")

    def set(self, controls: Arrays, source: Array) -> Arrays:
        """`controls`, with this knob as it is in `source`."""
        value = np.array(controls[self.name])
        value[self.place] = source[self.place]
        return controls | {self.name: value}


def nudges(actions: Actions, each_value: bool) -> Iterator[tuple[Knob, list[Arrays]]]:
    """For each control, or each of its values, settings that move it alone."""
    rng = np.random.default_rng(0)
    for name, control in actions.declared.items():
        neutral = actions.neutral[name]
        if isinstance(control, Box):
            # A solver may subtract the values' mean, so they do not all move the same way.
            up = rng.permutation(neutral.size).reshape(control.shape) % 2 == 0
            options = [np.where(side, control.high, control.low) for side in (up, ~up)]
        else:
            options = [np.asarray((neutral + n) % control.n) for n in range(1, min(control.n, 16))]
        places = list(np.ndindex(control.shape)) if each_value and neutral.size > 1 else [()]
        for knob in (Knob(name, place) for place in places):
            settings = (knob.set(actions.neutral, option) for option in options)
            yield knob, [setting for setting in settings if (setting[name] != neutral).any()]

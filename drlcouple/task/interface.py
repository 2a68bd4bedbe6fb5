"""What a policy was trained against, and whether another solver matches it."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from msgspec import Struct

from drlcouple.agent.spec import Part, Spec
from drlcouple.system.arrays import Array, Arrays
from drlcouple.task.actions import resting
from drlcouple.wire.controls import Box, Control, describe_controls, read_controls, with_neutral


class Interface(Struct, frozen=True):
    controls: list[dict[str, Any]]
    interval: float | None
    observe: list[str]
    spec: Spec
    shapes: dict[str, tuple[int, ...]]  # of the observed signals, as sent

    @classmethod
    def of(
        cls,
        controls: Mapping[str, Control],
        interval: float | None,
        observe: list[str],
        spec: Spec,
        sources: Arrays,
    ) -> Interface:
        shapes = {name: array.shape for name, array in sources.items()}
        return cls(describe_controls(controls), interval, observe, spec, shapes)

    def as_trained(self, controls: Mapping[str, Control]) -> dict[str, Control]:
        """A solver's controls, without the neutral values that the run was trained without.

        A policy may observe the last control, which at the start is the neutral one.
        """
        plain = {entry["name"] for entry in self.controls if "neutral" not in entry}
        return {n: with_neutral(c, None) if n in plain else c for n, c in controls.items()}

    def misfits(self, other: Interface, per_agent: bool, force: bool = False) -> Iterator[str]:
        """How `other` differs. `force` allows whatever the network can still compute with."""
        yield from _part_misfits(self.spec.parts, other.spec.parts, force)
        if self.spec.history != other.spec.history:
            yield f"the history is {other.spec.history} steps, not {self.spec.history}"
        ours, theirs = read_controls(self.controls), read_controls(other.controls)
        if ours.keys() != theirs.keys():
            yield f"the controls are {sorted(theirs)}, not {sorted(ours)}"
        elif found := [n for n in ours if not _fits(ours[n], theirs[n], per_agent, force)]:
            yield from (f"control {n!r} is {theirs[n]}, not {ours[n]}" for n in found)
        elif self.spec.choices != other.spec.choices:
            yield f"the choices are {other.spec.choices}, not {self.spec.choices}"
        known = self.interval and other.interval
        if known and not force and not math.isclose(self.interval or 0, known, rel_tol=1e-6):
            yield f"the control interval is {other.interval}, not {self.interval}"


def _part_misfits(ours: tuple[Part, ...], theirs: tuple[Part, ...], force: bool) -> Iterator[str]:
    if [part.name for part in ours] != [part.name for part in theirs]:
        yield f"the observed signals are {[p.name for p in theirs]}, not {[p.name for p in ours]}"
        return
    for old, new in zip(ours, theirs, strict=True):
        if old.size != new.size or (old.shape != new.shape and not force):
            yield f"signal {old.name!r} has shape {new.shape}, not {old.shape}"
        elif old.channels != new.channels:
            yield f"signal {old.name!r} has {new.channels} channels, not {old.channels}"


def _fits(ours: Control, theirs: Control, per_agent: bool, force: bool) -> bool:
    shapes = [control.shape[1:] if per_agent else control.shape for control in (ours, theirs)]
    if type(ours) is not type(theirs) or math.prod(shapes[0]) != math.prod(shapes[1]):
        return False
    if force or shapes[0] != shapes[1]:
        return force
    if ours.neutral is not None and not _same_neutral(ours.neutral, resting(theirs)):
        return False
    if not isinstance(ours, Box):
        return True
    # The tolerance lets a solver in single precision declare the same bounds.
    bounds = [
        (box.low.min(0), box.high.max(0)) if per_agent else (box.low, box.high)
        for box in (ours, theirs)
    ]
    return bool(np.allclose(bounds[0], bounds[1], rtol=1e-6, atol=0))


def _same_neutral(ours: Array, theirs: Array) -> bool:
    if ours.shape != theirs.shape:  # another number of agents
        ours = ours[:1]
    return bool(np.allclose(ours, theirs, rtol=1e-6, atol=0))

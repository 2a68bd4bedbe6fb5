"""The kinds of control that a solver can declare."""

from __future__ import annotations

import copy
import math
import operator
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from drlcouple.errors import SolverError
from drlcouple.system.arrays import Array
from drlcouple.wire.protocol import MAX_ARRAYS, MAX_NAME, checked_shape

MAX_CONTROL_VALUES = 1 << 24


def _as_shape(shape: int | Iterable[int]) -> tuple[int, ...]:
    sizes = [operator.index(n) for n in (shape if isinstance(shape, Iterable) else [shape])]
    if not 0 < math.prod(checked_shape(sizes)) <= MAX_CONTROL_VALUES:
        raise ValueError(f"a control holds 1 to {MAX_CONTROL_VALUES} values; got shape {sizes}")
    return tuple(sizes)


class Box:
    """A continuous control between finite bounds, in the solver's own units.

    The bounds are numbers or arrays that broadcast to `shape`, which defaults to theirs. So is
    `neutral`, the value that means no control, which the baseline holds.
    """

    def __init__(
        self,
        low: ArrayLike,
        high: ArrayLike,
        shape: int | Iterable[int] | None = None,
        *,
        neutral: ArrayLike | None = None,
    ) -> None:
        low, high = np.array(low, np.float64), np.array(high, np.float64)
        with np.errstate(all="ignore"):
            width = high - low  # by which actions are scaled, so it must be finite too
        if not (np.isfinite(width).all() and (width > 0).all()):
            raise ValueError(f"a Box needs finite bounds with low < high; got {low} and {high}")
        self.shape = _as_shape(np.broadcast(low, high).shape if shape is None else shape)
        self.low = np.broadcast_to(low, self.shape)
        self.high = np.broadcast_to(high, self.shape)
        self.neutral: Array | None = _checked_neutral(self, neutral)

    def describe(self) -> dict[str, Any]:
        values = _listed(low=self.low, high=self.high, neutral=self.neutral)
        return {"kind": "box", "shape": list(self.shape), **values}

    def __repr__(self) -> str:
        low, high = (np.squeeze(self.describe()[bound]) for bound in ("low", "high"))
        return f"Box({low}, {high}, shape={self.shape}{_shown_neutral(self)})"


class Choice:
    """A discrete control: one of 0 … n − 1, or an array of such choices.

    `neutral` is the option that means no control, which the baseline holds.
    """

    def __init__(
        self, n: int, shape: int | Iterable[int] = (), *, neutral: ArrayLike | None = None
    ) -> None:
        self.n = operator.index(n)
        if not 2 <= self.n <= 1 << 16:
            raise ValueError(f"a Choice has 2 to {1 << 16} options; got {n}")
        self.shape = _as_shape(shape)
        self.low = np.broadcast_to(np.int64(0), self.shape)
        self.high = np.broadcast_to(np.int64(self.n - 1), self.shape)
        self.neutral: Array | None = _checked_neutral(self, neutral)

    def describe(self) -> dict[str, Any]:
        neutral = _listed(neutral=self.neutral)
        return {"kind": "choice", "shape": list(self.shape), "n": self.n, **neutral}

    def __repr__(self) -> str:
        return f"Choice({self.n}, shape={self.shape}{_shown_neutral(self)})"


Control = Box | Choice


def as_value(control: Control, given: Any) -> Array | None:
    """`given` in the control's shape and type, or None if the control cannot take it."""
    low, high = control.low, control.high
    try:
        with np.errstate(invalid="ignore"):
            value: Array = np.broadcast_to(given, control.shape).astype(low.dtype)
        return value if np.all((low <= value) & (value <= high) & (value == given)) else None
    except (TypeError, ValueError):
        return None


def with_neutral(control: Control, neutral: ArrayLike | None) -> Control:
    changed = copy.copy(control)
    changed.neutral = _checked_neutral(control, neutral)
    return changed


def _checked_neutral(control: Control, given: ArrayLike | None) -> Array | None:
    if given is None:
        return None
    if (value := as_value(control, given)) is None:
        raise ValueError(f"the neutral value must be one that the control can take; got {given}")
    return value


def _listed(**arrays: Array | None) -> dict[str, list[float]]:
    """Of each array that is given, one number if all are alike, and else all in C order."""
    flat = {key: array.ravel() for key, array in arrays.items() if array is not None}
    return {key: (row[:1] if np.ptp(row) == 0 else row).tolist() for key, row in flat.items()}


def _shown_neutral(control: Control) -> str:
    neutral = control.describe().get("neutral")
    return "" if neutral is None else f", neutral={np.squeeze(neutral)}"


def describe_controls(controls: Mapping[str, Control]) -> list[dict[str, Any]]:
    """The form that controls take in a greeting and in a run folder."""
    for name, control in controls.items():
        if not isinstance(control, Box | Choice):
            raise TypeError(f"control {name!r} must be a drlcouple.Box or drlcouple.Choice")
    return [{"name": name, **control.describe()} for name, control in controls.items()]


def read_controls(described: Any) -> dict[str, Control]:
    """The inverse of `describe_controls`, for input that cannot be trusted."""
    if not isinstance(described, list) or not 0 < len(described) <= MAX_ARRAYS:
        raise SolverError(f"a solver must declare 1 to {MAX_ARRAYS} controls")
    controls: dict[str, Control] = {}
    for entry in described:
        name = entry.get("name") if isinstance(entry, dict) else None
        if not isinstance(name, str) or not name or name in controls:
            raise SolverError(f"each control needs a name of its own; got {name!r:.80}")
        if len(name) > MAX_NAME:
            raise SolverError(f"a name has {len(name)} characters; the limit is {MAX_NAME}")
        try:
            controls[name] = _read_control(entry)
        except (KeyError, OverflowError, TypeError, ValueError) as error:
            raise SolverError(f"control {name!r} is declared wrongly: {error}") from None
    if sum(math.prod(control.shape) for control in controls.values()) > MAX_CONTROL_VALUES:
        raise SolverError(f"the controls hold more than {MAX_CONTROL_VALUES} values in all")
    return controls


def as_received(controls: dict[str, Any]) -> dict[str, Any]:
    """Turns each single Choice among these arrays into an int, as Python solvers get it."""
    for name, value in controls.items():
        if not value.ndim and value.dtype.kind == "i":
            controls[name] = int(value)
    return controls


def _read_control(entry: dict[str, Any]) -> Control:
    shape = _as_shape(checked_shape(entry["shape"]))
    neutral = _read_values(entry["neutral"], shape) if "neutral" in entry else None
    if entry["kind"] == "choice":
        return Choice(entry["n"], shape, neutral=neutral)
    if entry["kind"] != "box":
        raise ValueError(f"unknown kind {entry['kind']!r:.80}")
    low, high = _read_values(entry["low"], shape), _read_values(entry["high"], shape)
    return Box(low, high, shape, neutral=neutral)


def _read_values(values: Any, shape: tuple[int, ...]) -> ArrayLike:
    # Of a list of texts, NumPy would make an array in which each is as long as the longest.
    if not isinstance(values, list) or not set(map(type, values)) <= {int, float}:
        raise ValueError(f"a bound is a list of numbers, as is a neutral value; got {values!r:.80}")
    return np.array(values, np.float64).reshape(shape if len(values) > 1 else ())

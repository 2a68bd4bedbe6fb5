"""The kinds of control that a solver can declare."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from drlcouple.errors import SolverError
from drlcouple.wire.protocol import MAX_ARRAYS, MAX_NAME, checked_shape

MAX_CONTROL_VALUES = 1 << 24


def _as_shape(shape: int | Iterable[int]) -> tuple[int, ...]:
    sizes = [operator.index(n) for n in (shape if isinstance(shape, Iterable) else [shape])]
    if not 0 < math.prod(checked_shape(sizes)) <= MAX_CONTROL_VALUES:
        raise ValueError(f"a control holds 1 to {MAX_CONTROL_VALUES} values; got shape {sizes}")
    return tuple(sizes)


class Box:
    """A continuous control between finite bounds, in the solver's own units.

    The bounds are numbers or arrays that broadcast to `shape`, which defaults to theirs.
    """

    def __init__(
        self, low: ArrayLike, high: ArrayLike, shape: int | Iterable[int] | None = None
    ) -> None:
        low, high = np.array(low, np.float64), np.array(high, np.float64)
        with np.errstate(all="ignore"):
            width = high - low  # by which actions are scaled, so it must be finite too
        if not (np.isfinite(width).all() and (width > 0).all()):
            raise ValueError(f"a Box needs finite bounds with low < high; got {low} and {high}")
        self.shape = _as_shape(np.broadcast(low, high).shape if shape is None else shape)
        self.low = np.broadcast_to(low, self.shape)
        self.high = np.broadcast_to(high, self.shape)

    def describe(self) -> dict[str, Any]:
        low, high = (
            [float(bound.flat[0])] if np.ptp(bound) == 0 else bound.ravel().tolist()
            for bound in (self.low, self.high)
        )
        return {"kind": "box", "shape": list(self.shape), "low": low, "high": high}

    def __repr__(self) -> str:
        low, high = (np.squeeze(self.describe()[bound]) for bound in ("low", "high"))
        return f"Box({low}, {high}, shape={self.shape})"


class Choice:
    """A discrete control: one of 0 … n − 1, or an array of such choices."""

    def __init__(self, n: int, shape: int | Iterable[int] = ()) -> None:
        self.n = operator.index(n)
        if not 2 <= self.n <= 1 << 16:
            raise ValueError(f"a Choice has 2 to {1 << 16} options; got {n}")
        self.shape = _as_shape(shape)
        self.low = np.broadcast_to(np.int64(0), self.shape)
        self.high = np.broadcast_to(np.int64(self.n - 1), self.shape)

    def describe(self) -> dict[str, Any]:
        return {"kind": "choice", "shape": list(self.shape), "n": self.n}

    def __repr__(self) -> str:
        return f"Choice({self.n}, shape={self.shape})"


Control = Box | Choice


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
    if entry["kind"] == "choice":
        return Choice(entry["n"], shape)
    if entry["kind"] != "box":
        raise ValueError(f"unknown kind {entry['kind']!r:.80}")
    return Box(_read_bound(entry["low"], shape), _read_bound(entry["high"], shape), shape)


def _read_bound(bound: Any, shape: tuple[int, ...]) -> ArrayLike:
    # Of a list of texts, NumPy would make an array in which each is as long as the longest.
    if not isinstance(bound, list) or not set(map(type, bound)) <= {int, float}:
        raise ValueError(f"a bound is a list of numbers; got {bound!r:.80}")
    return np.array(bound, np.float64).reshape(shape if len(bound) > 1 else ())

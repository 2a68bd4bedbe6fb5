"""Episodes as a script's own time loop sees them."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

import drlcouple
from drlcouple.wire.client import is_set
from drlcouple.wire.controls import as_value, with_neutral
from drlcouple_fenics.controls import Control
from drlcouple_fenics.signals import Averaged, Signal
from drlcouple_fenics.snapshots import Snapshots


@dataclass(frozen=True)
class _Coupling:
    controls: Mapping[str, Control]
    signals: Mapping[str, Signal]
    dt: float
    steps: int  # time steps in a control interval


class Episode:
    """Iterate over it, and take one time step in each pass of the loop.

    It yields the time since the episode's start at the end of the coming step, and has set the
    controls to their values at that time.
    """

    def __init__(self, episode: drlcouple.Episode, coupling: _Coupling) -> None:
        self.seed, self.purpose, self.params = episode.seed, episode.purpose, episode.params
        self._episode, self._coupling = episode, coupling
        self._samples: dict[str, list[NDArray[Any]]] = {
            name: [] for name, signal in coupling.signals.items() if isinstance(signal, Averaged)
        }
        self._end: dict[str, bool] = {}
        self._times = self._run()

    def __iter__(self) -> Iterator[float]:
        return self._times

    def end(self, *, terminated: bool = False, diverged: bool = False) -> None:
        """End the episode after this time step. With neither flag, it is truncated."""
        terminated, diverged = is_set("terminated", terminated), is_set("diverged", diverged)
        truncated = not (terminated or diverged)
        self._end = {"terminated": terminated, "truncated": truncated, "diverged": diverged}

    def _run(self) -> Iterator[float]:
        coupling, taken = self._coupling, 0
        while targets := self._exchange():
            starts = {name: control.read() for name, control in coupling.controls.items()}
            for step in range(1, coupling.steps + 1):
                for name, control in coupling.controls.items():
                    _ramp(control, starts[name], np.asarray(targets[name]), step / coupling.steps)
                taken += 1
                yield taken * coupling.dt
                for name, samples in self._samples.items():
                    samples.append(np.array(coupling.signals[name]()))
                if self._end:
                    break

    def _exchange(self) -> dict[str, Any] | None:
        signals = {
            name: np.mean(samples, axis=0) if (samples := self._samples.get(name)) else signal()
            for name, signal in self._coupling.signals.items()
        }
        self._samples = {name: [] for name in self._samples}
        return self._episode.exchange(signals, **self._end)


def _ramp(control: Control, start: NDArray[Any], target: NDArray[Any], fraction: float) -> None:
    if isinstance(control.bounds, drlcouple.Choice):  # nothing lies between two choices
        control.write(target)
    else:
        control.write((1 - fraction) * start + fraction * target)


class Link:
    """Iterating gives episodes, each with the state reset, until the server says stop."""

    def __init__(self, link: drlcouple.Link, coupling: _Coupling, starts: Snapshots) -> None:
        self._link, self._coupling, self._starts = link, coupling, starts
        self._initial = [(control, control.read()) for control in coupling.controls.values()]

    def __iter__(self) -> Iterator[Episode]:
        for episode in self._link:
            for control, value in self._initial:
                control.write(value)
            # Last, as it may hold a control's own start.
            self._starts.restore(episode.pick_start(len(self._starts)))
            yield Episode(episode, self._coupling)


@contextmanager
def connect(
    *,
    controls: Mapping[str, Control],
    signals: Mapping[str, Signal],
    starts: Snapshots,
    dt: float,
    interval: float,
    params: Iterable[str] | None = None,
    server: str | os.PathLike[str] | None = None,
) -> Iterator[Link]:
    """Connect a script whose time step is `dt`, with a control every `interval`.

    If `starts` has taken no snapshot, episodes start from the present state. `params` and
    `server` are those of `drlcouple.connect`.
    """
    dt, interval = float(dt), float(interval)
    coupling = _Coupling(dict(controls), dict(signals), dt, _steps_in(interval, dt))
    for name, control in controls.items():
        if not hasattr(control, "bounds"):
            raise TypeError(
                f"control {name!r} must be a ConstantControl, ProfileControl or NodalControl"
            )
    for name, signal in signals.items():
        # Calling a UFL expression would not fail, but restrict or evaluate it.
        if not callable(signal) or hasattr(signal, "ufl_domains") or hasattr(signal, "ufl_shape"):
            raise TypeError(
                f"signal {name!r} must be a function of no arguments, such as Probes or Functional"
            )
    if not starts:
        starts.take()
    declared = {name: _declared(control) for name, control in controls.items()}
    with drlcouple.connect(
        declared, interval=interval, params=params, comm=starts.comm, server=server
    ) as link:
        yield Link(link, coupling, starts)


def _declared(control: Control) -> drlcouple.Box | drlcouple.Choice:
    """Left alone, the script would run on with the control's present value."""
    bounds = control.bounds
    if bounds.neutral is not None:
        return bounds
    return with_neutral(bounds, as_value(bounds, control.read()))


def _steps_in(interval: float, dt: float) -> int:
    if not (0 < dt < math.inf and 0 < interval < math.inf):
        raise ValueError(f"dt and interval must be positive; got {dt} and {interval}")
    steps = round(interval / dt)
    if not math.isclose(steps * dt, interval, rel_tol=1e-6):
        raise ValueError(
            f"the control interval {interval} is not a whole number of time steps of {dt}: "
            f"try dt = {interval} / {math.ceil(interval / dt)}"
        )
    return steps

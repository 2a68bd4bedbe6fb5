"""`load_policy`: a run's policy as a Python function."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from drlcouple.errors import Error, SolverError
from drlcouple.learning.frozen import Frozen
from drlcouple.system.arrays import Arrays
from drlcouple.task.episode import Episode, Plan
from drlcouple.task.kinds import make_task
from drlcouple.task.task import Declaration
from drlcouple.wire import protocol
from drlcouple.wire.controls import as_received, read_controls


class CallablePolicy:
    """A trained policy as a function from a solver's signals to its controls.

    It keeps the episode's history and memory between calls, until `reset`.
    """

    def __init__(self, run: Path, last: bool = False) -> None:
        self._frozen = Frozen.alone(run, last)
        self.observe = self._frozen.interface.observe
        self.controls = read_controls(self._frozen.interface.controls)
        self.interval = self._frozen.interface.interval
        self.reset()

    def reset(self) -> None:
        """Start a new episode."""
        frozen = self._frozen
        self._task = make_task(frozen.case, frozen.code, frozen.interface)
        self._episode: Episode | None = None

    def __call__(self, signals: Mapping[str, ArrayLike]) -> dict[str, Any]:
        """The controls as a solver would get them. Only observed signals have to be there."""
        if not isinstance(signals, Mapping):
            raise Error(f"a policy takes signals by name, in a dict; it observes {self.observe}")
        if self._task.settings.one_step:
            self.reset()
        read = {pick.source(signals) for pick in self._frozen.observer.picks}
        arrays = protocol.decode(
            protocol.encode({"type": "signals"}, {n: signals[n] for n in read & signals.keys()})
        ).arrays
        for name, array in arrays.items():
            if not np.isfinite(array).all():
                raise Error(f"signal {name!r} is not finite")
        try:
            episode = self._episode or Episode(Plan("test", (0,)), self._declare(arrays, signals))
            self._task.check(episode.declaration, arrays)
            episode.add(episode.observe(self._task, arrays))
        except SolverError as error:
            raise Error(f"these signals are not from a solver like the run's: {error}") from None
        self._episode = episode
        episode.pending = decision = self._frozen.actor.decide([episode])[episode]
        return as_received({name: value.copy() for name, value in decision.controls.items()})

    def _declare(self, arrays: Arrays, given: Mapping[str, Any]) -> Declaration:
        # With every name at hand, a missing signal's error can suggest the nearest.
        named = {name: np.zeros(()) for name in given} | arrays
        picked = [pick(named) for pick in self._frozen.observer.picks]
        counts = (len(array) for array in picked if array.ndim and self._task.settings.per_agent)
        return Declaration(self._frozen.actions(next(counts, None)), self.interval)

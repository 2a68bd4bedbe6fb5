"""A run's policy outside training: loading it, and calling it from Python."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from drlcouple.case.settings import Case
from drlcouple.errors import Error, SolverError
from drlcouple.learning.learner import frozen_actor
from drlcouple.store.run import Run
from drlcouple.task.actions import Actions, for_agents
from drlcouple.task.episode import Episode, Plan
from drlcouple.task.observations import Observer
from drlcouple.task.task import Declaration, Task
from drlcouple.wire import protocol
from drlcouple.wire.controls import as_received, read_controls
from drlcouple.wire.protocol import Arrays

# Acting needs none of this Python, so it is not even imported. The checkpoint has the symmetries.
_FOR_LEARNING = {"task.reward": "reward", "task.terminate": "", "task.symmetries": ""}
# These would change what the weights are shown, or what their outputs mean.
_FIXED = {
    *(f"task.{key}" for key in ("observe", "observe_control", "history", "fields")),
    *("task.per_agent", "task.levels", "agent.scaling"),
}


class Frozen:
    """What it takes to act as a run's policy does."""

    def __init__(self, run: Path, last: bool, overrides: Mapping[str, Any]) -> None:
        self.run = Run(run)
        checkpoint = self.run.checkpoint(last)
        self.steps, self.interface = checkpoint.facts.steps, checkpoint.facts.interface
        trained = self.run.case()
        # A design in several steps is played like any other task, for as long as is asked.
        plain = {} if trained.task.one_step else {"task.design": False}
        self.case = self.run.case({"agent.device": "cpu", **_FOR_LEARNING, **plain, **overrides})
        refuse_changes(trained, self.case)
        self.code = self.run.code(self.case)
        self.actor = frozen_actor(self.interface.spec, self.case.agent, self.code, checkpoint)
        self.observer = Observer(self.case.task, self.interface.observe)

    @classmethod
    def alone(cls, run: Path, last: bool) -> Frozen:
        """For use without a server, where no episode is given parameters."""
        drawn = isinstance(Run(run).case().task.params, str)
        return cls(run, last, {"task.params": {}} if drawn else {})

    def actions(self, agents: int | None = None) -> Actions:
        """For the controls that were trained on, or the same for another number of agents."""
        task, controls = self.case.task, read_controls(self.interface.controls)
        if agents:
            controls = for_agents(controls, agents)
        return Actions(controls, task.per_agent, task.levels, task.neutral)


def refuse_changes(trained: Case, played: Case) -> None:
    for key in sorted(trained.changes(played).keys() & _FIXED):
        raise Error(f"{key} cannot be changed after training: the policy depends on it")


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
        self._task = Task(frozen.case, frozen.code, frozen.interface)
        self._episode = Episode(Plan("test", (0,), None), slot=0)
        self._declaration: Declaration | None = None

    def __call__(self, signals: Mapping[str, ArrayLike]) -> dict[str, Any]:
        """The controls as a solver would get them. Only observed signals have to be there."""
        if not isinstance(signals, Mapping):
            raise Error(f"a policy takes signals by name, in a dict; it observes {self.observe}")
        if self._task.settings.one_step:
            self.reset()
        task, episode = self._task, self._episode
        read = {pick.source(signals) for pick in self._frozen.observer.picks}
        arrays = protocol.decode(
            protocol.encode({"type": "signals"}, {n: signals[n] for n in read & signals.keys()})
        ).arrays
        for name, array in arrays.items():
            if not np.isfinite(array).all():
                raise Error(f"signal {name!r} is not finite")
        try:
            declaration = self._declaration or self._declare(arrays, signals)
            task.check(declaration, arrays)
            last = episode.controls or declaration.actions.neutral
            episode.observation = task.observe(declaration, arrays, last, episode.observation)
        except SolverError as error:
            raise Error(f"these signals are not from a solver like the run's: {error}") from None
        self._declaration = declaration
        [decision] = self._frozen.actor.decide([episode], slots=1)
        episode.controls = declaration.actions.controls(decision.action)
        episode.memory = decision.memory
        return as_received({name: value.copy() for name, value in episode.controls.items()})

    def _declare(self, arrays: Arrays, given: Mapping[str, Any]) -> Declaration:
        # With every name at hand, a missing signal's error can suggest the nearest.
        named = {name: np.zeros(()) for name in given} | arrays
        picked = [pick(named) for pick in self._frozen.observer.picks]
        counts = (len(array) for array in picked if array.ndim and self._task.settings.per_agent)
        return Declaration(self._frozen.actions(next(counts, None)), self.interval)

"""From a solver's signals to what an agent observes."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from typing import Any

import numpy as np

from drlcouple.case import TaskSettings
from drlcouple.errors import Error, SolverError
from drlcouple.protocol import Array, Arrays
from drlcouple.schema import suggest
from drlcouple.spec import Part


class Pick:
    """An entry of `observe`: a signal's name, with an optional NumPy index as in `u[::2, 0]`."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.signal, bracket, index = text.partition("[")
        try:
            tree = ast.parse(f"_[{index}", mode="eval").body if bracket else None
            self._index = ... if tree is None else _index(tree.slice)  # type: ignore[attr-defined]
        except (AttributeError, SyntaxError, ValueError):
            raise Error(f"task.observe: {text!r} is not a name or an index like p[0:10]") from None

    def __call__(self, signals: Arrays) -> Array:
        # A signal's own name may have brackets, such as "p [Pa]".
        if self.text in signals:
            return signals[self.text]
        if self.signal not in signals:
            hint = suggest(self.signal, list(signals))
            raise SolverError(f"it sent no signal {self.signal!r}, which the task observes; {hint}")
        try:
            return np.asarray(signals[self.signal][self._index])
        except (IndexError, TypeError, ValueError) as error:
            raise SolverError(f"task.observe: {self.text!r} does not fit: {error}") from None


def _index(node: ast.expr | None) -> Any:
    match node:
        case None:
            return None
        case ast.Slice(lower, upper, step):
            return slice(_index(lower), _index(upper), _index(step))
        case ast.Tuple(items):
            return tuple(map(_index, items))
    return ast.literal_eval(node)


class Observer:
    """Picks, scales and flattens signals, and stacks them into a history."""

    def __init__(self, settings: TaskSettings, observe: Sequence[str]) -> None:
        self._settings = settings
        self._picks = [Pick(text) for text in observe]
        names = [name for pick in self._picks for name in (pick.text, pick.signal)]
        for key, listed in (("scale", settings.scale), ("fields", settings.fields or ())):
            for name in set(listed) - set(names):
                raise Error(f"task.{key}: {name!r} is not observed; {suggest(name, observe)}")
        scale = settings.scale
        self._factors = [scale.get(p.text, scale.get(p.signal, 1.0)) for p in self._picks]

    def parts(self, signals: Arrays, controls: Arrays, agents: int) -> tuple[Part, ...]:
        """The layout of a frame. Solvers with equal parts can share a policy."""
        fields, parts = self._settings.fields, []
        for pick in self._picks:
            shape = self._own_shape(pick.text, pick(signals), agents)
            named = fields is not None and bool({pick.text, pick.signal}.intersection(fields))
            parts.append(Part(pick.text, shape, len(shape) > 2 if fields is None else named))
        if self._settings.observe_control:
            for name in sorted(controls):
                parts.append(Part(f"last {name}", self._own_shape(name, controls[name], agents)))
        if not sum(part.size for part in parts):
            raise SolverError("it sent nothing to observe")
        return tuple(parts)

    def sources(self, signals: Arrays) -> Arrays:
        """The signals that the observation is made from."""
        names = (pick.text if pick.text in signals else pick.signal for pick in self._picks)
        return {name: signals[name] for name in names}

    def _own_shape(self, name: str, array: Array, agents: int) -> tuple[int, ...]:
        if not self._settings.per_agent or not array.ndim:
            return array.shape
        if len(array) != agents:
            raise SolverError(
                f"signal {name!r} has shape {array.shape}, but with per_agent its first axis must "
                f"count the {agents} agents"
            )
        return array.shape[1:]

    def observe(
        self, signals: Arrays, controls: Arrays, agents: int, previous: Array | None
    ) -> Array:
        """A row for each agent. An episode's first frame fills the whole history."""
        arrays = [
            pick(signals) if factor == 1 else pick(signals) * factor
            for pick, factor in zip(self._picks, self._factors, strict=True)
        ]
        dtype = np.result_type(np.float32, *arrays)
        if self._settings.observe_control:
            arrays += [controls[name] for name in sorted(controls)]
        rows = [a.reshape(agents, -1) if a.ndim else np.full((agents, 1), a) for a in arrays]
        frame: Array = np.concatenate(rows, axis=1, dtype=dtype)
        if self._settings.history == 1:
            return frame
        if previous is None:
            return np.tile(frame, self._settings.history)
        return np.concatenate([previous[:, frame.shape[1] :], frame], axis=1)

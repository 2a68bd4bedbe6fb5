"""From a solver's signals to what an agent observes."""

from __future__ import annotations

import ast
import contextlib
import functools
from collections.abc import Container, Sequence
from typing import Any

import numpy as np

from drlcouple.agent.spec import Part
from drlcouple.case.settings import TaskSettings
from drlcouple.errors import Error, SolverError
from drlcouple.system.arrays import Array, Arrays
from drlcouple.system.schema import suggest

_NOTHING = Part("nothing", (1,))  # a constant zero, for networks that need an input
_common_type = functools.cache(functools.partial(np.result_type, np.float32))


class Pick:
    """An entry of `observe`: a signal's name, with an optional NumPy index as in `u[::2, 0]`."""

    def __init__(self, text: str) -> None:
        self.text = self.signal = text
        self.index: Any = ...
        if text.count("[") != text.count("]"):
            raise Error(f"task.observe: {text!r} is not a name or an index like p[0:10]")
        # Brackets that hold no index belong to the name, as in "p [Pa]" and "p [Pa][::2]".
        for start in (at for at, character in enumerate(text) if character == "["):
            with contextlib.suppress(SyntaxError, TypeError, ValueError):
                match ast.parse(f"_{text[start:]}", mode="eval").body:
                    case ast.Subscript(ast.Name(), index):
                        self.index, self.signal = _index(index), text[:start]
                        break

    def source(self, names: Container[str]) -> str:
        """Which signal is read. A name that looks like an index, such as "u[0]", comes first."""
        return self.text if self.text in names else self.signal

    def __call__(self, signals: Arrays) -> Array:
        if self.text in signals:
            return signals[self.text]
        if self.signal not in signals:
            hint = suggest(self.signal, list(signals))
            if "[" in self.signal:
                problem = "is not a name or an index like p[0:10]"
                raise SolverError(f"task.observe: {self.text!r} {problem}; {hint}")
            raise SolverError(f"it sent no signal {self.signal!r}, which the task observes; {hint}")
        try:
            return np.asarray(signals[self.signal][self.index])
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
        self.picks = [Pick(text) for text in observe]
        names = [name for pick in self.picks for name in (pick.text, pick.signal)]
        for key, listed in (("scale", settings.scale), ("fields", settings.fields or ())):
            for name in set(listed) - set(names):
                raise Error(f"task.{key}: {name!r} is not observed; {suggest(name, observe)}")
        scale = settings.scale
        self.factors = [scale.get(p.text, scale.get(p.signal, 1.0)) for p in self.picks]

    def parts(self, signals: Arrays, controls: Arrays, agents: int) -> tuple[Part, ...]:
        """The layout of a frame. Solvers with equal parts can share a policy."""
        fields, parts = self._settings.fields, []
        for pick in self.picks:
            shape = self._own_shape(pick.text, pick(signals), agents)
            named = fields is not None and bool({pick.text, pick.signal}.intersection(fields))
            parts.append(Part(pick.text, shape, len(shape) > 2 if fields is None else named))
        if self._settings.observe_control:
            for name in sorted(controls):
                parts.append(Part(f"last {name}", self._own_shape(name, controls[name], agents)))
        if not parts and self._settings.one_step:
            return (_NOTHING,)
        if not sum(part.size for part in parts):
            raise SolverError("it sent nothing to observe")
        return tuple(parts)

    def sources(self, signals: Arrays) -> Arrays:
        """The signals that the observation is made from."""
        names = (pick.source(signals) for pick in self.picks)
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
            pick(signals) if factor == 1 else np.multiply(pick(signals), factor, dtype=np.float64)
            for pick, factor in zip(self.picks, self.factors, strict=True)
        ]
        if self._settings.observe_control:
            arrays += [controls[name] for name in sorted(controls)]
        arrays = arrays or [np.zeros((), np.float32)]
        # Single precision only where it loses nothing: a small change may ride on a large value.
        dtype = _common_type(*[array.dtype for array in arrays])
        rows = [a.reshape(agents, -1) if a.ndim else np.full((agents, 1), a) for a in arrays]
        frame: Array = np.concatenate(rows, axis=1, dtype=dtype)
        if self._settings.history == 1:
            return frame
        if previous is None:
            return np.tile(frame, self._settings.history)
        return np.concatenate([previous[:, frame.shape[1] :], frame], axis=1)

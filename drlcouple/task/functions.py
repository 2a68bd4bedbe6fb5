"""Calling the user's `reward` and `terminate`, and the `episode` that they may take."""

from __future__ import annotations

import inspect
from collections import deque
from typing import TYPE_CHECKING, Any

import numpy as np

from drlcouple.case.usercode import UserCode
from drlcouple.errors import Error
from drlcouple.system.arrays import Array, Arrays
from drlcouple.system.schema import suggest
from drlcouple.wire.params import Params

if TYPE_CHECKING:
    from drlcouple.task.episode import Episode

_WINDOW_STEPS, _WINDOW_VALUES = 4096, 1 << 20
_TESTED_CALLS = 32  # and later ones at each power of two
_ADVICE = """\
{reference} gave {first!r:.40} and then {second!r:.40} for the same signals and controls, so it \
remembers earlier calls or draws random numbers. All solvers and episodes share it, and would get \
each other's values. Take the episode as a third argument instead:

    def {name}(signals, controls, episode):
        before, now = episode.recent("NAME", 2)    # the last values of a control or a signal

`episode.state` is a dict for this episode alone, and `episode.rng` repeats from its seed."""


class EpisodeView:
    """The third argument."""

    def __init__(self, episode: Episode) -> None:
        self.step = 0
        self.params = Params(episode.params, episode.read_params)
        self.rng = np.random.default_rng(episode.seed)
        self.state: dict[Any, Any] = {}
        self._interval = episode.declaration.interval or 1.0
        self._neutral = episode.declaration.actions.neutral
        self._rows: dict[str, deque[Array]] = {}

    @property
    def time(self) -> float:
        return self.step * self._interval

    def _advance(self, step: int, arrays: Arrays) -> None:
        if step > self.step:
            self.step = step
            for name, array in arrays.items():
                if name not in self._rows:
                    window = min(max(_WINDOW_VALUES // (array.size or 1), 2), _WINDOW_STEPS)
                    self._rows[name] = deque(maxlen=window)
                self._rows[name].append(array.copy())

    def recent(self, name: str, count: int) -> Array:
        """A control's or signal's last values, the present one last."""
        if (rows := self._rows.get(name)) is None:
            raise Error(f"there is no signal or control {name!r}; {suggest(name, [*self._rows])}")
        if not 1 <= count <= (rows.maxlen or 0):
            raise Error(f"recent() gives 1 to {rows.maxlen} values of {name!r}, and not {count}")
        found = [rows[-age] for age in range(min(count, len(rows)), 0, -1)]
        if name in self._neutral:
            found[:0] = [self._neutral[name]] * (count - len(found))
        return np.array(found)


class StepFunction:
    def __init__(self, code: UserCode, reference: str) -> None:
        self._reference, self._call = reference, code.function(reference)
        self.takes_episode = _takes_episode(code.find(reference))
        self._calls = 0

    def __call__(self, episode: Episode, step: int, signals: Arrays, controls: Arrays) -> Any:
        if self.takes_episode:
            view = episode.view = episode.view or EpisodeView(episode)
            view._advance(step, signals | controls)
            return self._call(_private(signals), _private(controls), view)
        value = self._call(_private(signals), _private(controls))
        self._calls += 1
        if self._calls <= _TESTED_CALLS or self._calls.bit_count() == 1:
            first = np.array(value)
            second = value = self._call(_private(signals), _private(controls))
            if _differ(first, np.asarray(second)):
                name = self._reference.rpartition(":")[2]
                values = {"first": first.tolist(), "second": np.asarray(second).tolist()}
                raise Error(_ADVICE.format(reference=self._reference, name=name, **values))
        return value


def _takes_episode(function: Any) -> bool:
    """A third argument that has a default, such as a weight, is the user's own unless so named."""
    try:
        third = list(inspect.signature(function).parameters.values())[2]
    except (IndexError, ValueError):
        return False
    plain = third.kind in (third.POSITIONAL_ONLY, third.POSITIONAL_OR_KEYWORD)
    return plain and (third.default is third.empty or third.name == "episode")


def _differ(first: Array, second: Array) -> bool:
    """By more than the rounding of a parallel sum. What is no number is refused elsewhere."""
    if first.dtype.kind not in "biuf" or second.dtype.kind not in "biuf":
        return False
    same_shape = first.shape == second.shape
    return not (same_shape and np.allclose(first, second, rtol=1e-9, atol=0, equal_nan=True))


def _private(arrays: Arrays) -> Arrays:
    """Copies for user code to change as it likes. A scalar becomes a plain NumPy number."""
    return {name: array.copy()[()] for name, array in arrays.items()}

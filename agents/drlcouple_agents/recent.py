"""The last few rollouts, kept to be learned from again."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, get_args

import numpy as np

from drlcouple.agent.experience import End, Segment
from drlcouple.system.arrays import Arrays

_PLENTY_ROWS, _PLENTY_VALUES = 2000, 1 << 22
_ENDS = (None, *get_args(End))
_COLUMNS = ("observations", "memories", "actions", "log_likelihoods", "rewards", "versions")


class Aged(NamedTuple):
    age: int  # updates since the segment was new
    segment: Segment


class Recent:
    """Up to `count` rollouts in all, and only as many as it takes to have plenty of rows."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._kept: list[Aged] = []  # the newest first
        self.new_rows = 0  # in the latest rollout

    def add(self, segments: Sequence[Segment]) -> list[Aged]:
        """Returns these segments, followed by earlier ones."""
        aged = [Aged(0, s) for s in segments] + [Aged(age + 1, s) for age, s in self._kept]
        rows = np.bincount([age for age, _ in aged], [s.rewards.size for _, s in aged]).cumsum()
        most = min(_PLENTY_ROWS, _PLENTY_VALUES // segments[0].observations.shape[-1])
        count = min(int(np.sum(rows <= most)), self._count)
        self._kept = [one for one in aged if one.age < min(count, self._count - 1)]
        self.new_rows = int(rows[0])
        return [one for one in aged if one.age < max(count, 1)]

    def state(self) -> Arrays:
        """Each column's arrays end to end, and their shapes."""
        if not self._kept:
            return {}
        table = [(age, s.slot, s.episode, _ENDS.index(s.end)) for age, s in self._kept]
        state = {"table": np.array(table)}
        state["starts"] = np.array([segment.start for _, segment in self._kept])
        for name in _COLUMNS:
            arrays = [getattr(segment, name) for _, segment in self._kept]
            state[name] = np.concatenate([array.ravel() for array in arrays])
            state[f"{name} shapes"] = np.array([array.shape for array in arrays])
        return state

    def load_state(self, state: Arrays) -> None:
        if not state:
            return
        columns: dict[str, list[Any]] = {}
        for name in _COLUMNS:
            shapes = state[f"{name} shapes"]
            pieces = np.split(state[name], shapes.prod(1).cumsum()[:-1])
            columns[name] = list(map(np.reshape, pieces, shapes))
        columns["start"] = state.get("starts", np.zeros(len(state["table"]), int)).tolist()
        for index, (age, slot, episode, end) in enumerate(state["table"].tolist()):
            own = {name: column[index] for name, column in columns.items()}
            own["healthy_observations"] = own["healthy_rewards"] = np.empty(0)
            self._kept.append(Aged(age, Segment(slot, episode, end=_ENDS[end], **own)))

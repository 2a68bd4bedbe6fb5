"""What a checkpoint holds beside its arrays."""

from __future__ import annotations

import msgspec

from drlcouple.task.interface import Interface
from drlcouple.task.returns import Result


class Facts(msgspec.Struct, frozen=True):
    interface: Interface
    steps: int  # learned from
    longest_episode: int  # 0 if none has ended
    version: int = 0  # updates of the weights
    validation: tuple[float, tuple[int, int]] | None = None  # return, (episodes, horizon)
    tallies: dict[str, float] = {}  # the run's running sums
    edition: str = ""  # of the task and the solver that gave that return; empty if unknown
    results: dict[str, list[Result]] = {}  # of that validation: the `policy`'s and the `baseline`'s
    waits: dict[str, float] = {}  # the seconds of the solvers' longest start, reset and step
    starts: list[int] = []  # some that training and validation have played

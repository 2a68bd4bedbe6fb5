"""The places that solvers fill, and the state of each."""

from __future__ import annotations

import time
from dataclasses import dataclass
from typing import Literal, get_args

State = Literal[
    "vacant",  # any solver may join here
    "starting",  # its process is launched, and has not greeted yet
    "idle",  # its solver waits for an episode
    "resetting",
    "ready",  # its solver waits for controls
    "stepping",
    "silent",  # the link broke, and the exit status will tell why
    "leaving",  # the link is closed, and the process has yet to exit
    "retired",  # it is not filled again
]
_INACTIVE = ("vacant", "retired")


@dataclass
class Slot:
    index: int
    state: State = "vacant"
    since: float = 0.0
    peer: bytes | None = None
    name: str = ""
    writing: bool = False  # it was asked for fields, which may take long to write
    controlled: bool = False  # its present process has had a control

    def __str__(self) -> str:
        return f"solver {self.index}" + (f" ({self.name})" if self.name else "")


class Slots(list[Slot]):
    def __init__(self, count: int) -> None:
        super().__init__(map(Slot, range(count)))
        self.by_state: dict[State, set[int]] = {state: set() for state in get_args(State)}
        self.by_state["vacant"].update(range(count))
        self.active: list[int] = []  # those that work can be planned for

    def vacant(self) -> Slot:
        """The lowest, or a new one."""
        if not self.by_state["vacant"]:
            self.by_state["vacant"].add(len(self))
            self.append(Slot(len(self)))
        return self[min(self.by_state["vacant"])]

    def move(self, slot: Slot, state: State) -> None:
        before, slot.state, slot.since = slot.state, state, time.monotonic()
        self.by_state[before].remove(slot.index)
        self.by_state[state].add(slot.index)
        if before in _INACTIVE or state in _INACTIVE:
            self.active = [slot.index for slot in self if slot.state not in _INACTIVE]

"""Who fills a slot: any solver that someone else starts, or processes that are launched here."""

from __future__ import annotations

import logging
import math
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from drlcouple.errors import Error
from drlcouple.launch.launcher import Launcher
from drlcouple.server.slots import Slot, Slots
from drlcouple.system.messages import FewWarnings
from drlcouple.system.processes import OUTSIDE_STATUSES, describe_exit
from drlcouple.task.ends import Cause

LINK_BROKE = Cause("lost", "its link broke")
_TRIES = 3  # starts in a row that fail, or that are refused
_TRIM_SECONDS = 10

log = logging.getLogger(__name__)


class Supervisor:
    """Lets any solver join, in the lowest vacant slot."""

    def __init__(self, slots: Slots) -> None:
        self._slots, self._warnings = slots, FewWarnings(log, 20)

    def start(self, connection_file: Path) -> None:
        pass

    def place(self, token: object) -> Slot | None:
        """The slot for a solver that greets with this token."""
        return self._slots.vacant()

    def failed_to_greet(self, token: object, reason: str) -> None:
        self._warnings.warn(f"A solver left: {reason}")

    def release(self, slot: Slot, cause: Cause | None, seconds: float) -> Cause | None:
        """The slot's link is closed, and its process has `seconds` to exit.

        Without a `cause` the link just broke. Returns the cause, unless `watch` will give it.
        """
        cause = cause or LINK_BROKE
        if cause.kind != "left" and slot.state in ("idle", "resetting"):
            self._warnings.warn(f"{slot} left: {cause.text}")
        self._slots.move(slot, "vacant")
        return cause

    def refuse(self, slot: Slot, reason: str) -> None:
        self._slots.move(slot, "vacant")

    def trust(self, slot: Slot) -> None:
        """Its solver has played a healthy episode."""

    def can_renew(self, slot: Slot) -> bool:
        """Whether a new process would differ from the present one."""
        return False

    def watch(self, now: float) -> Iterator[tuple[Slot, Cause]]:
        """Replaces solvers that are gone, and tells why those left that were silent."""
        yield from ()

    def log_tail(self, slot: Slot) -> str:
        return ""

    def describe(self, slot: Slot, what: str) -> str:
        return "\n".join(filter(None, [f"{slot}: {what.strip()}", self.log_tail(slot)]))

    def close(self, seconds_to_exit: float) -> None:
        pass


@dataclass
class _Process:
    token: str
    greeted: bool = False
    deadline: float = math.inf  # by when it must have exited
    farewell: str = ""


class Launching(Supervisor):
    """Keeps a process in every slot, and admits no others."""

    def __init__(self, slots: Slots, launcher: Launcher) -> None:
        super().__init__(slots)
        self._launcher, self._trimmed = launcher, 0.0
        self._processes: dict[int, _Process] = {}
        self._proven: set[int] = set()  # slots where an earlier process has had a control
        self._failed_starts, self._refusals = Counter[int](), Counter[int]()  # in a row

    def start(self, connection_file: Path) -> None:
        self._file = connection_file
        for slot in self._slots:
            self._launch(slot)

    def _launch(self, slot: Slot) -> None:
        token = self._launcher.start(slot.index, self._file)
        self._processes[slot.index] = _Process(token)
        self._slots.move(slot, "starting")
        slot.controlled = False

    def _owner(self, token: object) -> Slot | None:
        found = (self._slots[index] for index, p in self._processes.items() if p.token == token)
        return next((slot for slot in found if slot.state != "retired"), None)

    def place(self, token: object) -> Slot | None:
        if slot := self._owner(token):
            if slot.peer:
                raise Error(
                    f"{slot} connected twice. Of several MPI ranks only one may talk: pass comm= "
                    "to drlcouple.connect, or start the solver in its parallel mode."
                )
            process = self._processes[slot.index]
            process.greeted, process.deadline = True, math.inf
        return slot

    def failed_to_greet(self, token: object, reason: str) -> None:
        if slot := self._owner(token):
            self._processes[slot.index].farewell = reason
        else:
            super().failed_to_greet(token, reason)

    def release(self, slot: Slot, cause: Cause | None, seconds: float) -> Cause | None:
        process = self._processes[slot.index]
        process.deadline = time.monotonic() + seconds
        if cause and cause.kind != "left":
            process.farewell = cause.text
        self._slots.move(slot, "leaving" if cause else "silent")
        return cause

    def refuse(self, slot: Slot, reason: str) -> None:
        """A slot whose solver is refused again and again is given up, and the others go on."""
        self._refusals[slot.index] += 1
        if (slot.controlled or slot.index in self._proven) and self._refusals[slot.index] < _TRIES:
            self.release(slot, Cause("failed", reason), 0)
            return
        self._slots.move(slot, "retired")
        self._launcher.stop(slot.index)
        if not self._slots.active:
            raise Error(self.describe(slot, reason))

    def trust(self, slot: Slot) -> None:
        self._refusals.pop(slot.index, None)

    def can_renew(self, slot: Slot) -> bool:
        return slot.controlled

    def watch(self, now: float) -> Iterator[tuple[Slot, Cause]]:
        for slot in [s for s in self._slots if s.state in ("starting", "silent", "leaving")]:
            status = self._launcher.status(slot.index)
            if status is not None or now >= self._processes[slot.index].deadline:
                cause = self._cause(slot, status)
                if slot.state == "silent":
                    yield slot, cause
                self._replace(slot, status, cause.text)
        if now - self._trimmed > _TRIM_SECONDS:
            self._trimmed = now
            self._launcher.trim_logs()

    def _cause(self, slot: Slot, status: int | None) -> Cause:
        if status is None or self._launcher.link_was_cut(slot.index):
            return LINK_BROKE
        text = f"it {describe_exit(status)}" + ("" if status else ", without a goodbye")
        return Cause("lost" if status in OUTSIDE_STATUSES else "failed", text)

    def _replace(self, slot: Slot, status: int | None, cause: str) -> None:
        index, process = slot.index, self._processes[slot.index]
        if slot.controlled:
            self._proven.add(index)
        self._failed_starts[index] = 0 if slot.controlled else self._failed_starts[index] + 1
        # A program that has never worked, and has ended by itself, would only do so again.
        hopeless = index not in self._proven and status not in (None, *OUTSIDE_STATUSES)
        if hopeless or self._failed_starts[index] >= _TRIES:
            if process.farewell:
                cause = process.farewell
            elif process.greeted:
                cause += " before its first control"
            elif status:
                cause += " before it connected"
            else:
                cause = "it ran to its end without ever connecting, so the adapter was not loaded"
            raise Error(self.describe(slot, cause))
        self._launch(slot)

    def log_tail(self, slot: Slot) -> str:
        return self._launcher.tail(slot.index)

    def close(self, seconds_to_exit: float) -> None:
        leaving = [index for index, process in self._processes.items() if process.greeted]
        self._launcher.close(leaving, seconds_to_exit)

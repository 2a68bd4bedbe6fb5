"""Who fills a slot: any solver that someone else starts, or processes that are launched here."""

from __future__ import annotations

import logging
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from drlcouple.errors import Error
from drlcouple.launch.launcher import Launcher
from drlcouple.server.slots import Slot, Slots
from drlcouple.system.processes import OUTSIDE_STATUSES, describe_exit
from drlcouple.task.ends import Cause

LINK_BROKE = Cause("lost", "its link broke")
_FAILED_STARTS = 3
_KILLED_STARTS = 10
_TRIM_SECONDS = 10

log = logging.getLogger(__name__)


class Supervisor:
    """Lets any solver join, in the lowest vacant slot."""

    def __init__(self, slots: Slots) -> None:
        self._slots = slots

    def start(self, connection_file: Path) -> None:
        pass

    def place(self, token: object) -> Slot | None:
        """The slot for a solver that greets with this token."""
        return self._slots.vacant()

    def failed_to_greet(self, token: object, reason: str) -> None:
        log.warning("A solver left: %s", reason)

    def release(self, slot: Slot, cause: Cause | None, seconds: float) -> Cause | None:
        """The slot's link is closed, and its process has `seconds` to exit.

        Without a `cause` the link just broke. Returns the cause, unless `watch` will give it.
        """
        cause = cause or LINK_BROKE
        if cause.kind in ("failed", "lost") and slot.state in ("idle", "resetting"):
            log.warning("%s left: %s", slot, cause.text)
        self._slots.move(slot, "vacant")
        return cause

    def retire(self, slot: Slot, reason: str) -> None:
        """Its solver was refused."""
        self._slots.move(slot, "vacant")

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
    failed_starts: int  # in a row, before this one
    slot_has_worked: bool
    greeted: bool = False
    deadline: float = math.inf  # by when it must have exited
    farewell: str = ""


class Launching(Supervisor):
    """Keeps a process in every slot, and admits no others."""

    def __init__(self, slots: Slots, launcher: Launcher) -> None:
        super().__init__(slots)
        self._launcher, self._trimmed = launcher, 0.0
        self._processes: dict[int, _Process] = {}

    def start(self, connection_file: Path) -> None:
        self._file = connection_file
        for slot in self._slots:
            self._launch(slot, 0, False)

    def _launch(self, slot: Slot, failed_starts: int, has_worked: bool) -> None:
        token = self._launcher.start(slot.index, self._file)
        self._processes[slot.index] = _Process(token, failed_starts, has_worked)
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
        if cause and cause.kind in ("failed", "lost"):
            process.farewell = cause.text
        self._slots.move(slot, "leaving" if cause else "silent")
        return cause

    def retire(self, slot: Slot, reason: str) -> None:
        """A replacement would be the same program."""
        self._slots.move(slot, "retired")
        self._launcher.stop(slot.index)
        if not self._slots.active:
            raise Error(self.describe(slot, reason))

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
        text = f"it {describe_exit(status)}"
        if status in OUTSIDE_STATUSES:
            return Cause("lost", text)
        return Cause("failed" if status else "left", text)

    def _replace(self, slot: Slot, status: int | None, cause: str) -> None:
        process = self._processes[slot.index]
        failed_starts = 0 if slot.controlled else process.failed_starts + 1
        has_worked = process.slot_has_worked or slot.controlled
        if status in OUTSIDE_STATUSES:
            allowed = _KILLED_STARTS
        else:
            allowed = _FAILED_STARTS if has_worked or status is None else 1
        if failed_starts >= allowed:
            if process.farewell:
                cause = process.farewell
            elif process.greeted:
                cause += " before its first control"
            elif status:
                cause += " before it connected"
            else:
                cause = "it ran to its end without ever connecting, so the adapter was not loaded"
            raise Error(self.describe(slot, cause))
        self._launch(slot, failed_starts, has_worked)

    def log_tail(self, slot: Slot) -> str:
        return self._launcher.tail(slot.index)

    def close(self, seconds_to_exit: float) -> None:
        leaving = [index for index, process in self._processes.items() if process.greeted]
        self._launcher.close(leaving, seconds_to_exit)

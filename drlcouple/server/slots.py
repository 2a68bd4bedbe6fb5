"""Which solver fills which slot: joining, leaving, and being replaced."""

from __future__ import annotations

import logging
import re
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from drlcouple.agent.experience import End
from drlcouple.case.settings import SolverSettings
from drlcouple.errors import Error
from drlcouple.launch.launcher import Launcher
from drlcouple.server.hub import Hub
from drlcouple.server.timeouts import Patience, Wait
from drlcouple.system.arrays import Arrays
from drlcouple.system.processes import OUTSIDE_STATUSES, describe_exit
from drlcouple.wire.protocol import MalformedError, Message

_CUT_LINK = re.compile(r"the server at .* is gone")  # what each client says before it fails
_STATUS_SECONDS = 10  # from a broken link to the exit status that explains it
_GOODBYE_SECONDS = 300  # from a goodbye to the exit, for a solver that still has files to write
_BARREN_STARTS = 3
_KILLED_STARTS = 10
_STALL_SECONDS = 5

log = logging.getLogger(__name__)


class Left(NamedTuple):
    """A solver is gone. `end` is None while the reason is unknown; another Left then follows."""

    end: End | None
    cause: str = ""
    refused: bool = False


@dataclass
class Slot:
    index: int
    peer: bytes | None = None
    name: str = ""
    retired: bool = False
    asked: float | None = None  # when the solver was last answered, while it computes
    wait: Wait = "step"  # what it was asked for
    writing: bool = False  # it was asked for fields, which may take long to write
    # The rest concerns launched solvers.
    token: str = ""
    started: float = 0.0
    greeted: bool = False
    unexplained: bool = False  # the link broke, and the exit status will tell why
    deadline: float | None = None  # by when the process must have exited
    farewell: str = ""
    controls: int = 0  # sent to this slot so far
    controls_at_start: int = 0
    barren_starts: int = 0

    def __str__(self) -> str:
        return f"solver {self.index}" + (f" ({self.name})" if self.name else "")


class Roster:
    """Without a launcher, any solver may join, and takes the lowest vacant slot."""

    def __init__(
        self, hub: Hub, launcher: Launcher | None, count: int, settings: SolverSettings
    ) -> None:
        self._hub, self._launcher = hub, launcher
        self.patience = Patience(settings.step_timeout)
        self.slots = [Slot(index) for index in range(count)]
        self.active: list[int] = list(range(count)) if launcher else []
        self.busy_seconds = 0.0
        self._peers: dict[bytes, Slot] = {}
        self._checked = self._trimmed = self._steady_since = 0.0

    @property
    def connected(self) -> int:
        return len(self._peers)

    def complete(self, wanted: int) -> bool:
        """Whether that many solvers are here, not counting those that were refused for good."""
        return self.connected + sum(slot.retired for slot in self.slots) >= wanted

    def start(self) -> None:
        for slot in self.slots if self._launcher else ():
            self._launch(slot)

    def _launch(self, slot: Slot) -> None:
        assert self._launcher
        slot.token = self._launcher.start(slot.index, self._hub.file)
        slot.started, slot.controls_at_start = time.monotonic(), slot.controls
        slot.greeted, slot.deadline, slot.farewell = False, None, ""

    def poll(self, seconds: float) -> Iterator[tuple[Slot, Message | Left]]:
        waiting_for_exit = len(self._peers) < len(self.active)
        greetings = []
        for peer, content in self._hub.poll(min(seconds, 0.01) if waiting_for_exit else seconds):
            slot = self._peers.get(peer)
            if not slot:
                greetings.append((peer, content))
            else:
                yield slot, self._receive(slot, content)
        # Greetings come last, since a solver may have said goodbye on its previous link.
        for peer, content in greetings:
            if slot := self._peers.get(peer):
                yield slot, self._receive(slot, content)
            elif content is not None:
                yield from self._greet(peer, content)
        now = time.monotonic()
        if now - self._checked > (0.01 if waiting_for_exit else 0.1):
            if now - self._checked > _STALL_SECONDS:  # as when a whole job is suspended
                self._steady_since = now
            self._checked = now
            yield from self._supervise(now)

    def _receive(self, slot: Slot, content: Message | MalformedError | None) -> Message | Left:
        if content is None:
            self._detach(slot, _STATUS_SECONDS)
            slot.unexplained = bool(self._launcher)
            return Left(None if self._launcher else "lost", "its link broke")
        if isinstance(content, MalformedError):
            return self.refuse(slot, f"it sent a malformed message: {content}")
        if content.header["type"] == "bye":
            self._detach(slot, _GOODBYE_SECONDS)
            if not content.header.get("error"):
                return Left("truncated")
            slot.farewell, slot.deadline = _failure(content), time.monotonic() + _STATUS_SECONDS
            return Left("diverged", slot.farewell)
        if slot.asked is None or content.header["type"] not in ("signals", "next"):
            return self.refuse(slot, f"it sent {content.header['type']!r:.80} out of turn")
        seconds = max(0.0, self._hub.arrival - slot.asked)
        self.busy_seconds += seconds
        self.patience.note(slot.index, slot.wait, seconds)
        slot.asked = None
        return content

    def _greet(
        self, peer: bytes, content: Message | MalformedError
    ) -> Iterator[tuple[Slot, Message | Left]]:
        if isinstance(content, Message) and content.header["type"] == "bye":
            self._hub.forget(peer)
            if content.header.get("error"):  # it failed in its set-up, before it could greet
                token = content.header.get("instance")
                if own := next((s for s in self.slots if token and s.token == token), None):
                    own.farewell = _failure(content)
                else:
                    log.warning("A solver left: %s", _failure(content))
            return
        slot = self._slot_for(content)
        if isinstance(slot, str):
            log.warning("A solver was refused: %s", slot)
            self._hub.send(peer, {"type": "error", "message": f"refused: {slot}"})
            self._hub.forget(peer)
            return
        assert isinstance(content, Message)
        if slot.unexplained:
            slot.unexplained = False
            yield slot, Left("lost", "its link broke")
        slot.peer, slot.name = peer, str(content.header.get("name", ""))[:80]
        if self._launcher and not slot.greeted:
            self.patience.note(slot.index, "start", time.monotonic() - slot.started)
        slot.greeted, slot.deadline = True, None
        self._peers[peer] = slot
        self._update_active()
        yield slot, content

    def _slot_for(self, content: Message | MalformedError) -> Slot | str:
        if isinstance(content, MalformedError):
            return f"it sent a malformed message: {content}"
        if content.header["type"] != "hello":
            return "it did not begin with hello, or its link had been given up"
        if not self._launcher:
            if all(slot.peer for slot in self.slots):
                self.slots.append(Slot(len(self.slots)))
            return next(slot for slot in self.slots if not slot.peer)
        token = content.header.get("instance")
        slot = next((s for s in self.slots if s.token == token and not s.retired), None)
        if slot and slot.peer:
            raise Error(
                f"{slot} connected twice. Of several MPI ranks only one may talk: pass comm= to "
                "drlcouple.connect, or start the solver in its parallel mode."
            )
        return slot or "this run starts its own solvers; use `drlcouple serve` for others"

    def _supervise(self, now: float) -> Iterator[tuple[Slot, Left]]:
        for slot in self.slots:
            if slot.asked and self._overdue(slot, slot.wait, slot.asked, now):
                cause = self.patience.run_out(slot.index, slot.wait, slot.writing)
                self._give_up_on(slot, cause)
                yield slot, Left("lost", cause)
            if self._launcher and not slot.peer and not slot.retired:
                if not slot.greeted and self._overdue(slot, "start", slot.started, now):
                    slot.farewell, slot.deadline = self.patience.run_out(slot.index, "start"), now
                yield from self._replace_if_over(slot, now)
        if self._launcher and now - self._trimmed > 10:
            self._trimmed = now
            self._launcher.trim_logs()

    def _overdue(self, slot: Slot, wait: Wait, since: float, now: float) -> bool:
        limit = self.patience.limit(slot.index, wait, slot.writing)
        return now - max(since, self._steady_since) > limit

    def _give_up_on(self, slot: Slot, cause: str) -> None:
        self.send(slot, {"type": "error", "message": cause})
        self._detach(slot, 0)
        slot.farewell = cause

    def dismiss(self, slot: Slot) -> None:
        """Tell one solver that its work is done, while the others go on."""
        self.send(slot, {"type": "stop"})
        self._detach(slot, _GOODBYE_SECONDS)

    def renew(self, slot: Slot, cause: str) -> bool:
        """Replace a launched solver's process, unless it is new itself."""
        if used := bool(self._launcher) and slot.controls > slot.controls_at_start:
            self._give_up_on(slot, cause)
        return used

    def _replace_if_over(self, slot: Slot, now: float) -> Iterator[tuple[Slot, Left]]:
        assert self._launcher
        status = self._launcher.status(slot.index)
        if status is None and (slot.deadline is None or now < slot.deadline):
            return
        cut = status is None or bool(_CUT_LINK.search(self._launcher.last_words(slot.index)))
        cause = "its link broke" if cut else f"it {describe_exit(status or 0)}"
        outside = cut or status in OUTSIDE_STATUSES
        if slot.unexplained:
            slot.unexplained = False
            yield slot, Left("lost" if outside else "diverged" if status else "truncated", cause)
        barren = slot.controls == slot.controls_at_start
        slot.barren_starts = slot.barren_starts + 1 if barren else 0
        if status in OUTSIDE_STATUSES:
            allowed = _KILLED_STARTS
        else:
            allowed = _BARREN_STARTS if slot.controls or status is None else 1
        if slot.barren_starts >= allowed:
            if slot.farewell:
                cause = slot.farewell
            elif slot.greeted:
                cause += " before its first control"
            elif status:
                cause += " before it connected"
            else:
                cause = "it ran to its end without ever connecting, so the adapter was not loaded"
            raise self.failure(slot, cause)
        self._launch(slot)

    def failure(self, slot: Slot, cause: str) -> Error:
        return Error(self.describe(slot, cause))

    def describe(self, slot: Slot, cause: str) -> str:
        tail = f"\n{self._launcher.tail(slot.index)}" if self._launcher else ""
        return f"{slot}: {cause.strip()}{tail}"

    def send(self, slot: Slot, header: Mapping[str, Any], arrays: Arrays | None = None) -> None:
        assert slot.peer
        self._hub.send(slot.peer, header, arrays)
        slot.asked = time.monotonic()
        slot.wait = "reset" if arrays is None else "step"
        slot.controls += arrays is not None

    def refuse(self, slot: Slot, reason: str) -> Left:
        """A replacement would be the same program, so a launched solver's slot is given up."""
        self.send(slot, {"type": "error", "message": f"refused: {reason}"})
        slot.retired = bool(self._launcher)
        self._detach(slot, 0)
        if self._launcher:
            self._launcher.stop(slot.index)
            if not self.active:
                raise self.failure(slot, reason)
        log.warning("Refused %s: %s", slot, reason)
        return Left("diverged", reason, refused=True)

    def _detach(self, slot: Slot, seconds_to_exit: float) -> None:
        assert slot.peer
        self._hub.forget(slot.peer)
        del self._peers[slot.peer]
        slot.peer = slot.asked = None
        slot.deadline = time.monotonic() + seconds_to_exit
        self._update_active()

    def _update_active(self) -> None:
        """The slots that work can be planned for: filled, or about to be filled again."""
        self.active = [s.index for s in self.slots if (not s.retired if self._launcher else s.peer)]

    def close(self, error: str | None, seconds_to_exit: float) -> None:
        header = {"type": "error", "message": error} if error else {"type": "stop"}
        try:
            late = [event.peer for event in self._hub.poll(0) if event.peer not in self._peers]
            for peer in [*self._peers, *late]:
                self._hub.send(peer, header)
            if self._launcher:
                leaving = [slot.index for slot in self.slots if slot.greeted]
                self._launcher.close(leaving, seconds_to_exit)
        finally:
            self._hub.close()


def _failure(goodbye: Message) -> str:
    return f"it failed: {str(goodbye.header['error']).strip()[-4000:]}"

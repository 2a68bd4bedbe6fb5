"""The server's end of the protocol: solvers joining, answering in turn, and leaving."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from drlcouple.server.hub import Hub
from drlcouple.server.slots import Slot, Slots, State
from drlcouple.server.supervisor import LINK_BROKE, Supervisor
from drlcouple.server.timeouts import Timeouts, Wait
from drlcouple.system.arrays import Arrays
from drlcouple.system.messages import FewWarnings
from drlcouple.system.wording import printable
from drlcouple.task.ends import Cause
from drlcouple.wire.protocol import MalformedError, Message

_WAITS: dict[State, Wait] = {"starting": "start", "resetting": "reset", "stepping": "step"}
_STATUS_SECONDS = 10  # from a broken link to the exit status that explains it
_GOODBYE_SECONDS = 300  # from a goodbye to the exit, for a solver that still has files to write
_STALL_SECONDS = 5

News = Iterator[tuple[Slot, Message | Cause]]  # a solver's message, or why it is gone

log = logging.getLogger(__name__)


class Solvers:
    def __init__(self, hub: Hub, slots: Slots, supervisor: Supervisor, timeouts: Timeouts) -> None:
        self._hub, self.slots, self.supervisor, self.timeouts = hub, slots, supervisor, timeouts
        self.busy_seconds, self._warnings = 0.0, FewWarnings(log, 20)
        self._peers: dict[bytes, Slot] = {}
        self._checked = self._steady_since = 0.0
        self.on_goodbye: Callable[[int, Mapping[str, Any]], None] = lambda slot, header: None

    @property
    def connected(self) -> int:
        return len(self._peers)

    def complete(self, wanted: int) -> bool:
        """Whether that many solvers are here, not counting those that were refused for good."""
        return self.connected + len(self.slots.by_state["retired"]) >= wanted

    def poll(self, seconds: float) -> News:
        waiting_for_process = len(self._peers) < len(self.slots.active)
        greetings = []
        for peer, content in self._hub.poll(min(seconds, 0.01) if waiting_for_process else seconds):
            if not (slot := self._peers.get(peer)):
                greetings.append((peer, content))
            elif news := self._receive(slot, content):
                yield slot, news
        # Greetings come last, since a solver may have said goodbye on its previous link.
        for peer, content in greetings:
            if not (slot := self._peers.get(peer)):
                yield from self._greet(peer, content)
            elif news := self._receive(slot, content):
                yield slot, news
        now = time.monotonic()
        if now - self._checked > (0.01 if waiting_for_process else 0.1):
            if now - self._checked > _STALL_SECONDS:  # as when a whole job is suspended
                self._steady_since = now
            self._checked = now
            yield from self._time_out(now)
            yield from self.supervisor.watch(now)

    def _receive(
        self, slot: Slot, content: Message | MalformedError | None
    ) -> Message | Cause | None:
        if content is None:
            return self._release(slot, None, _STATUS_SECONDS)
        if isinstance(content, MalformedError):
            return self.refuse(slot, f"it sent a malformed message: {content}")
        kind = content.header["type"]
        if kind == "bye":
            self.on_goodbye(slot.index, content.header)
            cause = _farewell(content)
            failed = cause.kind == "failed"
            return self._release(slot, cause, _STATUS_SECONDS if failed else _GOODBYE_SECONDS)
        if slot.state not in _WAITS or kind not in ("signals", "next"):
            return self.refuse(slot, f"it sent {kind!r:.80} out of turn")
        seconds = max(0.0, self._hub.arrival - slot.since)
        self.busy_seconds += seconds
        self.timeouts.note(slot.index, _WAITS[slot.state], seconds)
        self.slots.move(slot, "ready")
        return content

    def _greet(self, peer: bytes, content: Message | MalformedError | None) -> News:
        if content is None:
            return
        if isinstance(content, MalformedError):
            self._turn_away(peer, f"it sent a malformed message: {content}")
        elif content.header["type"] == "bye":
            self._hub.forget(peer)
            if (cause := _farewell(content)).kind == "failed":
                self.supervisor.failed_to_greet(content.header.get("instance"), cause.text)
        elif content.header["type"] != "hello":
            self._turn_away(peer, "it did not begin with hello, or its link had been given up")
        elif not (slot := self.supervisor.place(content.header.get("instance"))):
            self._turn_away(
                peer, "this run starts its own solvers; use `drlcouple serve` for others"
            )
        else:
            if slot.state == "silent":
                yield slot, LINK_BROKE
            elif slot.state == "starting":
                self.timeouts.note(slot.index, "start", time.monotonic() - slot.since)
            slot.peer, slot.name = peer, printable(str(content.header.get("name", ""))[:80])
            self._peers[peer] = slot
            self.slots.move(slot, "idle")
            yield slot, content

    def _turn_away(self, peer: bytes, reason: str) -> None:
        self._warnings.warn(f"A solver was refused: {reason}")
        self._hub.send(peer, {"type": "error", "message": f"refused: {reason}"})
        self._hub.forget(peer)

    def _time_out(self, now: float) -> News:
        for slot in self.slots:
            if wait := _WAITS.get(slot.state):
                limit = self.timeouts.limit(slot.index, wait, slot.writing)
                if now - max(slot.since, self._steady_since) > limit:
                    cause = self.timeouts.run_out(slot.index, wait, slot.writing)
                    self._replace(slot, cause)
                    yield slot, cause

    def reset(self, slot: Slot, header: Mapping[str, Any], writing: bool) -> None:
        assert slot.peer
        self._hub.send(slot.peer, {"type": "reset", **header})
        self.slots.move(slot, "resetting")
        slot.writing |= writing

    def act(self, slot: Slot, controls: Arrays) -> None:
        assert slot.peer
        self._hub.send(slot.peer, {"type": "act"}, controls)
        self.slots.move(slot, "stepping")
        slot.controlled = True

    def dismiss(self, slot: Slot) -> None:
        """Tell one solver that its work is done, while the others go on."""
        self._detach(slot, {"type": "stop"})
        self.supervisor.release(slot, Cause("left"), _GOODBYE_SECONDS)

    def renew(self, slot: Slot, cause: Cause) -> None:
        """Replace a launched solver's process, unless it is new itself."""
        if slot.peer and self.supervisor.can_renew(slot):
            self._replace(slot, cause)

    def _replace(self, slot: Slot, cause: Cause) -> None:
        self._detach(slot, {"type": "error", "message": cause.text})
        self.supervisor.release(slot, cause, 0)

    def refuse(self, slot: Slot, reason: str) -> Cause:
        self._detach(slot, {"type": "error", "message": f"refused: {reason}"})
        self.supervisor.refuse(slot, reason)
        self._warnings.warn(f"Refused {slot}: {reason}")
        return Cause("refused", reason)

    def _release(self, slot: Slot, cause: Cause | None, seconds: float) -> Cause | None:
        self._detach(slot)
        return self.supervisor.release(slot, cause, seconds)

    def _detach(self, slot: Slot, last_words: Mapping[str, Any] | None = None) -> None:
        if slot.peer:
            if last_words:
                self._hub.send(slot.peer, last_words)
            self._hub.forget(slot.peer)
            del self._peers[slot.peer]
            slot.peer = None

    def close(self, error: str | None, seconds_to_exit: float) -> None:
        header = {"type": "error", "message": error} if error else {"type": "stop"}
        try:
            late = [event.peer for event in self._hub.poll(0) if event.peer not in self._peers]
            for peer in [*self._peers, *late]:
                self._hub.send(peer, header)
            self.supervisor.close(seconds_to_exit)
        finally:
            self._hub.close()


def _farewell(goodbye: Message) -> Cause:
    if error := goodbye.header.get("error"):
        return Cause("failed", f"it failed: {printable(str(error).strip()[-4000:])}")
    return Cause("left", printable(str(goodbye.header.get("reason") or "")[:4000]))

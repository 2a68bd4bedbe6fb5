"""When failed episodes call for a new process, and when they add up to a fault."""

from __future__ import annotations

import logging

from drlcouple.errors import Error
from drlcouple.server.slots import Slot
from drlcouple.server.solvers import Solvers
from drlcouple.task.ends import Ending
from drlcouple.task.episode import Episode
from drlcouple.task.listeners import Listener

log = logging.getLogger(__name__)


class Failures(Listener):
    """Blowing up is something to learn from. Never completing a step, or dying at the same step
    whatever the controls, is a fault."""

    def __init__(self, solvers: Solvers, most: int, advice: str) -> None:
        self._solvers, self._most, self._advice = solvers, most, advice
        self._streaks: dict[int, tuple[int, int]] = {}  # by slot: at which step, how often
        self._any_healthy = False
        self.warnings_left = 3

    def ended(self, episode: Episode, ending: Ending) -> None:
        solvers, slot = self._solvers, self._solvers.slots[episode.slot]
        single = episode.plan.horizon == 1 and bool(episode.pending)
        if ending.end is None or (single and ending.again):
            return
        if ending.blamed and ending.cause.kind == "lost":
            solvers.timeouts.take_back(slot.index)
        steps = episode.steps
        healthy = bool(steps) and ending.healthy
        self._any_healthy |= healthy
        learnable = steps or (single and self._any_healthy)
        stuck = not learnable or not (healthy or slot.peer)
        last, count = self._streaks.get(slot.index, (steps, 0))
        count = (count + 1 if last == steps else 1) if stuck else 0
        self._streaks[slot.index] = steps, count
        cause = ending.cause.text or "its episode ended before the first step"
        if count >= self._most:
            what = f"{count} episodes in a row failed at step {ending.steps}. The last: {cause}"
            raise Error(solvers.supervisor.describe(slot, what + self._advice))
        if not healthy and slot.state != "retired":
            self._warn(slot, f"an episode ended as {ending.end} at step {ending.steps}: {cause}.")
        # A reset that leaves a blow-up in place can only be cured by a new process.
        left_over = ending.end == "diverged" and not ending.steps
        if left_over and slot.peer and solvers.supervisor.can_renew(slot):
            solvers.replace(slot, ending.cause)

    def _warn(self, slot: Slot, what: str) -> None:
        if not self.warnings_left:
            return
        self.warnings_left -= 1
        if not self.warnings_left:
            what += " Further ones are only counted."
        supervisor = self._solvers.supervisor
        log.warning("%s", f"{slot}: {what}" if slot.peer else supervisor.describe(slot, what))

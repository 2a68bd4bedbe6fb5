"""When failed episodes call for a new process, and when they add up to a fault."""

from __future__ import annotations

import logging

from drlcouple.errors import Error
from drlcouple.server.solvers import Solvers
from drlcouple.system.messages import FewWarnings
from drlcouple.task.ends import Ending
from drlcouple.task.episode import Episode
from drlcouple.task.listeners import Listener

log = logging.getLogger(__name__)


class Failures(Listener):
    """A blow-up is something to learn from. Failing at one step again and again is a fault."""

    def __init__(self, solvers: Solvers, most: int, advice: str) -> None:
        self._solvers, self._most, self._advice = solvers, most, advice
        self._streaks: dict[int, dict[int, int]] = {}  # by slot: at which step, how often
        self._any_healthy = False
        self.warnings = FewWarnings(log, 3)

    def ended(self, episode: Episode, ending: Ending) -> None:
        solvers, supervisor = self._solvers, self._solvers.supervisor
        slot, steps = solvers.slots[episode.slot], episode.steps
        if not ending.again:
            solvers.timeouts.episode_over(slot.index)
        if ending.cause.kind == "stopped" or (steps and ending.result.healthy):
            self._streaks.pop(slot.index, None)
            self._any_healthy |= ending.result.healthy
            supervisor.trust(slot)
            return
        survived = ending.blamed and slot.peer and self._any_healthy
        # A solver that cannot reset leaves before every other episode, and that ends no streak.
        streak = self._streaks.setdefault(slot.index, {})
        count = 0 if survived else streak.get(steps, 0) + 1
        self._streaks[slot.index] = {steps: count} if steps else streak | {0: count}
        cause = ending.cause.text or "the solver left it before answering a control"
        if count >= self._most:
            what = f"{count} episodes in a row failed at step {ending.steps}. The last: {cause}"
            raise Error(supervisor.describe(slot, what + self._advice))
        harmless = ending.cause.kind == "excused" and slot.peer and not episode.plan.learning
        if ending.end and not harmless and slot.state != "retired" and self.warnings.left:
            what = f"an episode ended as {ending.end} at step {ending.steps}: {cause}."
            self.warnings.warn(f"{slot}: {what}" if slot.peer else supervisor.describe(slot, what))
        # A reset that leaves a blow-up in place can only be cured by a new process.
        if ending.end == "diverged" and not ending.steps:
            solvers.renew(slot, ending.cause)

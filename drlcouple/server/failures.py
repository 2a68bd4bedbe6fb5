"""Which failed episodes are something to learn from, and which add up to a fault."""

from __future__ import annotations

import logging

from drlcouple.agent.experience import End
from drlcouple.server.slots import Roster, Slot
from drlcouple.task.episode import Episode, Plan

_WARNINGS = 3
_NO_CHANCE = 3  # losses of one episode at one step, after which the cause is no outside one
_FEW_DESIGNS = (
    "\nIf few designs can be solved, narrow the bounds, or lower agent.noise to search nearer to "
    "task.neutral."
)

log = logging.getLogger(__name__)


class Failures:
    """Blowing up is something to learn from. Never completing a step, or dying at the same step
    whatever the controls, is a fault."""

    def __init__(self, roster: Roster, most: int) -> None:
        self._roster, self._most = roster, most
        self._streaks: dict[int, tuple[int, int]] = {}  # by slot: at which step, how often
        self._losses: dict[Plan, tuple[int, int]] = {}  # likewise
        self._warnings, self._any_healthy = 0, False

    def judge(
        self, slot: Slot, episode: Episode, end: End, cause: str, design: bool
    ) -> tuple[End, str]:
        """How an episode that is ending counts, and why."""
        steps, losses = self._losses.pop(episode.plan, (0, 0))
        if design and end == "truncated":  # or skipping a design would be worth 0
            return "diverged", "it gave the design no value"
        if end == "lost" and episode.in_flight:
            losses = 1 + (losses if steps == episode.steps else 0)
            if losses == _NO_CHANCE:
                self._roster.patience.take_back(slot.index)
                return "diverged", f"it was lost here {losses} times: {cause}"
            self._losses[episode.plan] = episode.steps, losses
        return end, cause

    def count(self, slot: Slot, episode: Episode, steps: int, design: bool) -> None:
        """The episode is over, after `steps` healthy ones. A `design` was out for its value."""
        if design and episode.end == "lost":
            return  # it is tried again, and then counts
        healthy = bool(steps) and episode.end in ("terminated", "truncated")
        self._any_healthy |= healthy
        learnable = steps or (design and self._any_healthy)
        stuck = not learnable or not (healthy or slot.peer)
        last, count = self._streaks.get(slot.index, (steps, 0))
        count = (count + 1 if last == steps else 1) if stuck else 0
        self._streaks[slot.index] = steps, count
        cause = episode.cause or "its episode ended before the first step"
        if count >= self._most:
            what = f"{count} episodes in a row failed at step {episode.steps}. The last: {cause}"
            raise self._roster.failure(slot, what + _FEW_DESIGNS * design)
        if not healthy and not slot.retired:
            self._warn(slot, f"an episode ended as {episode.end} at step {episode.steps}: {cause}.")

    def _warn(self, slot: Slot, what: str) -> None:
        self._warnings += 1
        if self._warnings <= _WARNINGS:
            what += " Further ones are only counted." * (self._warnings == _WARNINGS)
            log.warning("%s", f"{slot}: {what}" if slot.peer else self._roster.describe(slot, what))

"""Telling whether a solver has left an episode at a limit of its own, or for its controls."""

from __future__ import annotations

import math


class Lengths:
    """How long one slot's episodes have lasted, with control and without."""

    def __init__(self) -> None:
        self.longest = 0
        self._uncontrolled: int | None = None  # the latest such episode's steps
        self._own_limit = math.inf  # the soonest that the solver has left one
        self._driven_out = False  # whether that has ever been shown

    def note(self, steps: int, uncontrolled: bool, left: bool) -> None:
        self.longest = max(self.longest, steps)
        if uncontrolled:
            self._uncontrolled = steps
            if left:
                self._own_limit = min(self._own_limit, steps)

    def in_doubt(self, steps: int, limit: int | None) -> bool:
        return steps < self.longest or (self._uncontrolled is None and steps < (limit or 0))

    def shown_early(self, steps: int) -> bool:
        """By the same episode without control, which has just been played."""
        early = steps < (self._uncontrolled or 0)
        self._driven_out |= early
        return early

    def seems_early(self, steps: int) -> bool:
        """By the episodes that were put to that test."""
        return self._driven_out and steps < min(self._own_limit, self.longest)

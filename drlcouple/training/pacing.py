"""When solvers may take a training step, and when a rollout is complete."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from drlcouple.agent import AgentSettings
from drlcouple.task.ends import Ending
from drlcouple.task.episode import Episode, Step
from drlcouple.task.listeners import Listener


class Pacing(Listener):
    """Counts steps as their controls go out, so that no more are asked for than are wanted."""

    def __init__(self, settings: AgentSettings, learned: int = 0) -> None:
        self._settings = settings
        self.total = learned  # completed in the whole run
        self.submitted = learned  # of those, handed to the learner
        self._taken: Counter[int] = Counter()  # completed in this rollout, by slot
        self._flying: set[int] = set()

    def issue(self, slot: int) -> None:
        self._flying.add(slot)

    def stepped(self, episode: Episode, step: Step) -> None:
        if episode.slot in self._flying:
            self.complete(episode.slot)

    def ended(self, episode: Episode, ending: Ending) -> None:
        if ending.blamed and episode.slot in self._flying:
            self.complete(episode.slot)
        self._flying.discard(episode.slot)

    def complete(self, slot: int) -> None:
        self._flying.discard(slot)
        self._taken[slot] += 1
        self.total += 1

    def next_rollout(self) -> None:
        self.submitted = self.total
        self._taken.clear()

    @property
    def _size(self) -> int:
        return min(self._settings.rollout_steps, self._settings.steps - self.submitted)

    def allows(self, slot: int, active: Sequence[int], learned: int) -> bool:
        raise NotImplementedError

    def rollout_ready(self, active: Sequence[int]) -> bool:
        raise NotImplementedError


class SyncPacing(Pacing):
    """Each slot gives an equal share of a rollout, and then waits for the new weights."""

    def allows(self, slot: int, active: Sequence[int], learned: int) -> bool:
        return self._taken[slot] * len(active) < self._size

    def rollout_ready(self, active: Sequence[int]) -> bool:
        if self._flying or self.total == self.submitted:
            return False
        if not active:
            return self.total - self.submitted >= self._size
        return not any(self.allows(slot, active, 0) for slot in active)


class AsyncPacing(Pacing):
    """Solvers wait only while the learner is more than `max_lag` rollouts behind."""

    def allows(self, slot: int, active: Sequence[int], learned: int) -> bool:
        issued, settings = self.total + len(self._flying), self._settings
        # Every solver must be able to have a step in flight, however small the rollouts.
        lead = settings.max_lag * settings.rollout_steps + len(active)
        return issued < min(settings.steps, learned + lead)

    def rollout_ready(self, active: Sequence[int]) -> bool:
        return self.total - self.submitted >= self._size > 0

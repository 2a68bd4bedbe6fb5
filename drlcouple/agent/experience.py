"""What the collector hands to an agent."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np

from drlcouple.system.arrays import Array

End = Literal["terminated", "truncated", "lost", "diverged"]
FINAL_ENDS: tuple[End, ...] = ("terminated", "diverged")  # nothing follows these


@dataclass(frozen=True)
class Segment:
    """T consecutive transitions of one episode, in raw values. Axes are (step, agent, …).

    `observations` and `memories` have T + 1 entries, the last being what followed the last action.
    After a divergence that entry and the last reward are placeholders. T can be 0 when all that is
    new is the episode's end.
    """

    slot: int
    episode: int
    observations: Array
    memories: Array
    actions: Array  # as sampled, before clipping
    log_likelihoods: Array
    rewards: Array
    versions: Array  # (step,): the policy that chose each action
    end: End | None  # None while the episode goes on
    # Steps newly known not to be the run-up to a divergence. Only these feed the scaling.
    healthy_observations: Array
    healthy_rewards: Array
    start: int = 0  # the steps of its episode that came before it

    def __len__(self) -> int:
        return len(self.rewards)

    def ends_with(self, *ends: End) -> Array:
        """True at the last step if the episode ended in one of these ways; shape (step, agent)."""
        flags = np.zeros(self.rewards.shape, bool)
        flags[-1:] = self.end in ends
        return flags

    @property
    def final(self) -> Array:
        """True where nothing follows, so that nothing is bootstrapped."""
        return self.ends_with(*FINAL_ENDS)

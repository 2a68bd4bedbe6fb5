"""A fixed set of episodes under a deterministic policy or constant controls."""

from __future__ import annotations

import statistics
from collections.abc import Sequence

from drlcouple.agent.rewards import RewardRange
from drlcouple.task.episode import Episode, Plan

Constant = tuple[tuple[str, float], ...]
_OPEN_ENDED_STEPS = 1000
VALIDATION_SHARE = 0.1  # of the training steps that validation may cost, unless told otherwise


def trial_horizon(episode_steps: int | None, longest_episode: int) -> int:
    """Where the solver ends episodes, a good policy may keep one going for ever."""
    return episode_steps or max(_OPEN_ENDED_STEPS, 2 * longest_episode)


class Trial:
    """Each episode belongs to one slot, so that timing does not decide who plays what."""

    def __init__(self, plans: Sequence[Plan]) -> None:
        self.plans = list(plans)
        self._waiting = dict(enumerate(plans))
        self._played: dict[Plan, Episode] = {}

    def take(self, slot: int, active: Sequence[int]) -> Plan | None:
        mine = (index for index in self._waiting if active[index % len(active)] == slot)
        index = min(mine, default=None)  # so one that was lost is played again at once
        return None if index is None else self._waiting.pop(index)

    def record(self, episode: Episode) -> None:
        """An episode cut short from outside says nothing of the policy, and is played again."""
        if episode.end in (None, "lost"):
            self._waiting[self.plans.index(episode.plan)] = episode.plan
        else:
            self._played[episode.plan] = episode

    @property
    def done(self) -> bool:
        return len(self._played) == len(self.plans)

    def episodes(self, baseline: bool, constant: Constant = ()) -> list[Episode]:
        side = (baseline, constant)
        return [self._played[plan] for plan in self.plans if (plan.baseline, plan.constant) == side]

    def returns(self, baseline: bool, known: RewardRange, constant: Constant = ()) -> list[float]:
        for episode in self._played.values():
            known |= episode.rewards_seen
        return [episode.score(known, 0) for episode in self.episodes(baseline, constant)]

    def mean_return(self, baseline: bool, known: RewardRange) -> float:
        return statistics.fmean(self.returns(baseline, known))

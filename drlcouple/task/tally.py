"""What is kept of an episode's rewards and sizes, in a fixed amount of memory."""

from __future__ import annotations

from collections import deque

import numpy as np

from drlcouple.agent.rewards import RewardRange
from drlcouple.system.arrays import Array

_RUN_UP = 8  # this many calm steps before a blow-up are suspect, but at most half of them


class Tally:
    def __init__(self) -> None:
        self.total, self.calm_steps = 0.0, 0
        self.peaks: dict[str, float] = {}  # of an uncontrolled episode's signals
        self.growth: dict[str, float] = {}  # by which each passed its peak in the last step
        self._calm, self._wild = _Stretch(), _Stretch()  # up to the last calm step, and since
        self._gains = 0.0  # the sum of the positive rewards

    @property
    def trusted_steps(self) -> int:
        return max(self.calm_steps - _RUN_UP, (self.calm_steps + 1) // 2)

    @property
    def late_gains(self) -> float:
        """The positive rewards of the steps that are not trusted."""
        gains = [0.0, *self._calm.gains]
        return self._gains - gains[self.trusted_steps - self.calm_steps - 1]

    def add(self, number: int, reward: Array, calm: bool) -> None:
        mean = reward.item() if len(reward) == 1 else float(reward.mean())
        self.total += mean
        if mean > 0:
            self._gains += mean
        if calm:
            if self._wild.rewards:
                self._calm.rewards += self._wild.rewards
                self._calm.gains += self._wild.gains
                self._wild = _Stretch()
            self.calm_steps = number
        (self._calm if calm else self._wild).add(reward, self._gains)

    def watch(self, sizes: dict[str, float]) -> None:
        for name, size in sizes.items():
            peak = self.peaks.get(name, size)
            self.peaks[name], self.growth[name] = max(size, peak), size / max(peak, 1.0)

    def bounds(self, calm_only: bool) -> tuple[float, float] | None:
        rewards = self._calm.rewards if calm_only else self._calm.rewards + self._wild.rewards
        return _bounds(rewards) if rewards else None


class _Stretch:
    def __init__(self) -> None:
        self.rewards: list[Array] = []  # or just their bounds
        self.gains: deque[float] = deque(maxlen=_RUN_UP + 1)  # so far, at each of the last steps

    def add(self, reward: Array, gains: float) -> None:
        self.rewards.append(reward)
        self.gains.append(gains)
        if len(self.rewards) > 256:
            self.rewards = [np.array(_bounds(self.rewards))]


def _bounds(rewards: list[Array]) -> tuple[float, float]:
    found = RewardRange.of(np.concatenate(rewards))
    return found.worst, found.best

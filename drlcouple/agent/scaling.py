"""Running statistics that bring observations and rewards to a size that networks can learn."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import astuple, replace

import numpy as np

from drlcouple.agent.census import Census, in_pieces
from drlcouple.agent.experience import Segment
from drlcouple.agent.rewards import RewardRange
from drlcouple.agent.spec import Spec
from drlcouple.errors import Error
from drlcouple.system.arrays import Array, Arrays, under, within

_CLIP = 10.0  # standard deviations
_WIDEST_RANGE = 20.0  # of rewards, in units
_LONGEST_HORIZON = 1000.0
_MOMENTS = ("observed", "going", "ending")


class Scaling:
    def __init__(self, spec: Spec, gamma: float, enabled: bool = True) -> None:
        self._gamma, self._enabled, self._history = gamma, enabled, spec.history
        if not enabled and any(any(image.frame.offset) for image in spec.symmetries):
            raise Error("task.symmetries shifts an observed value, and that needs agent.scaling")
        self.horizon = 1 / max(1 - gamma, 1 / _LONGEST_HORIZON)  # in steps
        self._census = Census(spec)
        self._refresh()

    def update(self, segments: Sequence[Segment]) -> None:
        self._census.update(segments)
        self._refresh()

    def _refresh(self) -> None:
        moments, self.range = self._census.moments, self._census.range
        channel = np.tile(self._census.channel, self._history)
        deviation = moments.deviation
        self._mean = moments.mean[channel]
        self._gain = np.divide(1, deviation, np.zeros_like(deviation), where=deviation > 0)[channel]
        self.level, self.unit = 0.0, 1.0
        counts, means = moments.number[-2:], moments.mean[-2:]  # going on, and terminating
        if not self._enabled or not counts.any():
            return
        # `level` is the constant value that satisfies Bellman's equation on average.
        share = counts / counts.sum()
        horizon = 1 / max(1 - self._gamma * share[0], 1 / _LONGEST_HORIZON)
        self.level = float(share @ means * horizon)
        # `unit` is how far returns would spread about it if rewards were independent.
        gap = means[0] + self._gamma * self.level - means[1]
        spread = math.sqrt(share @ deviation[-2:] ** 2 + share.prod() * gap**2)
        unit = (spread or abs(float(share @ means)) or 1.0) * math.sqrt(horizon)
        # A prize that few episodes win is in the range before it is in the spread.
        self.unit = max(unit, (self.range.best - self.range.worst) / _WIDEST_RANGE)

    @property
    def standardisation(self) -> tuple[Array, Array, float] | None:
        """What `observations` subtracts, multiplies by and clips at; None if it is off."""
        return (self._mean, self._gain, _CLIP) if self._enabled else None

    def observations(self, raw: Array) -> Array:
        """Standardised, as float32. A channel that has never varied reads zero."""
        if not self._enabled:
            return raw.astype(np.float32)
        rows = raw.reshape(-1, raw.shape[-1])
        scaled = np.empty(rows.shape, np.float32)
        for source, target in zip(in_pieces(rows), in_pieces(scaled), strict=True):
            piece = source - self._mean
            piece *= self._gain
            target[:] = piece.clip(-_CLIP, _CLIP, out=piece)
        return scaled.reshape(raw.shape)

    def rewards(self, raw: Array, final: Array, diverged: Array) -> Array:
        """Rewards for a critic that predicts (value − level) / unit.

        V = r + γV′ becomes v = (r + γ·level − level) / unit + γv′, without the γ terms where
        nothing follows. So the rewards themselves are not shifted, and ending an episode is worth
        exactly what it was.
        """
        if bounds := self._census.bounds:
            raw = raw.clip(bounds.worst, bounds.best)
        forever = self.range.floor * self.horizon
        earned = np.where(diverged, forever, raw + ~final * (self._gamma * self.level))
        return ((earned - self.level) / self.unit).astype(np.float32)

    def spiked(self, raw: Array) -> Array:
        """Which rewards are far worse than any that is believed."""
        bounds = self._census.bounds
        return raw < (bounds.worst if bounds else -math.inf)

    def tame(self, segment: Segment) -> Segment:
        """The run-up to a divergence earns between the floor and the best healthy reward."""
        if segment.end != "diverged" or not self.range:
            return segment
        return replace(segment, rewards=segment.rewards.clip(self.range.floor, self.range.best))

    def state(self) -> Arrays:
        moments = np.split(np.array(self._census.moments), [-2, -1], 1)
        state = dict(zip(_MOMENTS, moments, strict=True))
        state["range"] = np.array(astuple(self.range), np.float64)
        return state | under("census", self._census.state())

    def load(self, state: Arrays) -> None:
        worst, best, terminates = state["range"].tolist()
        moments = np.concatenate([state[name] for name in _MOMENTS], 1)
        known = RewardRange(worst, best, bool(terminates))
        self._census.load(within("census", state), moments, known)
        self._refresh()

"""Running statistics that bring observations and rewards to a size that networks can learn."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import astuple, replace

import numpy as np

from drlcouple.agent.experience import Segment
from drlcouple.agent.rewards import RewardRange
from drlcouple.agent.spec import Spec
from drlcouple.errors import Error
from drlcouple.system.arrays import Array, Arrays

_CLIP = 10.0  # standard deviations
_LONGEST_HORIZON = 1000.0
_CACHED_VALUES = 1 << 15


def _in_pieces(rows: Array) -> Iterator[Array]:
    """Views of a few rows at a time, which stay in the processor's cache."""
    step = _CACHED_VALUES // rows.shape[1] + 1
    return (rows[start : start + step] for start in range(0, len(rows), step))


class Moments:
    """The mean and variance of each channel, in float64, by Chan's pairwise update."""

    def __init__(self, channels: int) -> None:
        self.count = np.zeros(channels)
        self.mean = np.zeros(channels)
        self.variance = np.zeros(channels)

    def update(self, rows: Array, channel: Array) -> None:
        """`channel` says which channel each column of `rows` belongs to."""
        if not rows.size:
            return
        count = len(rows) * np.bincount(channel)
        mean = np.bincount(channel, rows.sum(0, dtype=np.float64)) / count
        centre = mean[channel]
        pieces = (piece - centre for piece in _in_pieces(rows))
        squares = np.bincount(channel, sum(np.einsum("ij,ij->j", piece, piece) for piece in pieces))
        total, shift = self.count + count, mean - self.mean
        self.variance = (
            self.variance * self.count + squares + shift**2 * self.count * count / total
        ) / total
        self.mean = self.mean + shift * count / total
        self.count = total

    @property
    def deviation(self) -> Array:
        """Zero for a channel that varies by no more than rounding."""
        deviation = np.sqrt(self.variance)
        return np.where(deviation > 1e-11 * np.abs(self.mean), deviation, 0.0)


class Scaling:
    def __init__(self, spec: Spec, gamma: float, enabled: bool = True) -> None:
        self._gamma, self._enabled = gamma, enabled
        channels, start = [], 0
        for part in spec.parts:
            channels.append(start + np.arange(part.size) % max(part.channels, 1))
            start += part.channels
        self._channel = np.concatenate(channels)
        self._history = spec.history
        self._images = [symmetry.frame for symmetry in spec.symmetries[1:]]
        if not enabled and any(any(image.offset) for image in self._images):
            raise Error("task.symmetries shifts an observed value, and that needs agent.scaling")
        self._observed = Moments(start)
        self._going, self._ending = Moments(1), Moments(1)  # rewards, by whether they terminate
        self.range = RewardRange()
        self._refresh()

    def update(self, segments: Sequence[Segment]) -> None:
        healthy = [segment for segment in segments if len(segment.healthy_rewards)]
        if not healthy:
            return
        frame, single = len(self._channel), np.zeros(1, int)
        newest = [s.healthy_observations[..., -frame:].reshape(-1, frame) for s in healthy]
        self._observed.update(frames := np.concatenate(newest), self._channel)
        for image in self._images:  # so that the scaled observations have the same symmetry
            self._observed.update(image.apply(frames), self._channel)
        ended = [s.end == "terminated" for s in healthy]
        parts = [
            np.split(s.healthy_rewards, [len(s.healthy_rewards) - e])
            for s, e in zip(healthy, ended, strict=True)
        ]
        for moments, pieces in zip(
            (self._going, self._ending), zip(*parts, strict=True), strict=True
        ):
            rewards = np.concatenate([piece.ravel() for piece in pieces])
            moments.update(rewards[:, None], single)
            self.range |= RewardRange.of(rewards, any(ended))
        self._refresh()

    def _refresh(self) -> None:
        channel = np.tile(self._channel, self._history)
        deviation = self._observed.deviation
        self._mean = self._observed.mean[channel]
        self._gain = np.divide(1, deviation, np.zeros_like(deviation), where=deviation > 0)[channel]
        self.level, self.unit = 0.0, 1.0
        going, ending = self._going, self._ending
        if not self._enabled or not (count := float(going.count[0] + ending.count[0])):
            return
        # `level` is the constant value that satisfies Bellman's equation on average.
        share = np.concatenate([going.count, ending.count]) / count
        means = np.concatenate([going.mean, ending.mean])
        horizon = 1 / max(1 - self._gamma * share[0], 1 / _LONGEST_HORIZON)
        self.level = float(share @ means * horizon)
        # `unit` is how far returns would spread about it if rewards were independent.
        gap = means[0] + self._gamma * self.level - means[1]
        variance = share @ np.concatenate([going.deviation, ending.deviation]) ** 2
        spread = math.sqrt(variance + share.prod() * gap**2)
        self.unit = (spread or abs(float(share @ means)) or 1.0) * math.sqrt(horizon)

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
        for source, target in zip(_in_pieces(rows), _in_pieces(scaled), strict=True):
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
        known = self.range
        if slack := known and 10 * (known.best - known.worst or abs(known.best)):
            # Rewards that are not yet known to be healthy may be the run-up to a divergence.
            raw = raw.clip(known.worst - slack, known.best + slack)
        forever = known.floor / max(1 - self._gamma, 1 / _LONGEST_HORIZON)
        earned = np.where(diverged, forever, raw + ~final * (self._gamma * self.level))
        return ((earned - self.level) / self.unit).astype(np.float32)

    def tame(self, segment: Segment) -> Segment:
        """The run-up to a divergence earns between the floor and the best healthy reward."""
        if segment.end != "diverged" or not self.range:
            return segment
        return replace(segment, rewards=segment.rewards.clip(self.range.floor, self.range.best))

    def _moments(self) -> dict[str, Moments]:
        return {"observed": self._observed, "going": self._going, "ending": self._ending}

    def state(self) -> Arrays:
        state = {
            name: np.array([m.count, m.mean, m.variance]) for name, m in self._moments().items()
        }
        return state | {"range": np.array(astuple(self.range), np.float64)}

    def load(self, state: Arrays) -> None:
        for name, moments in self._moments().items():
            moments.count, moments.mean, moments.variance = state[name]
        worst, best, terminates = state["range"].tolist()
        self.range = RewardRange(worst, best, bool(terminates))
        self._refresh()

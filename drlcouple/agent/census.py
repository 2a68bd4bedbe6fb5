"""What the healthy steps of training have been like, kept apart for the latest episodes.

Whether an episode is a freak shows only beside others, and it may be the first. So each is judged
afresh at every update, and joins the lasting statistics only when it is no longer recent.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterator, Sequence
from dataclasses import astuple

import numpy as np

from drlcouple.agent.experience import Segment
from drlcouple.agent.moments import Moments
from drlcouple.agent.rewards import Extremes, RewardRange
from drlcouple.agent.spec import Spec
from drlcouple.system.arrays import Array, Arrays

_RECENT = 32  # episodes that have ended, or as many as are under way
_TELLING = 16  # steps, before which an episode under way says little about the others
_WILD = 10.0  # times the usual size of an observed value
_CACHED_VALUES = 1 << 15
_EPISODE = np.dtype([(name, float) for name in ("slot", "id", "steps", "open", "worst", "best")])


def in_pieces(rows: Array) -> Iterator[Array]:
    """Views of a few rows at a time, which stay in the processor's cache."""
    step = _CACHED_VALUES // rows.shape[1] + 1
    return (rows[start : start + step] for start in range(0, len(rows), step))


class Census:
    """`moments` has each observed channel, then the rewards that go on, then those that terminate.

    The tables have a row for each recent episode, after one for all the earlier ones.
    """

    def __init__(self, spec: Spec) -> None:
        channels, start = [], 0
        for part in spec.parts:
            channels.append(start + np.arange(part.size) % max(part.channels, 1))
            start += part.channels
        self.channel = np.concatenate(channels)  # of each value of a frame
        self._widths = np.bincount(self.channel, minlength=start)
        self._images = [symmetry.frame for symmetry in spec.symmetries[1:]]
        self.begin(np.zeros((3, start + 2)), RewardRange())

    def begin(self, moments: Array, known: RewardRange) -> None:
        """With these as the earlier episodes' statistics."""
        self._table = moments[:, None].copy()  # (moment, episode, channel)
        self._episodes = np.array([(-1, -1, 0, False, known.worst, known.best)], _EPISODE)
        self._earlier = Extremes().add(known).add(known)
        self._terminates = known.terminates
        self._judge()

    def update(self, segments: Sequence[Segment]) -> None:
        rows = self._rows_of(segments)
        news = np.zeros((len(segments), 3, self._table.shape[2]))
        for segment, row, new in zip(segments, rows, news, strict=True):
            if len(rewards := segment.healthy_rewards):
                self._measure(segment, new)
                episode = self._episodes[row]
                episode["steps"] += len(rewards)
                episode["worst"] = min(episode["worst"], rewards.min())
                episode["best"] = max(episode["best"], rewards.max())
                self._terminates |= segment.end == "terminated"
        todo = np.arange(len(rows))
        while len(todo):  # once, unless an episode comes in several segments
            at, first = np.unique(rows[todo], return_index=True)
            both = np.stack([self._table[:, at], news[todo[first]].swapaxes(0, 1)], 1)
            self._table[:, at], todo = Moments(*both).pooled(), np.delete(todo, first)
        self._judge()

    def _rows_of(self, segments: Sequence[Segment]) -> Array:
        """Adds a row for each new episode."""
        episodes, rows = self._episodes.tolist(), []
        playing = {slot: row for row, (slot, _, _, going, *_) in enumerate(episodes) if going}
        for segment in segments:
            row = playing.pop(segment.slot, 0)
            if not row or episodes[row][1] != segment.episode:
                row = len(episodes)
                episodes.append((segment.slot, segment.episode, 0, False, np.inf, -np.inf))
            if not segment.end:
                playing[segment.slot] = row
            rows.append(row)
        self._episodes = np.array(episodes, _EPISODE)
        self._episodes["open"] = False
        self._episodes["open"][list(playing.values())] = True
        added = np.zeros((3, len(episodes) - self._table.shape[1], self._table.shape[2]))
        self._table = np.concatenate([self._table, added], 1)
        return np.array(rows, int)

    def _measure(self, segment: Segment, moments: Array) -> None:
        channel, rewards = self.channel, segment.healthy_rewards
        frames = segment.healthy_observations[..., -len(channel) :].reshape(-1, len(channel))
        if self._images:  # so that the scaled observations have the same symmetry
            frames = np.concatenate([frames, *(image.apply(frames) for image in self._images)])
        number = len(frames) * self._widths
        mean = np.bincount(channel, frames.sum(0, dtype=np.float64)) / number
        centre = mean[channel]
        pieces = (piece - centre for piece in in_pieces(frames))
        squares = np.bincount(channel, sum(np.einsum("ij,ij->j", piece, piece) for piece in pieces))
        moments[:, :-2] = number, mean, squares / number
        going = len(rewards) - (segment.end == "terminated")
        for column, values in (-2, rewards[:going]), (-1, rewards[going:]):
            if size := values.size:
                average = values.sum(dtype=np.float64) / size
                moments[:, column] = size, average, np.square(values - average).sum() / size

    def _judge(self) -> None:
        episodes, table = self._episodes, self._table
        going, played = episodes["open"] > 0, table[0].any(1)
        witnesses = played & (~going | (episodes["steps"] >= _TELLING))
        witnesses = witnesses if witnesses.any() else played
        moments, excess = Moments(*table).limited(witnesses)
        limited = np.array(moments)
        limited[:, 0] = table[:, 0]  # these were limited in their time
        # A large reward may be a rare prize, but not where the observations ran wild with it.
        credible = witnesses & (excess[:, :-2] <= _WILD).all(1)
        ended = np.flatnonzero(~going)[1:]
        leaving = ended[: -max(_RECENT, int(going.sum()))]
        staying = np.setdiff1d(np.arange(1, len(episodes)), leaving)

        ranges = [RewardRange(*pair) for pair in episodes[["worst", "best"]].tolist()]
        for row in leaving[credible[leaving]]:
            self._earlier = self._earlier.add(ranges[row])
        extremes = functools.reduce(
            Extremes.add, (ranges[row] for row in staying[credible[staying]]), self._earlier
        )
        seen = functools.reduce(operator.or_, ranges, RewardRange(terminates=self._terminates))
        self.bounds = extremes.bounds or seen
        self.range = (seen | extremes.outer).within(self.bounds)
        if self.range:  # for a kind of reward that only one episode has had
            worst, best = self.range.worst, self.range.best
            limited[1, :, -2:] = limited[1, :, -2:].clip(worst, best)
            limited[2, :, -2:] = limited[2, :, -2:].clip(max=(best - worst) ** 2)
        self.moments = Moments(*limited).pooled()

        if len(leaving):
            table[:, 0] = Moments(*limited[:, [0, *leaving]]).pooled()
            episodes[0]["worst"], episodes[0]["best"] = self.range.worst, self.range.best
            self._table, self._episodes = table[:, [0, *staying]], episodes[[0, *staying]]

    def state(self) -> Arrays:
        earlier = self._earlier
        extremes = [*astuple(earlier.outer)[:2], *astuple(earlier.inner)[:2], *earlier.widths]
        episodes = np.array(self._episodes.tolist())
        return {"table": self._table.copy(), "episodes": episodes, "extremes": np.array(extremes)}

    def load(self, state: Arrays, moments: Array, known: RewardRange) -> None:
        """`moments` and `known` are the results as they were saved. An older state has no more."""
        self.begin(moments, known)
        if state:
            self._table = state["table"].copy()
            self._episodes = np.array(list(map(tuple, state["episodes"])), _EPISODE)
            outer, inner, widths = state["extremes"].reshape(3, 2).tolist()
            self._earlier = Extremes(RewardRange(*outer), RewardRange(*inner), tuple(widths))
            self._judge()
        self.moments, self.range = Moments(*moments), known

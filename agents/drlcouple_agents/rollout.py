"""Segments laid side by side as the rows of one batch."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from drlcouple.agent import Scaling
from drlcouple.agent.experience import FINAL_ENDS, Segment
from drlcouple.system.arrays import Array


def _rows(arrays: Sequence[Array]) -> Array:
    return np.concatenate([a.reshape(a.shape[0] * a.shape[1], *a.shape[2:]) for a in arrays])


class Rollout:
    """A row for each transition of each agent, ordered by segment, step and agent.

    Observations and memories have further rows, for what followed each segment. `own[i]` is the
    row of theirs at which transition i was decided, and `following[i]` the one that it led to.
    """

    def __init__(self, segments: Sequence[Segment]) -> None:
        self.segments = segments
        self.observations = _rows([s.observations for s in segments])
        self.memories = _rows([s.memories for s in segments])
        self.actions = _rows([s.actions for s in segments])
        self.log_likelihoods = _rows([s.log_likelihoods for s in segments])
        self.rewards = _rows([s.rewards for s in segments])
        steps, agents = np.array([s.rewards.shape for s in segments]).T
        sizes, rows = steps * agents, np.arange(len(self.rewards))
        last = rows >= (sizes.cumsum() - agents).repeat(sizes)
        self.doomed = np.array([s.end == "diverged" for s in segments]).repeat(sizes)
        self.diverged = last & self.doomed
        self.final = last & np.array([s.end in FINAL_ENDS for s in segments]).repeat(sizes)
        self.versions = np.concatenate([s.versions for s in segments]).repeat(agents.repeat(steps))
        within = (rows - (sizes.cumsum() - sizes).repeat(sizes)) // agents.repeat(sizes)
        self.steps = np.array([s.start for s in segments]).repeat(sizes) + within  # of the episode
        self.own = rows + (agents.cumsum() - agents).repeat(sizes)
        self.following = self.own + agents.repeat(sizes)

    def __len__(self) -> int:
        return len(self.rewards)

    def scaled_rewards(self, scaling: Scaling) -> Array:
        return scaling.rewards(self.rewards, self.final, self.diverged)

    def by_segment(self) -> Iterator[Array]:
        """Each segment's rows, as indices of shape (step, agent)."""
        start = 0
        for segment in self.segments:
            yield start + np.arange(segment.rewards.size).reshape(segment.rewards.shape)
            start += segment.rewards.size

    def by_length(self) -> Iterator[Array]:
        """The same, with all segments of one length side by side."""
        groups = defaultdict(list)
        for rows in self.by_segment():
            groups[len(rows)].append(rows)
        return (np.concatenate(group, 1) for group in groups.values())

    def sequences(self, length: int) -> Array:
        """Runs of consecutive rows of one agent, as (step, sequence), padded with -1."""
        if length == 1:
            return np.arange(len(self))[None]
        pieces = []
        for rows in self.by_segment():
            padded = np.pad(rows, ((0, -len(rows) % length), (0, 0)), constant_values=-1)
            pieces += np.split(padded, len(padded) // length)
        joined = np.concatenate(pieces, 1)
        return joined[(joined >= 0).any(1)]

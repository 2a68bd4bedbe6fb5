"""One version of the weights and scaling, acting on a batch of episodes."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from drlcouple.agent import Policy
from drlcouple.agent.scaling import Scaling
from drlcouple.errors import Error
from drlcouple.system.arrays import Array, Arrays
from drlcouple.task.episode import Decision, Episode

_NOISE_STEPS = 32
_LEAST_ROWS, _MOST_ROWS = 8, 64  # of a tile
_TILE_VALUES = 1 << 14


@dataclass(frozen=True, eq=False)
class Actor:
    version: int
    steps: int  # how many the agent had learned from
    policy: Policy
    scaling: Scaling
    weights: Arrays  # all of the agent's, for checkpoints
    noise_correlation: float

    def decide(self, episodes: Sequence[Episode], slots: int) -> list[Decision]:
        """The last bits of a network's output depend on the batch's size and on the row.

        Given how many `slots` there are, each always has the same row of a batch of the same size,
        whichever other solvers happen to be ready. Pass 0 where those bits do not matter.
        """
        if not slots:
            return self._act(episodes, 0)
        widest = min(slots + -slots % _LEAST_ROWS, _MOST_ROWS)
        groups: dict[tuple[int, int], list[Episode]] = {}  # by tile, and its rows
        for episode in episodes:
            assert episode.observation is not None
            rows = min(widest, _TILE_VALUES // episode.observation.size)
            alone = len(episode.observation) > 1 or rows < 2
            key = (episode.slot, 0) if alone else (episode.slot // rows, rows)
            groups.setdefault(key, []).append(episode)
        decisions: dict[Episode, Decision] = {}
        for (_, rows), members in groups.items():
            decisions.update(zip(members, self._act(members, rows), strict=True))
        return [decisions[episode] for episode in episodes]

    def _act(self, episodes: Sequence[Episode], rows: int) -> list[Decision]:
        """In a tile of that many rows, or if that is 0, in one just large enough."""
        observations, noises, memories = zip(*map(self._inputs, episodes), strict=True)
        scaled = self.scaling.observations(np.concatenate(observations))
        batch = [scaled, np.concatenate(noises), np.concatenate(memories)]
        if rows:
            starts = [episode.slot % rows for episode in episodes]
            ends, places = [start + 1 for start in starts], np.array(starts)
            for index, values in enumerate(batch):
                batch[index] = np.zeros((rows, values.shape[1]), np.float32)
                batch[index][places] = values
        else:
            ends = list(itertools.accumulate(map(len, observations)))
            starts = [0, *ends[:-1]]
        action, likelihood, memory = self.policy.act(*batch)
        if not np.isfinite(action).all():
            raise Error("the policy's action is not finite: try a lower agent.learning_rate")
        return [
            Decision(action[at], likelihood[at], memory[at], self.version)
            for at in map(slice, starts, ends)
        ]

    def _inputs(self, episode: Episode) -> tuple[Array, Array, Array]:
        assert episode.observation is not None
        agents = len(episode.observation)
        if not episode.noise:
            episode.noise = self._draw(episode, (agents, self.policy.noise_size))
        if episode.memory is None:
            episode.memory = np.zeros((agents, self.policy.memory_size), np.float32)
        return episode.observation, episode.noise.pop(), episode.memory

    def _draw(self, episode: Episode, shape: tuple[int, int]) -> list[Array]:
        """The noise of the next few steps, the last first."""
        if episode.plan.purpose != "train":
            return [np.zeros(shape, np.float32)] * _NOISE_STEPS
        noise = episode.rng.standard_normal((1 + _NOISE_STEPS, math.prod(shape)), np.float32)
        if episode.latest_noise is not None:
            noise[0] = episode.latest_noise
        kept = self.noise_correlation
        # A matrix product would wake NumPy's threads, which then spin on the solvers' cores.
        noise = np.einsum("ij,jk->ik", _smoothing(kept), noise) if kept else noise[1:]
        episode.latest_noise = noise[-1]
        return list(noise.reshape(_NOISE_STEPS, *shape)[::-1])


@functools.cache
def _smoothing(kept: float) -> Array:
    """x[t] = kept·x[t − 1] + √(1 − kept²)·w[t], as a matrix on x[0], w[1], w[2], …"""
    age = np.arange(1, 1 + _NOISE_STEPS)[:, None] - np.arange(1 + _NOISE_STEPS)
    matrix = np.where(age >= 0, kept ** np.abs(age), 0).astype(np.float32)
    matrix[:, 1:] *= math.sqrt(1 - kept**2)
    return matrix

"""One version of the weights and scaling, as a controller."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from drlcouple.agent import Policy
from drlcouple.agent.algorithm import restrained_share
from drlcouple.agent.scaling import Scaling
from drlcouple.errors import Error
from drlcouple.system.arrays import Array, Arrays
from drlcouple.task.actions import controls_for
from drlcouple.task.episode import Decision, Episode, Sample

_NOISE_STEPS = 32
_LEAST_ROWS, _MOST_ROWS = 8, 64  # of a tile
_TILE_VALUES = 1 << 14


class _Exploration(NamedTuple):
    noise: Iterator[Array]
    restraint: float


@dataclass(frozen=True, eq=False)
class Actor:
    version: int
    steps: int  # how many the agent had learned from
    policy: Policy
    scaling: Scaling
    weights: Arrays  # all of the agent's, for checkpoints
    noise_correlation: float
    neutral: tuple[float, ...] = ()  # the continuous actions that do nothing

    def draw_restraint(self, rng: np.random.Generator) -> float:
        """A training episode's factor on its continuous actions. Small ones are the likelier."""
        share = restrained_share(self.policy)
        return rng.random() ** 3 if share and rng.random() < share else 1.0

    def restrain(self, action: Array, factor: float) -> Array:
        if factor == 1:
            return action
        action, size = action.copy(), len(self.neutral)
        action[:, :size] = self.neutral + factor * (action[:, :size] - self.neutral)
        return action

    def decide(self, episodes: Sequence[Episode]) -> dict[Episode, Decision]:
        """The last bits of a network's output depend on the batch's size and on the row.

        Where a run must repeat, each slot always has the same row of a batch of the same size,
        whichever other solvers happen to be ready.
        """
        if not (slots := episodes[0].slots):
            return self._act(episodes, 0)
        widest = min(slots + -slots % _LEAST_ROWS, _MOST_ROWS)
        groups: dict[tuple[int, int], list[Episode]] = {}  # by tile, and its rows
        for episode in episodes:
            observation = episode.latest.observation
            rows = min(widest, _TILE_VALUES // observation.size)
            alone = len(observation) > 1 or rows < 2
            key = (episode.slot, 0) if alone else (episode.slot // rows, rows)
            groups.setdefault(key, []).append(episode)
        decisions: dict[Episode, Decision] = {}
        for (_, rows), members in groups.items():
            decisions |= self._act(members, rows)
        return decisions

    def _act(self, episodes: Sequence[Episode], rows: int) -> dict[Episode, Decision]:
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
        samples = []
        for episode, before, at in zip(episodes, memories, map(slice, starts, ends), strict=True):
            taken = self.restrain(action[at], episode.controller_state.restraint)
            samples.append(Sample(taken, likelihood[at], before, memory[at], self.version))
        layouts = [episode.declaration.actions for episode in episodes]
        controls = controls_for(layouts, [sample.action for sample in samples])
        return dict(zip(episodes, map(Decision, controls, samples), strict=True))

    def _inputs(self, episode: Episode) -> tuple[Array, Array, Array]:
        step = episode.latest
        agents = len(step.observation)
        if episode.controller_state is None:
            episode.controller_state = self._exploration(episode, (agents, self.policy.noise_size))
        noise = episode.controller_state.noise
        if sample := step.decision.sample:
            return step.observation, next(noise), sample.next_memory
        blank = np.zeros((agents, self.policy.memory_size), np.float32)
        return step.observation, next(noise), blank

    def _exploration(self, episode: Episode, shape: tuple[int, int]) -> _Exploration:
        if not episode.plan.learning:
            return _Exploration(itertools.repeat(np.zeros(shape, np.float32)), 1.0)
        noise = _correlated(episode.rng, shape, self.noise_correlation)
        return _Exploration(noise, self.draw_restraint(episode.rng))


def _correlated(rng: np.random.Generator, shape: tuple[int, int], kept: float) -> Iterator[Array]:
    latest = None
    while True:
        noise = rng.standard_normal((1 + _NOISE_STEPS, math.prod(shape)), np.float32)
        if latest is not None:
            noise[0] = latest
        # A matrix product would wake NumPy's threads, which then spin on the solvers' cores.
        noise = np.einsum("ij,jk->ik", _smoothing(kept), noise) if kept else noise[1:]
        latest = noise[-1]
        yield from noise.reshape(_NOISE_STEPS, *shape)


@functools.cache
def _smoothing(kept: float) -> Array:
    """x[t] = kept·x[t − 1] + √(1 − kept²)·w[t], as a matrix on x[0], w[1], w[2], …"""
    age = np.arange(1, 1 + _NOISE_STEPS)[:, None] - np.arange(1 + _NOISE_STEPS)
    matrix = np.where(age >= 0, kept ** np.abs(age), 0).astype(np.float32)
    matrix[:, 1:] *= math.sqrt(1 - kept**2)
    return matrix

"""One version of the weights and scaling, acting on a batch of episodes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from drlcouple.agent import Policy
from drlcouple.episode import Decision, Episode
from drlcouple.errors import Error
from drlcouple.protocol import Array, Arrays
from drlcouple.scaling import Scaling

_TILE_ROWS = 16
_TILE_VALUES = 1 << 14


@dataclass(frozen=True, eq=False)
class Actor:
    version: int
    steps: int  # how many the agent had learned from
    policy: Policy
    scaling: Scaling
    weights: Arrays  # all of the agent's, for checkpoints
    noise_correlation: float

    def decide(self, episodes: Sequence[Episode], tiled: bool) -> list[Decision]:
        """The last bits of a network's output depend on the batch's size and on the row.

        With `tiled`, a slot always has the same row of a batch of the same size, so that its
        actions do not depend on which other solvers happened to be ready.
        """
        inputs = [self._inputs(episode) for episode in episodes]
        if not tiled:
            ends = np.cumsum([len(observation) for observation, _, _ in inputs]).tolist()
            batch = [np.concatenate(column) for column in zip(*inputs, strict=True)]
            return self._act(batch, list(map(slice, [0, *ends], ends)))
        tiles: dict[tuple[int, int], list[int]] = {}
        decisions: dict[int, Decision] = {}
        for index, (episode, (observation, _, _)) in enumerate(zip(episodes, inputs, strict=True)):
            rows = min(_TILE_ROWS, _TILE_VALUES // observation.size)
            if len(observation) > 1 or rows < 2:
                [decisions[index]] = self._act(inputs[index], [slice(None)])
            else:
                tiles.setdefault((episode.slot // rows, rows), []).append(index)
        for (_, rows), members in tiles.items():
            places = [slice(row := episodes[i].slot % rows, row + 1) for i in members]
            batch = [np.zeros((rows, a.shape[1]), np.float32) for a in inputs[members[0]]]
            for index, place in zip(members, places, strict=True):
                for column, value in zip(batch, inputs[index], strict=True):
                    column[place] = value
            decisions |= zip(members, self._act(batch, places), strict=True)
        return [decisions[index] for index in range(len(episodes))]

    def _inputs(self, episode: Episode) -> tuple[Array, Array, Array]:
        assert episode.observation is not None
        agents = len(episode.observation)
        shape = (agents, self.policy.noise_size)
        if episode.plan.purpose == "train":
            noise = episode.rng.standard_normal(shape, np.float32)
            if (kept := self.noise_correlation) and episode.noise is not None:
                noise = kept * episode.noise + math.sqrt(1 - kept**2) * noise
            episode.noise = noise
        else:
            noise = np.zeros(shape, np.float32)
        if episode.memory is None:
            episode.memory = np.zeros((agents, self.policy.memory_size), np.float32)
        return self.scaling.observations(episode.observation), noise, episode.memory

    def _act(self, batch: Sequence[Array], places: Sequence[slice]) -> list[Decision]:
        action, likelihood, memory = self.policy.act(*batch)
        if not np.isfinite(action).all():
            raise Error("the policy's action is not finite: try a lower agent.learning_rate")
        return [Decision(action[at], likelihood[at], memory[at], self.version) for at in places]

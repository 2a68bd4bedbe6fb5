"""A ring of raw transitions, with n-step returns, and optional priorities and memories."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from drlcouple.agent import Scaling
from drlcouple.system.arrays import Array, Arrays
from drlcouple_agents.hazard import Hazard
from drlcouple_agents.rollout import Rollout

_LARGEST_BYTES = 4 << 30
_BLOCK = 64


class Sample(NamedTuple):
    """Scaled as of now. The target is `reward + discount * value(following)`."""

    observation: Array
    action: Array
    reward: Array
    discount: Array
    following: Array
    doomed: Array


class Stretch(NamedTuple):
    """The consecutive observations about each row of a sample, for a policy with a memory."""

    observations: Array  # (step, row, …); those past `following` are padding
    memory: Array  # before the first step
    own: Array  # at which step the sample's observation stands
    following: Array  # and at which its `following`


class Priorities:
    """Draws rows in proportion to their priority: first a block of rows, then a row within it."""

    def __init__(self, capacity: int) -> None:
        self._values = np.zeros((capacity // _BLOCK + 1, _BLOCK))
        self._sums = np.zeros(len(self._values))
        self._used = 0  # blocks
        self.highest = 1.0

    def set(self, rows: Array, priorities: Array | float) -> None:
        self._values.flat[rows] = priorities
        blocks = rows // _BLOCK
        self._used = max(self._used, int(blocks.max()) + 1)
        self._sums[blocks] = self._values[blocks].sum(1)
        self.highest = max(self.highest, float(np.max(priorities)))

    def draw(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Rows, and their priorities."""
        totals = self._sums[: self._used].cumsum()
        blocks = totals.searchsorted((1 - rng.random(count)) * totals[-1])
        within = self._values[blocks].cumsum(1)
        columns = (within < (1 - rng.random((count, 1))) * within[:, -1:]).sum(1)
        return blocks * _BLOCK + columns, self._values[blocks, columns]

    def state(self, rows: int) -> Arrays:
        return {"values": self._values.ravel()[:rows], "highest": np.array(self.highest)}

    def load_state(self, state: Arrays) -> None:
        self.set(np.arange(len(state["values"])), state["values"])
        self.highest = float(state["highest"])


class Replay:
    """Transitions have serial numbers, and number n lives in row n modulo the capacity."""

    def __init__(self, capacity: int) -> None:
        self.capacity, self.added = capacity, 0
        self.keeps_memories = False  # which `stretch` needs
        self._columns: Arrays = {}
        self._latest: dict[int, tuple[int, Array]] = {}  # by slot: episode, serial of each agent

    def _allocate(self, example: Arrays) -> None:
        """The system gives memory only as rows are written."""
        remembered = example["memory"][0].nbytes if self.keeps_memories else 0
        most = _LARGEST_BYTES // (2 * example["observation"][0].nbytes + remembered)
        self.capacity = max(1, min(self.capacity, most))
        self._columns = {
            name: np.zeros((self.capacity, *like.shape[1:]), like.dtype)
            for name, like in example.items()
        }

    def state(self) -> Arrays:
        rows = {name: column[: len(self)] for name, column in self._columns.items()}
        return rows | {"added": np.array(self.added)}

    def load_state(self, state: Arrays) -> None:
        self.added = int(state["added"])
        if self.added:
            self._allocate({name: rows for name, rows in state.items() if name != "added"})
            for name, column in self._columns.items():
                column[: len(self)] = state[name]

    def __len__(self) -> int:
        return min(self.added, self.capacity)

    def add(self, rollout: Rollout) -> Array:
        """Returns the rows that were written."""
        successor = np.full(len(rollout), -1)  # the same agent's next transition, if it is known
        predecessor = successor.copy()
        for segment, at in zip(rollout.segments, rollout.by_segment(), strict=True):
            successor[at[:-1]], predecessor[at[1:]] = self.added + at[1:], self.added + at[:-1]
            episode, earlier = self._latest.get(segment.slot, (-1, at[0]))
            if episode == segment.episode:
                predecessor[at[0]] = earlier
                kept = earlier >= self.added - self.capacity
                rows = earlier[kept] % self.capacity
                self._columns["successor"][rows] = self.added + at[0][kept]
            self._latest[segment.slot] = segment.episode, self.added + at[-1]
        values = {
            "observation": rollout.observations[rollout.own],
            "following": rollout.observations[rollout.following],
            "action": rollout.actions,
            "reward": rollout.rewards,
            "final": rollout.final,
            "diverged": rollout.diverged,
            "step": rollout.steps,
            "successor": successor,
        }
        if self.keeps_memories:
            values |= {"memory": rollout.memories[rollout.own], "predecessor": predecessor}
        if not self._columns:
            self._allocate(values)
        rows = (self.added + np.arange(len(rollout)))[-self.capacity :] % self.capacity
        for name, value in values.items():
            self._columns[name][rows] = value[-self.capacity :]
        self.added += len(rollout)
        return rows

    def sample(
        self, rows: Array, steps: int, gamma: float, scaling: Scaling, hazard: Hazard | None = None
    ) -> Sample:
        """Look up to `steps` ahead. A time limit shortens the look, and is bootstrapped through."""
        columns, last = self._columns, rows
        reward, discount = np.zeros(len(rows), np.float32), np.ones(len(rows), np.float32)
        going, spiked = np.ones(len(rows), bool), np.zeros(len(rows), bool)
        for step in range(steps):
            if step:
                successor = columns["successor"][last]
                going = successor >= 0
                last = np.where(going, successor % self.capacity, last)
            final = columns["final"][last]
            earned = scaling.rewards(columns["reward"][last], final, columns["diverged"][last])
            if hazard and hazard.cause:
                names = "observation", "action", "step", "diverged"
                earned -= hazard.costs(*(columns[name][last] for name in names))
            reward += np.where(going, discount * earned, 0)
            spiked |= scaling.spiked(columns["reward"][last])
            discount = np.where(going, np.where(final, 0, discount * gamma), discount)
        return Sample(
            scaling.observations(columns["observation"][rows]),
            columns["action"][rows],
            reward,
            discount,
            scaling.observations(columns["following"][last]),
            columns["diverged"][last] | spiked,
        )

    def stretch(self, rows: Array, back: int, ahead: int, scaling: Scaling) -> Stretch:
        """Up to `back` steps before each row, as far as the ring still has its episode.

        After the row come the steps that `sample` covers when it looks `ahead`.
        """
        columns, first, own = self._columns, rows, np.zeros(len(rows), int)
        for _ in range(back):
            predecessor = columns["predecessor"][first]
            if not (kept := predecessor >= self.added - len(self)).any():
                break
            first, own = np.where(kept, predecessor % self.capacity, first), own + kept
        chain, following = [first], np.ones(len(rows), int)
        while True:
            successor = columns["successor"][chain[-1]]
            if not (going := (successor >= 0) & (following < own + ahead)).any():
                break
            chain.append(np.where(going, successor % self.capacity, chain[-1]))
            following += going
        raw = np.concatenate([columns["observation"][first][None], columns["following"][chain]])
        return Stretch(scaling.observations(raw), columns["memory"][first], own, following)

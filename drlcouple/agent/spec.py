"""The shape of a learning problem: all that an agent knows of a solver and its task."""

from __future__ import annotations

import math

import numpy as np
from msgspec import Struct

from drlcouple.system.arrays import Array


class Part(Struct, frozen=True):
    """One observed array of one agent. A field's last axis counts its channels."""

    name: str
    shape: tuple[int, ...]
    field: bool = False

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def channels(self) -> int:
        """How many values are scaled apart. A field with one axis has one channel."""
        if not self.field:
            return self.size
        return self.shape[-1] if len(self.shape) > 1 else 1


class Shuffle(Struct, frozen=True):
    """Value i of a vector's image is `sign[i] * vector[index[i]] + offset[i]`."""

    index: tuple[int, ...]
    sign: tuple[int, ...]
    offset: tuple[float, ...]

    @classmethod
    def identity(cls, size: int) -> Shuffle:
        return cls(tuple(range(size)), (1,) * size, (0.0,) * size)

    def apply(self, rows: Array) -> Array:
        return np.asarray(rows[..., self.index] * np.array(self.sign) + np.array(self.offset))


class Symmetry(Struct, frozen=True):
    """A sign of −1 on a choice reverses the order of its values."""

    frame: Shuffle
    action: Shuffle


class Spec(Struct, frozen=True):
    """One agent's observation and action, both flat vectors.

    The observation is `history` frames, oldest first, each holding `parts` in order. The action is
    a value in [-1, 1] for each entry of `neutral`, then an index for each entry of `choices`.
    """

    parts: tuple[Part, ...]
    history: int
    neutral: tuple[float, ...]
    choices: tuple[int, ...]
    symmetries: tuple[Symmetry, ...] = ()  # a whole group, or none

    @property
    def continuous(self) -> int:
        return len(self.neutral)

    @property
    def action_size(self) -> int:
        return self.continuous + len(self.choices)

    @property
    def observation_size(self) -> int:
        return self.history * sum(part.size for part in self.parts)

"""Makes a network respect the task's symmetries, by averaging it over all mirror images."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from drlcouple.agent import Shuffle, Spec

# How a network's outputs change when the action does: (where each comes from, its sign).
Rule = Callable[[Spec, Shuffle], tuple[Sequence[int], Sequence[int]]]


def like_value(spec: Spec, action: Shuffle) -> tuple[Sequence[int], Sequence[int]]:
    return [0], [1]


def like_action(spec: Spec, action: Shuffle) -> tuple[Sequence[int], Sequence[int]]:
    """The continuous actions, then a score for each value of each choice."""
    split, starts = spec.continuous, np.cumsum([spec.continuous, *spec.choices]).tolist()
    index = list(action.index[:split])
    for source, sign in zip(action.index[split:], action.sign[split:], strict=True):
        index += range(starts[source - split], starts[source - split + 1])[::sign]
    return index, [*action.sign[:split], *[1] * sum(spec.choices)]


class Images(nn.Module):
    """Follows each row with its other images. Without symmetries it changes nothing."""

    index: Tensor
    sign: Tensor

    def __init__(self, shuffles: Sequence[tuple[Sequence[int], Sequence[int]]]) -> None:
        super().__init__()
        self.count = max(len(shuffles), 1)
        index, sign = (torch.tensor([pair[i] for pair in shuffles]).flatten() for i in (0, 1))
        self.register_buffer("index", index, persistent=False)
        self.register_buffer("sign", sign.float(), persistent=False)

    @classmethod
    def of_observations(cls, spec: Spec) -> Images:
        """Scaling takes out the offsets, since its statistics pool all images."""
        shuffles = []
        for frame in (symmetry.frame for symmetry in spec.symmetries):
            starts = range(0, spec.observation_size, len(frame.index))
            index = [start + at for start in starts for at in frame.index]
            shuffles.append((index, frame.sign * spec.history))
        return cls(shuffles)

    @classmethod
    def by(cls, rule: Rule, spec: Spec) -> Images:
        return cls([rule(spec, symmetry.action) for symmetry in spec.symmetries])

    def forward(self, rows: Tensor) -> Tensor:
        if self.count == 1:
            return rows
        return (rows.index_select(1, self.index) * self.sign).view(-1, rows.shape[1])


class Mean(nn.Module):
    """Mirrors the outputs for each image back, and averages them."""

    index: Tensor
    weight: Tensor

    def __init__(self, rule: Rule, spec: Spec) -> None:
        super().__init__()
        images = Images.by(rule, spec)
        self._count = images.count
        back = images.index.view(self._count, -1).argsort(1)
        index = (back + back.shape[1] * torch.arange(self._count)[:, None]).flatten()
        self.register_buffer("index", index, persistent=False)
        self.register_buffer("weight", images.sign[index] / self._count, persistent=False)

    def forward(self, outputs: Tensor) -> Tensor:
        mirrored = outputs.view(-1, len(self.index)).index_select(1, self.index) * self.weight
        return mirrored.view(-1, self._count, outputs.shape[1]).sum(1)

"""A policy's memory of its episode."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn

from drlcouple.agent import Spec
from drlcouple_agents.policy import Policy
from drlcouple_agents.symmetry import Images

MEMORY, SEQUENCE_STEPS = 64, 16  # the defaults of every algorithm that takes an LSTM


class Recurrent(Policy):
    """With `network = "lstm"`, an LSTM over observations gives `recalled` further inputs."""

    def __init__(self, spec: Spec, settings: Any) -> None:
        super().__init__()
        self.recalled = settings.memory if settings.network == "lstm" else 0
        self._images = Images.of_observations(spec)
        self.memory_size = 2 * self.recalled * self._images.count
        if self.recalled:
            self.lstm = nn.LSTM(spec.observation_size, self.recalled)

    def recall(self, observations: Tensor, memory: Tensor) -> tuple[tuple[Tensor, ...], Tensor]:
        """For (step, row, …) observations: the networks' extra input, and the last memory."""
        if not self.recalled:
            return (), memory
        # Each mirror image has a memory of its own.
        steps, _, size = observations.shape
        images = self._images.forward(observations.flatten(0, 1)).view(steps, -1, size)
        halves = memory.reshape(1, -1, 2 * self.recalled).chunk(2, 2)
        outputs, state = self.lstm(images, tuple(half.contiguous() for half in halves))
        return (outputs.flatten(0, 1),), torch.cat(state, 2).view(-1, self.memory_size)

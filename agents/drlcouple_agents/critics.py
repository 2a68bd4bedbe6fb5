"""Action values for continuous controls."""

from __future__ import annotations

from typing import Any

import torch
from msgspec.structs import replace
from torch import Tensor, nn

from drlcouple.agent import Problem
from drlcouple.errors import Error
from drlcouple_agents.networks import Network
from drlcouple_agents.offpolicy import Batch
from drlcouple_agents.symmetry import Images, like_action, like_value


class Critics(nn.Module):
    """Independent estimates of Q. Layer normalisation keeps them sane on actions never tried."""

    def __init__(self, problem: Problem, settings: Any, count: int) -> None:
        super().__init__()
        if problem.spec.choices:
            raise Error(
                f"{settings.algo} needs continuous controls: for a Choice, or with task.levels, "
                "use ppo or dqn"
            )
        # Without a hidden layer, Q would be linear in the action.
        settings = replace(settings, hidden=settings.hidden or (64,))
        options: dict[str, Any] = {"extra": problem.spec.continuous, "norm": settings.layer_norm}
        self.images = Images.by(like_action, problem.spec)
        self.networks = nn.ModuleList(
            Network(problem, settings, 1, start=[0.0], symmetry=like_value, **options)
            for _ in range(count)
        )

    def forward(self, observation: Tensor, action: Tensor, count: int | None = None) -> Tensor:
        """Shape (row, critic), from the first `count` critics."""
        action, networks = self.images.forward(action), list(self.networks)[:count]
        return torch.cat([network.forward(observation, action) for network in networks], 1)

    def fit(self, batch: Batch, future: Tensor) -> tuple[Tensor, Tensor]:
        """The loss against the value `future` of what followed, and each row's error."""
        target = batch.reward + batch.discount * future
        error = self.forward(batch.observation, batch.action) - target[:, None]
        # Squared, the penalty for one stray blow-up would bend the values of all that is near it.
        size = error.abs()
        losses = torch.where((batch.doomed[:, None] > 0) & (size > 1), 2 * size - 1, error.square())
        return (batch.weight @ losses).sum() / len(error), size.detach().mean(1)

"""Proximal policy optimisation (Schulman et al. 2017), also from the last few rollouts.

Reusing them follows Queeney et al. (2021). It adds no gradient steps, but gives each of them, and
above all the critic, more to go on.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np
import torch

from drlcouple.agent import Problem, Segment
from drlcouple.system.arrays import Arrays, under, within
from drlcouple.system.schema import CountOrAuto, Positive
from drlcouple_agents.onpolicy import ONE_STEP_DEFAULTS, Batch, OnPolicy, OnPolicySettings
from drlcouple_agents.recent import Aged, Recent

_SMALLEST_BATCH, _LARGEST_BATCH = 100, 1024
_USUAL_EPOCHS, _USUAL_STEPS = 10, 300
_USUAL_REUSE = 4  # with choices alone it gains nothing, and loses on CartPole


class PPOSettings(OnPolicySettings, frozen=True):
    batch_size: CountOrAuto = 0
    epochs: CountOrAuto = 0
    reuse: CountOrAuto = 0
    clip: Positive = 0.2
    max_kl: Positive = 0.05

    free_on_resume = OnPolicySettings.free_on_resume | {"batch_size"}
    one_step_defaults = ONE_STEP_DEFAULTS | {
        "learning_rate": 1.5e-3,
        "noise_learning_rate": 0.04,
        "clip": 0.5,
        "max_kl": 1.0,
        "reuse": 2,
    }


class PPO(OnPolicy):
    Settings = PPOSettings
    settings: PPOSettings

    def __init__(self, problem: Problem, settings: PPOSettings) -> None:
        super().__init__(problem, settings)
        self._recent = Recent(settings.reuse or (_USUAL_REUSE if self.spec.continuous else 1))

    def experience(self, segments: Sequence[Segment]) -> list[Aged]:
        return self._recent.add(segments)

    def update(self, batch: Batch) -> dict[str, float]:
        settings, with_policy, new_rows = self.settings, True, self._recent.new_rows
        usual = min(max(new_rows // 4, _SMALLEST_BATCH), _LARGEST_BATCH)
        size = min(settings.batch_size or usual, new_rows)
        steps, pieces = round(new_rows / size), self.minibatches(batch, size)
        for _ in range(settings.epochs or min(_USUAL_EPOCHS, -(-_USUAL_STEPS // steps))):
            results = [self._step(piece, with_policy) for piece in itertools.islice(pieces, steps)]
            kl, value_loss = np.mean(results, 0).tolist()
            # Once the policy has moved far enough, only the critic goes on learning.
            with_policy = with_policy and kl < settings.max_kl
        return {"kl": kl, "value_loss": value_loss}

    def _step(self, batch: Batch, with_policy: bool) -> tuple[float, float]:
        rows, clip, kl = self.rows(batch, with_policy), self.settings.clip, 0.0
        loss = value_loss = self.value_loss(rows)
        if with_policy:
            log_ratio, penalty = self.weigh(rows)
            ratio = log_ratio.exp()
            clipped = ratio.clamp(1 - clip, 1 + clip)
            gain = rows.share @ torch.minimum(ratio * rows.advantage, clipped * rows.advantage)
            loss = loss + penalty - gain
            kl = (rows.share @ (ratio.detach() - 1 - log_ratio.detach())).item()
        self.descend(loss)
        return kl, value_loss.item()

    def state(self) -> Arrays:
        return super().state() | under("recent", self._recent.state())

    def load_state(self, state: Arrays) -> None:
        super().load_state(state)
        self._recent.load_state(within("recent", state))

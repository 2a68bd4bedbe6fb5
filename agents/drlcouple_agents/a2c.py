"""One plain policy-gradient step for each rollout: VPG, and A2C (Mnih et al. 2016)."""

from __future__ import annotations

from typing import ClassVar, Literal

from msgspec.structs import replace

from drlcouple.agent import AgentSettings
from drlcouple.errors import Error
from drlcouple.system.schema import Count, Fraction, Positive
from drlcouple_agents.onpolicy import ONE_STEP_DEFAULTS, Batch, OnPolicy, OnPolicySettings

_ONE_STEP_DEFAULTS = ONE_STEP_DEFAULTS | {"learning_rate": 5e-3, "noise_learning_rate": 0.2}


class VPGSettings(OnPolicySettings, frozen=True):
    learning_rate: Positive = 3e-3
    gae_lambda: Fraction = 1.0  # whole returns, with the critic as their baseline
    critic_steps: Count = 20

    one_step_defaults = _ONE_STEP_DEFAULTS


class A2CSettings(OnPolicySettings, frozen=True):
    """Rollouts are short, so returns lean on the critic after a few steps."""

    critic_steps: Count = 1

    one_step_defaults = _ONE_STEP_DEFAULTS

    def for_solvers(self, count: int) -> AgentSettings:
        return replace(self, rollout_steps=self.rollout_steps or max(32, 8 * count))


class A3CSettings(A2CSettings, frozen=True):
    mode: Literal["sync", "async"] = "async"


class A2C(OnPolicy):
    Settings: ClassVar[type[OnPolicySettings]] = A2CSettings

    def update(self, batch: Batch) -> dict[str, float]:
        rows = self.rows(batch)
        value_loss = self.value_loss(rows)
        self.descend(value_loss + self.policy_loss(rows))
        if more := self.settings.critic_steps - 1:
            self.fit_critic(rows, more)
        return {"value_loss": value_loss.item()}


class A3C(A2C):
    Settings = A3CSettings

    @classmethod
    def check(cls, settings: A3CSettings) -> None:
        super().check(settings)
        if settings.mode != "async":
            raise Error("a3c is a2c in async mode: pass --mode async, or use a2c")


class VPG(A2C):
    Settings = VPGSettings

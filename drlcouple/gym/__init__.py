"""Gymnasium, both ways: a case as an environment, and an environment as a solver."""

from drlcouple.gym.views import CoupledEnv, CoupledVectorEnv

__all__ = ["CoupledEnv", "CoupledVectorEnv"]

"""Advantage estimation."""

from __future__ import annotations

import numpy as np

from drlcouple.system.arrays import Array


def advantages(
    rewards: Array, values: Array, final: Array, traces: Array, gamma: float, lam: float
) -> Array:
    """Generalised advantages of T consecutive steps; `values` has T + 1 entries.

        δ[t] = r[t] + γ V[t+1] − V[t], without V[t+1] where `final`
        A[t] = δ[t] + γ λ c[t+1] A[t+1]

    The trace c is 1 on-policy. For a stale action it is min(1, π/μ), as in V-trace.
    """
    result: Array = rewards + gamma * np.where(final, 0, values[1:]) - values[:-1]
    carried = gamma * lam * traces
    for step in range(len(result) - 2, -1, -1):
        result[step] += carried[step + 1] * result[step + 1]
    return result

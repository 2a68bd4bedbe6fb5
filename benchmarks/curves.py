"""Learning curves of the cylinder, averaged over seeds."""

import math
from collections.abc import Sequence

import numpy as np

from benchmarks.jets import Snapshot, episode_return
from drlcouple.system.arrays import Array


def mean_curve(runs: Sequence[Sequence[Snapshot]], reynolds: float = 100.0) -> tuple[Array, Array]:
    """Steps, and what the deterministic policy's return has gained over no control."""
    count = min(map(len, runs))
    points = [[(s.steps, episode_return(s.controller, reynolds)) for s in r[:count]] for r in runs]
    steps, returns = np.mean(points, axis=0).T
    return steps, returns - episode_return(lambda probes: 0.0, reynolds)


def steps_to(gain: float, steps: Array, gains: Array) -> float:
    """Where the curve first reaches `gain`, between its points."""
    reached = np.flatnonzero(gains >= gain)
    if not len(reached):
        return math.inf
    around = slice(max(reached[0] - 1, 0), reached[0] + 1)
    return float(np.interp(gain, gains[around], steps[around]))

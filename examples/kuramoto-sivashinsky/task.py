"""Steer the chaos to the unstable steady state with three waves, E3."""

from collections.abc import Mapping

import numpy as np
from equation import Field, steady_state

TARGET = steady_state(waves=3, amplitude=2.5)


def distance(u: Field) -> Field:
    """The root mean square of u − TARGET, over the last axis."""
    return np.asarray(np.sqrt(np.mean((u - TARGET) ** 2, axis=-1)))


def reward(signals: Mapping[str, Field], controls: Mapping[str, Field]) -> float:
    return -float(distance(signals["u"]))

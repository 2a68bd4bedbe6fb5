"""Steer the chaos to the unstable steady state with three waves, E3."""

from collections.abc import Mapping

import numpy as np
from equation import Field, steady_state

Arrays = Mapping[str, Field]

TARGET = steady_state(waves=3, amplitude=2.5)


def distance(u: Field) -> Field:
    """The root mean square of u − TARGET, over the last axis."""
    return np.asarray(np.sqrt(np.mean((u - TARGET) ** 2, axis=-1)))


def reward(signals: Arrays, controls: Arrays) -> float:
    return -float(distance(signals["u"]))


def mirror(signals: Arrays, controls: Arrays) -> tuple[Arrays, Arrays]:
    """u(x) → −u(−x) leaves the equation and the target as they are."""
    return {"u": _reflected(signals["u"])}, {"amplitudes": _reflected(controls["amplitudes"])}


def _reflected(values: Field) -> Field:
    """They are evenly spaced round the ring, from x = 0."""
    return -np.roll(values[::-1], 1)

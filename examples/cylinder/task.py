"""Rabault's reward: less drag, without steering the wake to one side."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

Arrays = Mapping[str, NDArray[np.float64]]

UNCONTROLLED_DRAG = 3.205  # the mean Cd at Re = 100


def reward(signals: Arrays, controls: Arrays) -> float:
    return float(UNCONTROLLED_DRAG - signals["drag"] - 0.2 * abs(signals["lift"]))

"""Hold every chip at its design temperature."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

Arrays = Mapping[str, NDArray[np.float64]]


DESIGN_TEMPERATURE = 1.18  # where the chips settle under their mean load, with every cooler at 1


def reward(signals: Arrays, controls: Arrays) -> float:
    return -float(np.abs(signals["chips"] - DESIGN_TEMPERATURE).mean())

"""The flow's mirror image about the cylinder's axis. The channel is within 5% of symmetric."""

from collections.abc import Mapping

import numpy as np
from geometry import CENTRE, Array, probes

Arrays = Mapping[str, Array]

_POINTS = probes() - CENTRE
OPPOSITE = np.abs(_POINTS[:, None] * [1, -1] - _POINTS).sum(2).argmin(1)  # of each probe


def mirror(signals: Arrays, controls: Arrays) -> tuple[Arrays, Arrays]:
    return {"p": signals["p"][OPPOSITE]}, {"jet": -controls["jet"]}

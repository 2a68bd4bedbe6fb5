"""The flow's mirror image about the cylinder's axis. The channel is within 5% of symmetric."""

from collections.abc import Mapping

import numpy as np
from geometry import CENTRE, Array, probes

Arrays = Mapping[str, Array]

_X, _Y = (probes() - CENTRE).round(9).T
OPPOSITE = np.lexsort((-_Y, _X))[np.lexsort((_Y, _X)).argsort()]  # each probe's mirror image


def mirror(signals: Arrays, controls: Arrays) -> tuple[Arrays, Arrays]:
    return {"p": signals["p"][OPPOSITE]}, {"jet": -controls["jet"]}

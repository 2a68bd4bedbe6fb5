"""The flow's mirror image about the cylinder's axis. The channel is within 5% of symmetric."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

Arrays = Mapping[str, NDArray[np.float64]]


def mirror(signals: Arrays, controls: Arrays) -> tuple[Arrays, Arrays]:
    """The probes stand in four columns of three."""
    return {"p": signals["p"].reshape(4, 3)[:, ::-1].ravel()}, {"omega": -controls["omega"]}

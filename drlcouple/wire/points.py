"""An order of a mesh's points that neither its partition nor round-off changes."""

from __future__ import annotations

import numpy as np

from drlcouple.system.arrays import Array

_SAME_COORDINATE = 1e-9  # relative to the largest coordinate


def sort_points(points: Array) -> tuple[Array, Array]:
    """The rows of the distinct points, by x, then y, then z; and each row's place among those."""
    tolerance = max(_SAME_COORDINATE, 10 * float(np.finfo(points.dtype).eps)) * abs(points).max()
    levels = []  # the distinct coordinates along each axis are numbered
    for axis in points.T:
        values = np.unique(axis)
        starts = values[1:][np.diff(values) > tolerance]
        levels.append(np.searchsorted(starts, axis, side="right"))
    _, rows, places = np.unique(
        np.transpose(levels), axis=0, return_index=True, return_inverse=True
    )
    return rows, places.ravel()

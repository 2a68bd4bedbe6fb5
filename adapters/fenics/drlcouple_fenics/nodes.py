"""A function's values at some of its nodes, in an order that no partition of the mesh changes."""

from typing import Any

import numpy as np
from dolfinx import fem, la
from numpy.typing import ArrayLike, NDArray

_SAME_COORDINATE = 1e-9  # relative to the largest coordinate


class Nodes:
    """Nodes sorted by x, then y, then z. `dofs` are local, as `locate_dofs_topological` gives."""

    def __init__(self, function: fem.Function, dofs: ArrayLike | None) -> None:
        space = function.function_space
        index_map = space.dofmap.index_map
        self._function, self._comm = function, space.mesh.comm
        # A rank may have located a node that its owner has not.
        chosen = la.vector(index_map)
        chosen.array[slice(None) if dofs is None else np.asarray(dofs, np.int32)] = 1
        chosen.scatter_reverse(la.InsertMode.add)
        self._owned = np.flatnonzero(chosen.array[: index_map.size_local])

        parts = self._comm.allgather(space.tabulate_dof_coordinates()[self._owned])
        points = np.concatenate(parts)
        if not len(points):
            raise ValueError(f"no nodes of function {function.name!r} were selected")
        _, self._order, places = np.unique(
            _ordinals(points), axis=0, return_index=True, return_inverse=True
        )
        if len(self._order) < len(points):
            raise ValueError(
                f"function {function.name!r} has several nodes at one point, so they have no "
                "order: interpolate it into a continuous or cellwise constant space"
            )
        first = sum(len(part) for part in parts[: self._comm.rank])
        self._places = places.ravel()[first : first + len(self._owned)]
        self._values: NDArray[Any] = function.x.array.reshape(-1, *space.value_shape)
        self.points: NDArray[np.float64] = points[self._order, : space.mesh.geometry.dim]
        self.shape: tuple[int, ...] = (len(points), *space.value_shape)

    def gather(self) -> NDArray[Any]:
        return np.concatenate(self._comm.allgather(self._values[self._owned]))[self._order]

    def scatter(self, values: NDArray[Any]) -> None:
        self._values[self._owned] = values[self._places]
        self._function.x.scatter_forward()


def _ordinals(points: NDArray[np.float64]) -> NDArray[np.intp]:
    """Number the distinct coordinates along each axis, so that round-off cannot reorder points."""
    tolerance = max(_SAME_COORDINATE, 10 * float(np.finfo(points.dtype).eps)) * abs(points).max()
    order = np.argsort(points, axis=0)
    ascending = np.take_along_axis(points, order, axis=0)
    gaps = np.diff(ascending, axis=0, prepend=ascending[:1]) > tolerance
    ordinals = np.empty_like(order)
    np.put_along_axis(ordinals, order, gaps.cumsum(axis=0), axis=0)
    return ordinals

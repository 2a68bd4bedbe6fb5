"""A function's values at some of its nodes, in an order that no partition of the mesh changes."""

from typing import Any

import numpy as np
from dolfinx import fem, la
from numpy.typing import ArrayLike, NDArray

from drlcouple.wire.points import sort_points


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
        self._order, places = sort_points(points)
        if len(self._order) < len(points):
            raise ValueError(
                f"function {function.name!r} has several nodes at one point, so they have no "
                "order: interpolate it into a continuous or cellwise constant space"
            )
        first = sum(len(part) for part in parts[: self._comm.rank])
        self._places = places[first : first + len(self._owned)]
        self._values: NDArray[Any] = function.x.array.reshape(-1, *space.value_shape)
        self.points: NDArray[np.float64] = points[self._order, : space.mesh.geometry.dim]
        self.shape: tuple[int, ...] = (len(points), *space.value_shape)

    def gather(self) -> NDArray[Any]:
        return np.concatenate(self._comm.allgather(self._values[self._owned]))[self._order]

    def scatter(self, values: NDArray[Any]) -> None:
        self._values[self._owned] = values[self._places]
        self._function.x.scatter_forward()

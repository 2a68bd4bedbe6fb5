"""Signals. Each is a function of no arguments, and a script's own function will do as well."""

from collections.abc import Callable
from typing import Any

import numpy as np
import ufl
from dolfinx import fem, geometry
from mpi4py import MPI
from numpy.typing import ArrayLike, NDArray

from drlcouple_fenics.nodes import Nodes

Signal = Callable[[], ArrayLike]

_NO_CELL = np.iinfo(np.int64).max


class Probes:
    """The values of `function` at `points` (n, dimensions): shape (n, *its value shape)."""

    def __init__(self, function: fem.Function, points: ArrayLike) -> None:
        mesh = function.function_space.mesh
        given, dim = np.asarray(points, mesh.geometry.x.dtype), mesh.geometry.dim
        if given.ndim != 2 or given.shape[1] not in (dim, 3) or not len(given):
            raise ValueError(f"probes need points of shape (n, {dim}); got {given.shape}")
        padded = np.pad(given, [(0, 0), (0, 3 - given.shape[1])])
        self._mine, self._cells = _locate(mesh, padded)
        self._points = padded[self._mine]
        self._function, self._comm = function, mesh.comm
        self._shape = (len(given), *function.function_space.value_shape)

    def __call__(self) -> NDArray[Any]:
        self._function.x.scatter_forward()  # a cell reads ghost values, which a solve leaves stale
        values = np.zeros(self._shape, self._function.dtype)
        found = self._function.eval(self._points, self._cells)
        values[self._mine] = found.reshape(-1, *self._shape[1:])
        self._comm.Allreduce(MPI.IN_PLACE, values)
        return values


def _locate(mesh: Any, points: NDArray[Any]) -> tuple[NDArray[np.intp], NDArray[np.int32]]:
    """This rank's share of the points, and their cells.

    A point on a facet goes to the cell that came first in the mesh's input, on any partition.
    """
    dim = mesh.topology.dim
    owned = np.arange(mesh.topology.index_map(dim).size_local, dtype=np.int32)
    tree = geometry.bb_tree(mesh, dim, padding=1e-12, entities=owned)
    nearby = geometry.compute_collisions_points(tree, points)
    hits = geometry.compute_colliding_cells(mesh, nearby, points)
    original = mesh.topology.original_cell_index
    cells, local = np.zeros(len(points), np.int32), np.full(len(points), _NO_CELL)
    for point in range(len(points)):
        if len(candidates := hits.links(point)):
            cells[point] = candidates[np.argmin(original[candidates])]
            local[point] = original[cells[point]]
    first = np.empty_like(local)
    mesh.comm.Allreduce(local, first, MPI.MIN)
    if len(outside := np.flatnonzero(first == _NO_CELL)):
        where = tuple(points[outside[0], : mesh.geometry.dim].tolist())
        others = f" ({len(outside)} probes are)" if len(outside) > 1 else ""
        raise ValueError(f"probe {outside[0]} at {where} is outside the mesh{others}")
    mine = np.flatnonzero(local == first)
    return mine, cells[mine]


class NodalValues:
    """The values of `function` at its nodes `dofs` (by default all), in the order of `points`."""

    def __init__(self, function: fem.Function, dofs: ArrayLike | None = None) -> None:
        self._nodes = Nodes(function, dofs)
        self.points = self._nodes.points

    def __call__(self) -> NDArray[Any]:
        return self._nodes.gather()


class Functional:
    """A UFL form with no test function, summed over all ranks. A list of forms gives a vector."""

    def __init__(self, form: ufl.Form | list[ufl.Form]) -> None:
        forms = form if isinstance(form, list) else [form]
        if not forms or any(not isinstance(f, ufl.Form) or f.arguments() for f in forms):
            raise ValueError(
                "a functional is a UFL integral with no test or trial function, such as p * ds"
            )
        self._forms = fem.form(forms)
        self._functions = list(dict.fromkeys(c for f in forms for c in f.coefficients()))
        self._shape = (len(forms),) if isinstance(form, list) else ()

    def __call__(self) -> NDArray[Any]:
        for function in self._functions:
            function.x.scatter_forward()
        values = np.array([fem.assemble_scalar(form) for form in self._forms])
        self._forms[0].mesh.comm.Allreduce(MPI.IN_PLACE, values)
        return values.reshape(self._shape)


class Force(Functional):
    """The force of an incompressible Newtonian fluid on the boundary `ds`.

    It is the component along `direction`, times that vector's length, or else the whole vector.
    `viscosity` is dynamic, or kinematic if `pressure` is.
    """

    def __init__(
        self,
        velocity: Any,
        pressure: Any,
        viscosity: Any,
        ds: ufl.Measure,
        direction: ArrayLike | None = None,
    ) -> None:
        normal = ufl.FacetNormal(ufl.domain.extract_unique_domain(velocity))  # out of the fluid
        traction = pressure * normal - 2 * viscosity * ufl.sym(ufl.grad(velocity)) * normal
        if direction is None:
            super().__init__([component * ds for component in traction])
        else:
            super().__init__(ufl.dot(traction, ufl.as_vector(np.ravel(direction).tolist())) * ds)


class Averaged:
    """Publishes the mean of `signal` over the time steps since the last control."""

    def __init__(self, signal: Signal) -> None:
        self._signal = signal

    def __call__(self) -> ArrayLike:
        return self._signal()

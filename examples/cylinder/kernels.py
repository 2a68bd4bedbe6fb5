"""The inner loops of flow.py, compiled by numba. A velocity is the complex number u + iv."""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.linalg import splu
from skfem import CellBasis

from drlcouple import cached

Vector = NDArray[Any]  # real or complex

# Numba keeps compiled code beside its source, and each run has its own copy of this file. So it
# is shown one more copy, which lies in the cache.
_FILE = Path(__file__)


def _copy(folder: Path) -> None:
    shutil.copy(_FILE, folder)


_SOURCE = cached("numba", [_FILE], _copy) / _FILE.name


def compiled(function: Callable[..., Any]) -> Any:
    function.__code__ = function.__code__.replace(co_filename=str(_SOURCE))
    # Not "reassoc": it vectorises sparse rows, which are too short to gain by it.
    return numba.njit(cache=True, fastmath={"contract", "nnan", "ninf", "nsz"})(function)


class Matrix(NamedTuple):
    """Compressed rows. Unsigned indices spare numba its check for negative ones."""

    starts: NDArray[np.uint32]
    columns: NDArray[np.uint32]
    values: Vector


class Factors(NamedTuple):
    """A matrix, with its rows and columns in `order`, as (I - lower) diagonal (I - upper).

    The last two are stored back to front, so that both substitutions run forward.
    """

    order: NDArray[np.uint32]
    lower: Matrix
    inverse_diagonal: Vector
    upper: Matrix


class Quadrature(NamedTuple):
    cells: NDArray[np.uint32]  # (node, cell)
    shapes: Vector  # (point, value and two derivatives on the reference cell, node)
    metric: Vector  # (point, 4, cell): the inverse Jacobian times the point's weight

    @classmethod
    def of(cls, basis: CellBasis) -> "Quadrature":
        """From a basis of six-node triangles with seven quadrature points."""
        shapes = [np.vstack(basis.elem.lbasis(basis.X, node)) for node in range(6)]
        metric = (basis.mapping.invDF(basis.X) * basis.dx).reshape(4, -1, 7)
        cells = basis.element_dofs.astype(np.uint32, order="C")
        return cls(cells, np.transpose(shapes).copy(), metric.transpose(2, 0, 1).copy())


def compress(matrix: sparse.spmatrix, drop: float = 0) -> Matrix:
    rows = sparse.csr_matrix(matrix, copy=True)
    rows.data[np.abs(rows.data) <= drop] = 0
    rows.eliminate_zeros()
    return Matrix(rows.indptr.astype(np.uint32), rows.indices.astype(np.uint32), rows.data)


def factorise(matrix: sparse.spmatrix, free: Vector, drop: float = 0) -> Factors:
    """Factorise the `free` rows and columns, dropping entries of L and U smaller than `drop`."""
    lu = splu(
        matrix[free][:, free].tocsc(),
        permc_spec="MMD_AT_PLUS_A",
        diag_pivot_thresh=0,
        options={"SymmetricMode": True},
    )
    inverse_diagonal = 1 / lu.U.diagonal()
    upper = sparse.triu(sparse.diags(inverse_diagonal) @ lu.U, 1, format="csr")
    return Factors(
        free[np.argsort(lu.perm_c)].astype(np.uint32),
        compress(-sparse.tril(lu.L, -1), drop),
        inverse_diagonal[::-1].copy(),
        compress(-upper[::-1, ::-1], drop),
    )


@compiled
def add_product(out: Vector, matrix: Matrix, x: Vector) -> None:
    """out += matrix @ x, row by row: if `out` is `x`, this is a forward substitution."""
    starts, columns, values = matrix
    for row in range(len(out)):
        total = out[row]
        for k in range(starts[row], starts[row + 1]):
            total += values[k] * x[columns[k]]
        out[row] = total


@compiled
def solve(factors: Factors, b: Vector) -> Vector:
    """The solution on the free nodes, and zero on the others."""
    order, lower, inverse_diagonal, upper = factors
    y, x = np.empty(len(order), b.dtype), np.zeros_like(b)
    for i in range(len(order)):
        y[i] = b[order[i]]
    add_product(y, lower, y)
    y = y[::-1] * inverse_diagonal
    add_product(y, upper, y)
    for i in range(len(order)):
        x[order[len(order) - 1 - i]] = y[i]
    return x


@compiled
def convection(rule: Quadrature, velocity: Vector) -> Vector:
    """The integral of (u·∇)u against each shape function. Loops over cells vectorise."""
    cells, shapes, metric = rule
    count = cells.shape[1]
    u, v = np.empty((6, count)), np.empty((6, count))
    for i in range(6):
        for c in range(count):
            u[i, c], v[i, c] = velocity[cells[i, c]].real, velocity[cells[i, c]].imag
    fu, fv = np.empty((7, count)), np.empty((7, count))
    for q in range(7):
        for c in range(count):
            u0 = ur = us = v0 = vr = vs = 0.0
            for i in range(6):
                u0, v0 = u0 + shapes[q, 0, i] * u[i, c], v0 + shapes[q, 0, i] * v[i, c]
                ur, vr = ur + shapes[q, 1, i] * u[i, c], vr + shapes[q, 1, i] * v[i, c]
                us, vs = us + shapes[q, 2, i] * u[i, c], vs + shapes[q, 2, i] * v[i, c]
            along_r = metric[q, 0, c] * u0 + metric[q, 1, c] * v0
            along_s = metric[q, 2, c] * u0 + metric[q, 3, c] * v0
            fu[q, c], fv[q, c] = along_r * ur + along_s * us, along_r * vr + along_s * vs
    out = np.zeros_like(velocity)
    for i in range(6):
        for c in range(count):
            total = 0j
            for q in range(7):
                total += shapes[q, 0, i] * complex(fu[q, c], fv[q, c])
            out[cells[i, c]] += total
    return out

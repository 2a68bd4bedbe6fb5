"""Polynomials on the elements of a periodic cube, and the even grid on which spectra are taken.

A nodal field has axes (element, z, y, x, component), and a grid has (z, y, x, component).
"""

from functools import cache

import numpy as np
from numpy.polynomial import legendre
from numpy.typing import NDArray

Field = NDArray[np.float64]

BOX = 2 * np.pi
CELLS = 4  # elements along an edge of the box
SAMPLES = 8  # grid points along an edge of an element
POINTS = CELLS * SAMPLES


@cache
def nodes(count: int) -> Field:
    """Gauss-Lobatto nodes on [-1, 1]."""
    inner = legendre.Legendre.basis(count - 1).deriv().roots()
    return np.concatenate([[-1], inner.real, [1]])


@cache
def weights(count: int) -> Field:
    """Their quadrature weights, scaled to sum to 1."""
    return np.array(to_modes(count)[0])


@cache
def to_modes(count: int) -> Field:
    """The matrix from nodal values to Legendre coefficients."""
    return np.linalg.inv(legendre.legvander(nodes(count), count - 1)).astype(np.float64)


@cache
def to_samples(count: int) -> Field:
    """The matrix from nodal values to those at the centres of equal cells."""
    centres = (2 * np.arange(SAMPLES) + 1) / SAMPLES - 1
    return np.array(legendre.legvander(centres, count - 1) @ to_modes(count))


@cache
def derivative(count: int) -> Field:
    """The matrix from nodal values to their derivative along an axis of the box."""
    slopes = legendre.legval(nodes(count), legendre.legder(np.eye(count))).T
    return np.array(slopes @ to_modes(count) * 2 * CELLS / BOX)


def along(matrix: Field, field: Field, axis: int) -> Field:
    return np.moveaxis(np.tensordot(matrix, field, (1, axis)), 0, axis)


def along_all(matrix: Field, field: Field) -> Field:
    return along(matrix, along(matrix, along(matrix, field, 1), 2), 3)


def places(position: Field) -> NDArray[np.int64]:
    """Each element's index (z, y, x) in the box. Meshes differ in their order of elements."""
    centres = position.mean((1, 2, 3))[:, ::-1] - position.min((0, 1, 2, 3))[::-1]
    found: NDArray[np.int64] = (centres * CELLS / BOX).astype(np.int64)
    if not np.array_equal(np.unique(found, axis=0), list(np.ndindex(CELLS, CELLS, CELLS))):
        raise ValueError(f"the mesh must be a cube of side 2π with {CELLS}³ equal elements")
    return found


def to_grid(field: Field, place: NDArray[np.int64]) -> Field:
    blocks = np.empty((CELLS,) * 3 + (SAMPLES,) * 3 + field.shape[-1:])
    blocks[tuple(place.T)] = along_all(to_samples(field.shape[1]), field)
    return blocks.transpose(0, 3, 1, 4, 2, 5, 6).reshape(POINTS, POINTS, POINTS, -1)


def from_grid(grid: Field, place: NDArray[np.int64], count: int) -> Field:
    """The polynomials through `count` nodes that fit the grid best."""
    blocks = grid.reshape((CELLS, SAMPLES) * 3 + (-1,)).transpose(0, 2, 4, 1, 3, 5, 6)
    return along_all(np.linalg.pinv(to_samples(count)).astype(np.float64), blocks[tuple(place.T)])


def strain(velocity: Field) -> Field:
    """The rate of strain within each element, with two axes of components."""
    matrix = derivative(velocity.shape[1])
    gradient = np.stack([along(matrix, velocity, axis) for axis in (3, 2, 1)], -1)
    return (gradient + gradient.swapaxes(-1, -2)) / 2


def average(values: Field) -> Field:
    """Each element's mean of a scalar."""
    w = weights(values.shape[1])
    return np.array(values @ w @ w @ w)

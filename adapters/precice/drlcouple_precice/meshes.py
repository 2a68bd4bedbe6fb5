"""Vertices: those that the case file gives, those of a partner, and formulas over them."""

from __future__ import annotations

import functools
import re
import runpy
from pathlib import Path
from typing import Any

import numpy as np

from drlcouple.case.precice import Line
from drlcouple.errors import Error
from drlcouple.system.arrays import Array
from drlcouple.wire.points import sort_points


class Mesh:
    """`points` are in the task's order. `places` has the point of each of preCICE's vertices."""

    def __init__(self, points: Array, places: Array | None = None) -> None:
        self.points = points
        self._places = np.arange(len(points)) if places is None else places
        self._copies = np.bincount(self._places)

    @classmethod
    def sorted(cls, vertices: Array) -> Mesh:
        """By x, then y, then z. Ranks that share a vertex each send it, and it counts once."""
        rows, places = sort_points(vertices)
        return cls(vertices[rows], places)

    @property
    def shared(self) -> Array:
        """Whether each point stands for several of preCICE's vertices."""
        return self._copies > 1

    def gather(self, values: Array, conservative: bool) -> Array:
        total = np.zeros((len(self.points), *values.shape[1:]))
        np.add.at(total, self._places, values)
        return total if conservative else (total.T / self._copies).T

    def scatter(self, values: Array, conservative: bool) -> Array:
        shares = (values.T / self._copies).T if conservative else values
        return shares[self._places]


def given_mesh(given: list[list[float]] | Line | str, folder: Path, size: int, key: str) -> Mesh:
    try:
        if isinstance(given, Line):
            points = np.linspace(given.first, given.last, given.count)
        elif isinstance(given, list):
            points = np.array(given)
        elif given.endswith(".npy"):
            points = np.load(folder / given).astype(float)
        else:
            lines = (folder / given).read_text(encoding="utf-8-sig").replace(",", " ").splitlines()
            points = np.loadtxt(lines, ndmin=2)
    except (OSError, ValueError) as error:
        raise Error(f"{key} is not a list of points: {error}") from None
    if points.shape[1:] != (size,) or not len(points) or not np.isfinite(points).all():
        raise Error(f"{key} needs points of {size} finite coordinates; its shape is {points.shape}")
    return Mesh(points)


def evaluate(formula: str, points: Array, shape: tuple[int, ...], folder: Path, key: str) -> Array:
    """An expression in x, y and z, or `file.py:function`, with a value of `shape` at each point."""
    try:
        if named := re.fullmatch(r"(.+\.py):(\w+)", formula):
            result = _definitions(folder / named[1])[named[2]](points.copy())
        else:
            result = eval(formula, {**vars(np), **dict(zip("xyz", points.T, strict=False))})
        if isinstance(result, tuple | list) and shape:
            result = np.stack([np.broadcast_to(part, len(points)) for part in result], axis=1)
        values = np.asarray(result, float)
    except Exception as error:
        raise Error(f"{key} = {formula!r}: {type(error).__name__}: {error}") from None
    if not values.ndim and not shape:
        values = np.full(len(points), values)
    if values.shape != (len(points), *shape):
        wanted = f"{shape[0]} components, as in '(0, x)'," if shape else "one number"
        raise Error(f"{key} = {formula!r} must give {wanted} at each of {len(points)} vertices")
    if not np.isfinite(values).all():
        raise Error(f"{key} = {formula!r} is not finite at every vertex")
    return values


@functools.cache
def _definitions(file: Path) -> dict[str, Any]:
    return runpy.run_path(str(file))

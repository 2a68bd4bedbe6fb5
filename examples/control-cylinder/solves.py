"""Solves, each made once and kept in drlcouple's cache for all solvers and runs."""

from contextlib import closing
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import dolfinx
import numpy as np
import scipy
from flow import Flow
from geometry import Position, upper
from numpy.typing import NDArray
from scipy.interpolate import LinearNDInterpolator

from drlcouple import cached

MAX_REYNOLDS = 150  # beyond it, a real wake is three-dimensional
# Where the velocity is observed: 80 × 50 points, mirrored in the axis.
WINDOW = np.stack(np.meshgrid(np.linspace(-3, 7, 80), np.linspace(-3, 3, 50), indexing="ij"), -1)

# Read now: a file that is edited later is not the code that is running.
_SOURCES = [
    Path(__file__).with_name(name).read_text("utf-8")
    for name in ("geometry.py", "meshing.py", "flow.py", "solves.py")
]


class Result(NamedTuple):
    drag: float
    strouhal: float
    velocity: NDArray[np.float32]  # the mean over time, in WINDOW


def _stored(reynolds: float, position: Position | None, refinement: int) -> Path:
    def make(folder: Path) -> None:
        with closing(Flow(reynolds, position, refinement)) as flow:
            solution = flow.solve(_square_alone(reynolds, refinement) if position else None)
            velocity = flow.sample(solution.mean, WINDOW).astype(np.float32)
        arrays: dict[str, Any] = Result(solution.drag, solution.strouhal, velocity)._asdict()
        if not position:
            arrays |= {"nodes": flow.nodes, "last": solution.last}
        np.savez(folder / "solve.npz", **arrays)

    key = repr((reynolds, position, refinement, dolfinx.__version__, scipy.__version__))
    return cached("control-cylinder", [*_SOURCES, key], make) / "solve.npz"


@cache
def _square_alone(reynolds: float, refinement: int) -> LinearNDInterpolator:
    """Every solve starts from this, so that none depends on which came before it."""
    with np.load(_stored(reynolds, None, refinement)) as data:
        return LinearNDInterpolator(data["nodes"], data["last"], fill_value=0.0)


def solve(reynolds: float, position: Position | None, refinement: int = 1) -> Result:
    """The flow with the cylinder at `position`, or without it."""
    if not (isinstance(reynolds, int | float) and 0 < reynolds <= MAX_REYNOLDS):
        raise ValueError(f"reynolds must be above 0 and at most {MAX_REYNOLDS}, not {reynolds!r}")
    with np.load(_stored(float(reynolds), position and upper(position), refinement)) as data:
        velocity = data["velocity"]
        if position and position[1] < 0:
            velocity = velocity[:, ::-1] * np.array([1, -1], np.float32)
        return Result(float(data["drag"]), float(data["strouhal"]), velocity)

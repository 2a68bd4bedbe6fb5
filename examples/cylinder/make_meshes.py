"""Remake meshes/*.npz. Needs `pip install gmsh`; the solvers do not.

A mesh holds `points` (n, 2) and `cells` (m, 6): quadratic triangles, curved on the cylinder, given
by three corners and then the middles of edges 01, 12 and 20.
"""

from itertools import pairwise
from pathlib import Path

import gmsh
import numpy as np
from geometry import CENTRE, HEIGHT, JET_WIDTH, LENGTH, RADIUS

# Cell sizes at the cylinder, in the near wake and at the outlet; growth with distance.
MESHES = {"training": (0.012, 0.026, 0.18, 0.12), "accurate": (0.006, 0.018, 0.1, 0.13)}
WAKE_END = 0.6


def add_channel() -> None:
    geo = gmsh.model.geo
    corners = [
        geo.addPoint(x, y, 0) for x, y in [(0, 0), (LENGTH, 0), (LENGTH, HEIGHT), (0, HEIGHT)]
    ]
    walls = [geo.addLine(a, b) for a, b in pairwise([*corners, corners[0]])]
    # The edges of the jets are nodes, so that every mesh has jets of the same width.
    angles = [axis + side * JET_WIDTH / 2 for axis in (np.pi / 2, -np.pi / 2) for side in (-1, 1)]
    rim = [geo.addPoint(*(CENTRE + RADIUS * np.array([np.cos(a), np.sin(a)])), 0) for a in angles]
    centre = geo.addPoint(*CENTRE, 0)
    arcs = [geo.addCircleArc(a, centre, b) for a, b in pairwise([*rim, rim[0]])]
    geo.addPlaneSurface([geo.addCurveLoop(walls), geo.addCurveLoop(arcs)])
    geo.synchronize()


def make(path: Path, cylinder: float, wake: float, outlet: float, growth: float) -> None:
    def size(_dim: int, _tag: int, x: float, y: float, *_: float) -> float:
        gap = np.hypot(x - CENTRE[0], y - CENTRE[1]) - RADIUS
        far = wake + (outlet - wake) * max(x - WAKE_END, 0) / (LENGTH - WAKE_END)
        return float(min(cylinder + growth * gap, far))

    gmsh.initialize()
    gmsh.option.setNumber("General.Verbosity", 2)
    gmsh.option.setNumber("Mesh.MeshSizeExtendFromBoundary", 0)
    gmsh.option.setNumber("Mesh.MinimumCirclePoints", 3)
    gmsh.option.setNumber("Mesh.MinimumCurvePoints", 2)
    add_channel()
    gmsh.model.mesh.setSizeCallback(size)
    gmsh.model.mesh.generate(2)
    gmsh.model.mesh.setOrder(2)
    tags, coordinates, _ = gmsh.model.mesh.getNodes()
    _, nodes = gmsh.model.mesh.getElementsByType(gmsh.model.mesh.getElementType("triangle", 2))
    gmsh.finalize()

    used, cells = np.unique(nodes, return_inverse=True)  # drops the circle's centre
    points = coordinates.reshape(-1, 3)[np.argsort(tags)][used - 1, :2]
    np.savez_compressed(path, points=points, cells=cells.reshape(-1, 6).astype(np.int32))
    print(f"{path}: {len(nodes) // 6} cells")


if __name__ == "__main__":
    for name, sizes in MESHES.items():
        make(Path(__file__).parent / "meshes" / f"{name}.npz", *sizes)

"""Judge a run's policy on a finer mesh: print its drag reduction and draw its wake."""

import re
from pathlib import Path

import numpy as np
from matplotlib.tri import TriAnalyzer, Triangulation
from numpy.typing import NDArray
from verdict import Wake, main

CENTRE = (0.2, 0.2)


def read_vectors(file: Path) -> NDArray[np.float64]:
    """The x and y components in each cell, from a field in OpenFOAM's binary format."""
    data = file.read_bytes()
    header = re.search(rb"internalField\s+nonuniform List<vector>\s+(\d+)\s*\(", data)
    if not header:
        raise SystemExit(f"{file} has no vector for each cell")
    return np.frombuffer(data, "<f8", 3 * int(header[1]), header.end()).reshape(-1, 3)[:, :2]


def read_wake(case: Path) -> Wake:
    last = max(case.glob("[0-9]*"), key=lambda folder: float(folder.name))
    centres, velocity = read_vectors(case / "constant/C"), read_vectors(last / "U")

    mesh = Triangulation(centres[:, 0], centres[:, 1])
    slivers = TriAnalyzer(mesh).get_flat_tri_mask(0.1, rescale=False)  # along the walls
    triangles = mesh.triangles[~slivers].astype(np.int64)
    # Those that join only the innermost ring of cells lie across the cylinder.
    from_centre = np.linalg.norm(centres[triangles] - CENTRE, axis=2)
    triangles = triangles[from_centre.max(axis=1) > 1.01 * from_centre.min()]

    # Stokes: the circulation round the triangles at a point, over their area
    corners, speeds = centres[triangles], velocity[triangles]
    edges = np.roll(corners, -1, axis=1) - corners
    circulation = (edges * (speeds + np.roll(speeds, -1, axis=1)) / 2).sum(axis=(1, 2))
    area = np.linalg.det(edges[:, :2]) / 2
    around = [np.bincount(triangles.ravel(), values.repeat(3)) for values in (circulation, area)]
    return Wake(centres, triangles, np.divide(*around))


if __name__ == "__main__":
    main(read_wake)

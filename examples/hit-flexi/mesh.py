"""The periodic cube as a mesh file in the HOPR format, which FLEXI reads."""

from pathlib import Path

import h5py
import numpy as np
from elements import BOX, CELLS

_HEXAHEDRON, _QUADRILATERAL, _PERIODIC = 108, 4, 1
# An element's sides in the format's order: the axis (x is 0), the direction along it, the
# neighbour's side, and the corner of that side which meets this one's first.
_SIDES = [(2, -1, 6, 1), (1, -1, 4, 2), (0, 1, 5, 1), (1, 1, 2, 2), (0, -1, 3, 1), (2, 1, 1, 1)]


def write_mesh(path: Path) -> None:
    shape = (CELLS,) * 3
    cells = np.array(list(np.ndindex(shape)))[:, ::-1]
    corners = cells[:, None] + np.array(list(np.ndindex(2, 2, 2)))[:, ::-1]
    sides = []
    for element, cell in enumerate(cells):
        for side, (axis, direction, facing, flip) in enumerate(_SIDES, 1):
            beyond = cell + direction * np.eye(3, dtype=int)[axis]
            neighbour = int(np.ravel_multi_index(beyond[::-1], shape, mode="wrap"))
            # A face is numbered after the element below it, which is its master.
            face = 3 * (element if direction > 0 else neighbour) + axis + 1
            boundary = 0 if 0 <= beyond[axis] < CELLS else side
            sides.append(
                (_QUADRILATERAL, direction * face, neighbour + 1, 10 * facing + flip, boundary)
            )
    elements = [(_HEXAHEDRON, 1, 6 * e, 6 * e + 6, 8 * e, 8 * e + 8) for e in range(len(cells))]
    kinds = [(_PERIODIC, 0, 0, -direction * (axis + 1)) for axis, direction, _, _ in _SIDES]
    names = [f"{'xyz'[axis]}{'-+'[direction > 0]}".ljust(255) for axis, direction, _, _ in _SIDES]
    with h5py.File(path, "w") as file:
        file.attrs["Version"] = [1.0]
        for name, value in {"Ngeo": 1, "nElems": len(cells), "nBCs": len(kinds)}.items():
            file.attrs[name] = np.array([value], np.int32)
        file["NodeCoords"] = corners.reshape(-1, 3) * BOX / CELLS
        file["BCNames"] = np.array(names, "S255")
        for name, rows in {"ElemInfo": elements, "SideInfo": sides, "BCType": kinds}.items():
            file[name] = np.array(rows, np.int32)

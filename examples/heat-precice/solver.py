"""A plate with four chips whose load wanders, cooled through its lower edge.

    ∂T/∂t = κ ∇²T − h T + Σ load_i(t) chip_i(x),    −κ ∂T/∂n = cooling on y = 0

T is measured from the surroundings' temperature. The script is an ordinary preCICE participant. Its
argument is a JSON file with the `seed` of the loads.
"""

import json
import sys
from pathlib import Path

import numpy as np
import ufl
from dolfinx import fem, mesh
from fenicsxprecice import Adapter, CouplingMesh
from mpi4py import MPI
from scipy.sparse.linalg import splu

LENGTH, HEIGHT = 1.0, 0.125
DIFFUSIVITY, LOSS = 0.01, 0.2  # κ and h
CHIPS, CHIP_RADIUS = (0.125, 0.375, 0.625, 0.875), 0.04
POWER = 0.125  # of a chip at its mean load, 1
LOAD_TIME, LOAD_SPREAD = 10.0, 0.4  # of the loads' Ornstein–Uhlenbeck process
DT = 0.25

plate = mesh.create_rectangle(MPI.COMM_SELF, [[0, 0], [LENGTH, HEIGHT]], [32, 4])
space = fem.functionspace(plate, ("Lagrange", 1))
temperature, cooling = fem.Function(space), fem.Function(space)

# All is linear, so a step of backward Euler is a few products with constant matrices.
u, v = ufl.TrialFunction(space), ufl.TestFunction(space)
lower = mesh.locate_entities_boundary(plate, 1, lambda x: np.isclose(x[1], 0))
ds = ufl.Measure("ds", plate, subdomain_data=mesh.meshtags(plate, 1, np.sort(lower), 1))
mass, stiffness, edge = (
    fem.assemble_matrix(fem.form(form)).to_scipy().copy()
    for form in (u * v * ufl.dx, ufl.dot(ufl.grad(u), ufl.grad(v)) * ufl.dx, u * v * ds(1))
)
system = splu(((1 / DT + LOSS) * mass + DIFFUSIVITY * stiffness).tocsc())
x, y, _ = space.tabulate_dof_coordinates().T
distances = np.hypot(x[:, None] - CHIPS, y[:, None] - HEIGHT / 2)
chips = mass @ np.exp(-((distances / CHIP_RADIUS) ** 2))
chips *= POWER / chips.sum(axis=0)

precice = Adapter(plate.comm, "precice-adapter-config.json", digit_cutoff=10)
fields = {"read_fields": {"Cooling": space}, "write_fields": {"Temperature": temperature}}
precice.initialize([CouplingMesh("Plate-Mesh", lambda x: np.isfinite(x[0]), **fields)])

random = np.random.default_rng(json.loads(Path(sys.argv[1]).read_text())["seed"])
memory = np.exp(-DT / LOAD_TIME)
noise = random.normal(size=len(CHIPS))
while precice.is_coupling_ongoing():
    precice.read_data("Plate-Mesh", "Cooling", DT, cooling)
    noise = memory * noise + np.sqrt(1 - memory**2) * random.normal(size=len(CHIPS))
    loads = np.clip(1 + LOAD_SPREAD * noise, 0, 2)
    sources = chips @ loads - edge @ cooling.x.array
    temperature.x.array[:] = system.solve(mass @ temperature.x.array / DT + sources)
    precice.write_data("Plate-Mesh", "Temperature", temperature)
    precice.advance(DT)
precice.finalize()

"""Heat in the unit square, with every kind of signal and control."""

import numpy as np
import ufl
from dolfinx import fem, mesh
from dolfinx.fem.petsc import LinearProblem
from mpi4py import MPI

import drlcouple_fenics as coupling
from drlcouple import Box, Choice

DT = 0.01
square = mesh.create_unit_square(MPI.COMM_WORLD, 6, 6)
V = fem.functionspace(square, ("Lagrange", 2))
heat, wall = fem.Function(V), fem.Function(V)
source, mode = fem.Constant(square, 1.0), fem.Constant(square, 0.0)
left, right = (mesh.locate_entities_boundary(square, 1, lambda x, s=s: x[0] == s) for s in (0, 1))
left_dofs, right_dofs = (fem.locate_dofs_topological(V, 1, side) for side in (left, right))
right_wall = fem.Function(V)
right_wall.x.array[:] = 10

u, v = ufl.TrialFunction(V), ufl.TestFunction(V)
new = fem.Function(V)
problem = LinearProblem(
    (u * v / DT + ufl.dot(ufl.grad(u), ufl.grad(v))) * ufl.dx,
    (heat / DT + source) * v * ufl.dx,
    bcs=[fem.dirichletbc(wall, left_dofs), fem.dirichletbc(right_wall, right_dofs)],
    u=new,
    petsc_options={"ksp_type": "preonly", "pc_type": "redundant"},  # LU that repeats exactly
    petsc_options_prefix="heat",
)
starts = coupling.Snapshots(heat)
for level in (0, 5, 8):
    heat.x.array[:] = level
    starts.take()

# Steady fields, whose signals are known exactly.
W = fem.functionspace(square, ("Lagrange", 2, (2,)))
velocity, push = fem.Function(W), fem.Function(W)
velocity.interpolate(lambda x: [x[1] * (1 - x[1]), 0 * x[0]])
floor = mesh.meshtags(square, 1, mesh.locate_entities_boundary(square, 1, lambda x: x[1] == 0), 1)
on_floor = ufl.ds(1, domain=square, subdomain_data=floor)
labels = fem.Function(fem.functionspace(square, ("DG", 0)))
labels.interpolate(lambda x: x[0] + 10 * x[1])
pressure = 4 * ufl.SpatialCoordinate(square)[0]

stale = [fem.Function(V), fem.Function(V)]  # with ghosts that were never updated
for function in stale:
    function.x.array[: V.dofmap.index_map.size_local] = 1

wall_control = coupling.NodalControl(wall, left_dofs, -1, 1)
supply = coupling.Functional(source * ufl.dx(domain=square))
controls = {
    "source": coupling.ConstantControl(source, Box(0, 10, shape=(1,))),
    "mode": coupling.ConstantControl(mode, Choice(3)),
    "wall": wall_control,
    "push": coupling.NodalControl(push, fem.locate_dofs_topological(W, 1, floor.indices), -1, 1),
    "profiles": coupling.ProfileControl(
        right_wall, [lambda x: x[1], lambda x: x[1] ** 2], Box(-1, 1, shape=(2,))
    ),
}
time = 0.0
signals = {
    "time": lambda: time,
    "source": supply,
    "mean_source": coupling.Averaged(supply),
    "mean_mode": coupling.Averaged(lambda: mode.value),
    "heat": coupling.NodalValues(heat),
    "wall": coupling.NodalValues(heat, left_dofs),
    "wall_points": lambda: wall_control.points,
    "edges": coupling.Probes(heat, [[0, 0.25], [1, 0.4]]),
    "push": coupling.Probes(push, [[0.25, 0]]),
    "velocity": coupling.Probes(velocity, [[0.1, 0.2], [0.5, 0.5], [1, 1]]),
    "labels": coupling.Probes(labels, [[i / 6, j / 6] for i in range(7) for j in range(7)]),
    "stale_probes": coupling.Probes(stale[0], np.random.default_rng(0).random((50, 2))),
    "stale_integral": coupling.Functional(stale[1] * ufl.dx),
    "force": coupling.Force(velocity, pressure, 0.3, on_floor),
    "drag": coupling.Force(velocity, pressure, 0.3, on_floor, direction=(2, 0)),
}
with coupling.connect(
    controls=controls, signals=signals, starts=starts, dt=DT, interval=4 * DT
) as link:
    for episode in link:
        time = 0.0
        for time in episode:
            problem.solve()
            heat.x.array[:] = new.x.array
            if "end" in episode.params and time > 1.5 * DT:
                episode.end(**episode.params["end"])

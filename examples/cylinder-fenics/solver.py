"""The jets case in DOLFINx: P2/P1 elements, BDF2, incremental pressure correction.

Convection by the mean flow is implicit and the rest explicit, so both matrices are constant.
Only the snapshots and the last block are there for drlcouple.
"""

import argparse
import math
from pathlib import Path
from typing import Any

import basix.ufl
import geometry
import numpy as np
import ufl
from dolfinx import fem, la, mesh, plot
from dolfinx.fem.petsc import assemble_matrix
from geometry import CENTRE, FORCE_SCALE, INTERVAL, LENGTH, MAX_RATE, PERIOD, RADIUS
from mpi4py import MPI
from numpy.typing import NDArray
from petsc4py import PETSc
from ufl import div, dot, grad, inner

from drlcouple import Box
from drlcouple_fenics import (
    Averaged,
    Functional,
    Probes,
    ProfileControl,
    Signal,
    Snapshots,
    connect,
)

MESHES = Path(__file__).parent / "meshes"
SPIN_UP = 10  # shedding periods
TEST_STARTS = 5  # that follow the last period's 14 states, and so are a quarter of all

parser = argparse.ArgumentParser(description="The jets case in DOLFINx.")
parser.add_argument("--mesh", choices=[p.stem for p in MESHES.glob("*.npz")], default="training")
parser.add_argument("--steps", type=int, default=18, help="time steps in a control interval")
parser.add_argument("--reynolds", type=float, default=100.0)
options = parser.parse_args()
if not (options.steps > 0 and 0 < options.reynolds < np.inf):
    parser.error("--steps and --reynolds must be positive")
dt = INTERVAL / options.steps
nu = geometry.SPEED * geometry.DIAMETER / options.reynolds

# The mesh and its boundaries
comm = MPI.COMM_WORLD
data = np.load(MESHES / f"{options.mesh}.npz")
share = slice(None if comm.rank == 0 else 0)
cells = data["cells"][share, [0, 1, 2, 4, 5, 3]].astype(np.int64)  # edge i is opposite corner i
element = basix.ufl.element("Lagrange", "triangle", 2, shape=(2,))
domain = mesh.create_mesh(comm, cells, element, data["points"][share])


def on_cylinder(x: geometry.Array) -> NDArray[np.bool_]:
    return np.asarray(np.isclose(np.hypot(x[0] - CENTRE[0], x[1] - CENTRE[1]), RADIUS))


outlet = mesh.locate_entities_boundary(domain, 1, lambda x: np.isclose(x[0], LENGTH))
closed = np.setdiff1d(mesh.exterior_facet_indices(domain.topology), outlet)
dx = ufl.dx(domain=domain, degree=4)

V, Q = fem.functionspace(domain, element), fem.functionspace(domain, ("Lagrange", 1))
u, u_old, u_older, u_mean, u_boundary, inflow, jets = (fem.Function(V) for _ in range(7))
p, phi, p_ahead = (fem.Function(Q) for _ in range(3))
velocity_bc = fem.dirichletbc(u_boundary, fem.locate_dofs_topological(V, 1, closed))
pressure_bc = fem.dirichletbc(0.0, fem.locate_dofs_topological(Q, 1, outlet), Q)
inflow.interpolate(lambda x: geometry.inflow(x) * np.isclose(x[0], 0))
jets.interpolate(lambda x: geometry.jets(x) * on_cylinder(x))
# A coarse mesh cannot hold the cosine profile: scale it to carry a unit flow rate.
both_rates = fem.form(abs(dot(jets, ufl.FacetNormal(domain))) * ufl.ds)
jets.x.array[:] *= 2 / comm.allreduce(fem.assemble_scalar(both_rates))


def factorise(form: fem.Form, bc: fem.DirichletBC) -> PETSc.KSP:
    matrix = assemble_matrix(form)
    matrix.assemble()
    matrix.zeroRowsLocal(bc.dof_indices()[0])
    solver = PETSc.KSP().create(comm)
    solver.setOperators(matrix)
    solver.setType("preonly")
    solver.getPC().setType("redundant")  # LU on each rank: parallel LU does not repeat exactly
    return solver


def solve(solver: PETSc.KSP, b: la.Vector, bc: fem.DirichletBC, out: fem.Function) -> None:
    bc.set(b.array)
    solver.solve(b.petsc_vec, out.x.petsc_vec)
    out.x.scatter_forward()


# The scheme
w, v = ufl.TrialFunction(V), ufl.TestFunction(V)
r, q = ufl.TrialFunction(Q), ufl.TestFunction(Q)
guess, history = 2 * u_old - u_older, (4 * u_old - u_older) / (2 * dt)
transport = fem.form((dot(1.5 / dt * w + grad(w) * u_mean, v) + nu * inner(grad(w), grad(v))) * dx)
forcing = fem.form((dot(history - grad(guess) * (guess - u_mean), v) + p_ahead * div(v)) * dx)
poisson = factorise(fem.form(dt / 1.5 * dot(grad(r), grad(q)) * dx), pressure_bc)
convergence = assemble_matrix(fem.form(-div(w) * q * dx))
convergence.assemble()
areas = fem.assemble_vector(fem.form(q * dx))
areas.scatter_reverse(la.InsertMode.add)
areas.scatter_forward()
b, source = fem.Function(V).x, fem.Function(Q).x


def step() -> None:
    u_older.x.array[:] = u_old.x.array
    u_old.x.array[:] = u.x.array
    b.array[:] = 0
    fem.assemble_vector(b.array, forcing)
    b.scatter_reverse(la.InsertMode.add)
    solve(momentum, b, velocity_bc, u)

    convergence.mult(u.x.petsc_vec, source.petsc_vec)
    source.scatter_forward()
    p.x.array[:] += nu * source.array / areas.array  # the rotational form's term
    phi_old = phi.x.array.copy()
    solve(poisson, source, pressure_bc, phi)
    p.x.array[:] += phi.x.array
    # The gradient of the extra pressure stands in for projecting u and u_old.
    p_ahead.x.array[:] = p.x.array + (4 * phi.x.array - phi_old) / 3


def force(direction: tuple[int, int]) -> ufl.Form:
    """The force coefficient, from the residual: more accurate than integrating the traction."""
    v = fem.Function(V)
    v.interpolate(lambda x: np.outer(direction, on_cylinder(x)) / FORCE_SCALE)
    moves = v.x.array.reshape(-1, 2)[V.dofmap.list].any(axis=(1, 2))
    layer = mesh.meshtags(domain, 2, np.flatnonzero(moves).astype(np.int32), 1)
    inertia = dot(1.5 / dt * u - history + grad(u) * u, v)
    residual = inertia + nu * inner(grad(u), grad(v)) - p * div(v)
    return -residual * dx(1, subdomain_data=layer)


def save_wake(path: Path) -> None:
    """Write the vorticity at all nodes, with each cell cut into four flat triangles."""
    space = fem.functionspace(domain, ("Lagrange", 2))
    vorticity = fem.Function(space)
    vorticity.interpolate(fem.Expression(ufl.curl(u), space.element.interpolation_points))
    topology, _, points = plot.vtk_mesh(space)
    triangles = topology.reshape(-1, 7)[:, [[1, 4, 6], [4, 2, 5], [6, 5, 3], [4, 5, 6]]]
    before = comm.exscan(len(points)) or 0
    mine = {
        "points": points[:, :2],
        "triangles": before + triangles.reshape(-1, 3),
        "vorticity": vorticity.x.array,
    }
    if parts := comm.gather(mine):
        whole: dict[str, Any] = {k: np.concatenate([part[k] for part in parts]) for k in mine}
        np.savez(path, **whole)


# From rest to developed shedding, whose last period gives the states that episodes start from.
starts = Snapshots(u, u_old, u_older, p, phi, p_ahead)
mean = np.zeros_like(u.x.array)
for n in range(round(SPIN_UP * PERIOD / INTERVAL) + TEST_STARTS):
    mean += 3 / (n + 3) * (u.x.array - mean)  # forgets the start
    if math.isqrt(n) ** 2 == n:  # ever more rarely, as the mean settles
        u_mean.x.array[:] = mean
        momentum = factorise(transport, velocity_bc)
    for k in range(1, options.steps + 1):
        periods = (n * INTERVAL + k * dt) / PERIOD
        # A short burst of the jets breaks the wake's symmetry.
        jet = 0.3 * MAX_RATE * np.sin(2 * np.pi * periods) * (1 < periods < 3)
        u_boundary.x.array[:] = min(periods, 1) * inflow.x.array + jet * jets.x.array
        step()
    if periods > SPIN_UP - 1:
        starts.take()
if not np.isfinite(u.x.petsc_vec.norm()):
    parser.error("the flow blew up from rest: raise --steps")

controls = {"jet": ProfileControl(u_boundary, jets, Box(-MAX_RATE, MAX_RATE, shape=(1,)))}
signals: dict[str, Signal] = {
    "p": Probes(p, geometry.probes()),
    "drag": Averaged(Functional(force((1, 0)))),
    "lift": Averaged(Functional(force((0, 1)))),
}
with connect(controls=controls, signals=signals, starts=starts, dt=dt, interval=INTERVAL) as link:
    for episode in link:
        for _ in episode:
            step()
        if "output" in episode.params:
            save_wake(Path(episode.params["output"]) / "wake.npz")

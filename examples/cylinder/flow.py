"""Incompressible flow past the cylinder: P2/P1 elements, BDF2, incremental pressure correction.

A time step extrapolates the velocity and corrects it by one solve with a constant matrix, which
holds convection by the mean flow. Only convection by the fluctuation is explicit, so steps can be
long. A velocity is the complex number u + iv, and one real matrix serves both components.
"""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
import skfem
from geometry import (
    CENTRE,
    DIAMETER,
    FORCE_SCALE,
    INTERVAL,
    LENGTH,
    RADIUS,
    SPEED,
    inflow,
    jets,
    probes,
)
from kernels import (
    Factors,
    Quadrature,
    Vector,
    add_product,
    compress,
    convection,
    factorise,
    solve,
)
from skfem.models import laplace, mass, unit_load

SAFETY = 0.7  # on the estimate of the stable time step
MIN_STEPS, MAX_STEPS = 8, 100  # time steps in a control interval
# The momentum matrix acts only on a correction of order dt², so rough factors of it will do.
DROP = 5e-3


class State(NamedTuple):
    velocity: Vector
    acceleration: Vector  # over the last time step
    pressure: Vector
    increment: Vector  # of the pressure, in the last time step
    lead: Vector  # a pressure whose gradient stands in for projecting the last two velocities
    jet: float


class Flow:
    """The operators on one mesh. It keeps no state of the flow, so a reset costs nothing."""

    def __init__(self, mesh_file: Path, reynolds: float) -> None:
        with np.load(mesh_file) as data:
            mesh = skfem.MeshTri2(data["points"].T.copy(), data["cells"].T.copy())
        self.basis = basis = skfem.Basis(mesh, skfem.ElementTriP2(), intorder=5)
        linear = basis.with_element(skfem.ElementTriP1())
        self.viscosity = SPEED * DIAMETER / reynolds

        self.mass, self.stiffness = mass.assemble(basis), self.viscosity * laplace.assemble(basis)
        weak_gradient = skfem.BilinearForm(
            lambda p, v, _: -p * (v.grad[0] + 1j * v.grad[1]), dtype=np.complex128
        )
        gradient = weak_gradient.assemble(linear, basis)
        self.inertia, self.diffusion = compress(self.mass), compress(self.stiffness)
        self.gradient = compress(gradient, drop=1e-14)
        self.convergence = compress(gradient.conj().T, drop=1e-14)  # its real part is -div u
        self.areas = unit_load.assemble(linear)
        self.quadrature = Quadrature.of(basis)
        self.sizes = np.full(basis.N, np.inf)  # of the smallest cell at each node
        for nodes in basis.element_dofs:
            np.minimum.at(self.sizes, nodes, np.sqrt(basis.dx.sum(axis=1)))

        x = basis.doflocs
        outlet = mesh.facets_satisfying(lambda x: np.isclose(x[0], LENGTH))
        fixed = basis.get_dofs(np.setdiff1d(mesh.boundary_facets(), outlet)).all()
        self.free = basis.complement_dofs(fixed)
        inner = linear.complement_dofs(linear.get_dofs(outlet))
        self.poisson = factorise(laplace.assemble(linear), inner)
        self.cylinder = fixed[np.isclose(np.hypot(*(x.T[fixed] - CENTRE).T), RADIUS)]
        self.inlet = fixed[np.isclose(x[0, fixed], 0)]
        self.jets = np.zeros(basis.N, complex)
        self.jets[self.cylinder] = [1, 1j] @ jets(x[:, self.cylinder])
        # A coarse mesh cannot hold the cosine profile: scale it to carry a unit flow rate.
        self.jets /= (gradient.conj().T @ (self.jets * (x[1] > CENTRE[1]))).real.sum()

        straight = skfem.MeshTri1(mesh.p[:, : linear.N].copy(), mesh.t)
        self.probes = skfem.Basis(straight, linear.elem).probes(probes().T).tocsr()
        self.linearise(np.zeros(basis.N, complex))

    def linearise(self, mean: Vector) -> None:
        """Make convection by `mean` implicit."""
        u, v = self.basis.interpolate(mean.real), self.basis.interpolate(mean.imag)
        wind = skfem.BilinearForm(lambda f, w, _: (u * f.grad[0] + v * f.grad[1]) * w)
        self.mean, self.transport = mean, self.stiffness + wind.assemble(self.basis)
        self._momentum: dict[int, tuple[Factors, Vector]] = {}

    def momentum(self, steps: int) -> tuple[Factors, Vector]:
        """The momentum matrix's factors, and the sum of its rows on the cylinder."""
        if steps not in self._momentum:
            matrix = 1.5 * steps / INTERVAL * self.mass + self.transport
            reaction = np.ravel(matrix[self.cylinder].sum(axis=0)).astype(complex)
            self._momentum[steps] = factorise(matrix, self.free, DROP), reaction
        return self._momentum[steps]

    def stable_steps(self, velocity: Vector) -> int:
        """The time steps that a control interval needs: more for a strong jet or a wild wake.

        A step of explicit convection amplifies by (u dt / h)⁴, and viscosity damps by nu dt / h².
        """
        rate = np.max(np.abs(velocity - self.mean) ** 2 / self.sizes)
        steps = INTERVAL / SAFETY * np.cbrt(rate**2 / self.viscosity)
        return max(MIN_STEPS, math.ceil(np.fmin(steps, MAX_STEPS)))

    def rest(self, ramp: float) -> State:
        """Still fluid, with an inflow that will reach its full speed after the time `ramp`."""
        velocity, acceleration = np.zeros((2, self.basis.N), complex)
        acceleration[self.inlet] = [1, 1j] @ inflow(self.basis.doflocs[:, self.inlet]) / ramp
        zero = np.zeros_like(self.areas)
        return State(velocity, acceleration, zero, zero, zero, 0.0)

    def advance(self, state: State, jet: float) -> tuple[State, Vector]:
        """Run one control interval, ramping the flow rate to `jet`.

        Returns the new state, and Cd + i Cl after each of the interval's equal time steps.
        """
        velocity, acceleration, pressure, increment, lead, _ = state
        # Corrections vanish on the boundary, so the acceleration there is the boundary condition.
        change = (jet - state.jet) * self.jets
        acceleration = acceleration.copy()
        acceleration[self.cylinder] = change[self.cylinder] / INTERVAL
        steps = max(self.stable_steps(velocity), self.stable_steps(velocity + change))
        dt = INTERVAL / steps
        factors, reaction = self.momentum(steps)

        forces = np.empty(steps, complex)
        for step in range(steps):
            velocity = velocity + dt * acceleration
            residual = convection(self.quadrature, velocity)
            add_product(residual, self.inertia, acceleration)
            add_product(residual, self.diffusion, velocity)
            add_product(residual, self.gradient, pressure + lead)
            error = solve(factors, residual)
            velocity -= error
            acceleration -= error * (1 / dt)
            # The force on the cylinder balances what is left of the residual on its nodes.
            forces[step] = reaction @ error - residual[self.cylinder].sum()

            source = np.zeros(len(pressure), complex)
            add_product(source, self.convergence, velocity)
            previous, increment = increment, solve(self.poisson, 1.5 / dt * source.real)
            pressure = pressure + increment + self.viscosity * source.real / self.areas
            lead = (4 * increment - previous) / 3
        return State(velocity, acceleration, pressure, increment, lead, jet), forces / FORCE_SCALE

    def save_wake(self, state: State, path: Path) -> None:
        """Write the vorticity at all nodes, with each cell cut into four flat triangles."""
        u, v = (self.basis.interpolate(part) for part in (state.velocity.real, state.velocity.imag))
        quarters = [[0, 3, 5], [3, 1, 4], [5, 4, 2], [3, 4, 5]]
        np.savez(
            path,
            points=self.basis.doflocs.T,
            triangles=self.basis.element_dofs.T[:, quarters].reshape(-1, 3),
            vorticity=self.basis.project(v.grad[0] - u.grad[1]),
        )

"""Make each mistake on every rank, and print what every rank was told."""

import json

import ufl
from dolfinx import fem, mesh
from mpi4py import MPI

import drlcouple_fenics as coupling
from drlcouple import Box

square = mesh.create_unit_square(MPI.COMM_WORLD, 4, 4)
f = fem.Function(fem.functionspace(square, ("Lagrange", 1)))
broken = fem.Function(fem.functionspace(square, ("DG", 1)))
constant = fem.Constant(square, 0.0)


def connect(**changes):
    control = coupling.ConstantControl(constant, Box(0, 1))
    good = {"controls": {"c": control}, "signals": {}, "dt": 0.01, "interval": 0.02}
    with coupling.connect(starts=coupling.Snapshots(f), **good | changes):
        pass


MISTAKES = {
    "outside": lambda: coupling.Probes(f, [[0.5, 0.5], [1.5, 0.25], [2, 2]]),
    "transposed": lambda: coupling.Probes(f, [[0.1] * 4, [0.2] * 4]),
    "interval": lambda: connect(interval=0.025),
    "long step": lambda: connect(dt=1),
    "bare box": lambda: connect(controls={"c": Box(0, 1)}),
    "bare form": lambda: connect(signals={"s": f * ufl.dx}),
    "test function": lambda: coupling.Functional(ufl.TestFunction(f.function_space) * ufl.dx),
    "constant's shape": lambda: coupling.ConstantControl(constant, Box(0, 1, shape=(2,))),
    "profile count": lambda: coupling.ProfileControl(f, [f, f], Box(0, 1)),
    "no nodes": lambda: coupling.NodalValues(f, []),
    "shared nodes": lambda: coupling.NodalValues(broken),
    "array as state": lambda: coupling.Snapshots(f.x.array),
}
messages = {}
for name, mistake in MISTAKES.items():
    try:
        mistake()
    except (TypeError, ValueError) as error:
        messages[name] = str(error)
if everyone := square.comm.gather(messages):
    print(json.dumps(everyone))

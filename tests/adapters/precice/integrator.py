"""A preCICE participant whose outputs are the time integrals of its inputs, from x + start."""

import argparse
import json
import os
import signal
import sys
from pathlib import Path

import numpy as np
import precice
from mpi4py import MPI

parser = argparse.ArgumentParser()
parser.add_argument("name")
parser.add_argument("pairs", nargs="+", help="INPUT:OUTPUT")
parser.add_argument("--config", default="precice-config.xml")
parser.add_argument("--start", type=float, default=0)
parser.add_argument("--episode", type=Path, help="a file whose seed is added to the start")
parser.add_argument("--fates", type=Path, help="a file with a line for each episode to come")
options = parser.parse_args()


def meet_fate():
    fate, *rest = options.fates.read_text().splitlines() or ["live"]
    options.fates.write_text("\n".join(rest))
    if fate == "crash":
        sys.exit("the mesh is tangled")
    if fate == "finish":
        api.finalize()
        sys.exit()
    if fate == "stop":  # as Fortran's does, with status 0 and no word to preCICE
        print("CFL too large", flush=True)
        os._exit(0)
    if fate != "live":
        import psutil

        bridge = psutil.Process().parent()
        (own,) = (
            child
            for child in bridge.children()
            if "drlcouple_precice.participant" in child.cmdline() and child.cwd() == str(Path.cwd())
        )
        victim = {"partner": os.getpid(), "participant": own.pid, "bridge": bridge.pid}[fate]
        print("the last words", flush=True)
        os.kill(victim, signal.SIGKILL)
        signal.pause()


# Out of order, off by round-off, and with a vertex that two ranks share.
comm = MPI.COMM_WORLD
points = np.array([[2, 0], [0, 1], [1, 0], [1e-13, 0], [1, 0]])
points = points[:4] if comm.size == 1 else np.array_split(points, comm.size)[comm.rank]

mesh, pairs = f"{options.name}-Mesh", [pair.split(":") for pair in options.pairs]
api = precice.Participant(options.name, options.config, comm.rank, comm.size)
ids = api.set_mesh_vertices(mesh, points)
start = options.start + float(os.environ.get("START", 0))
state = {
    output: start + (points if api.get_data_dimensions(mesh, output) > 1 else points[:, 0])
    for _, output in pairs
}
if api.requires_initial_data():
    for output, values in state.items():
        api.write_data(mesh, output, ids, values)
Path("started").write_text(str(os.getpid()))
api.initialize()
if options.episode:
    seed = json.loads(options.episode.read_text())["seed"]
    state = {output: values + seed for output, values in state.items()}

windows = 0
while api.is_coupling_ongoing():
    if api.requires_writing_checkpoint():
        checkpoint = dict(state)
    dt = api.get_max_time_step_size()
    for source, output in pairs:
        state[output] = state[output] + dt * api.read_data(mesh, source, ids, dt)
        api.write_data(mesh, output, ids, state[output])
    api.advance(dt)
    if api.requires_reading_checkpoint():
        state = dict(checkpoint)
    elif (windows := windows + 1) == 9 and options.fates:
        meet_fate()
api.finalize()
Path("result").write_text(f"{windows} windows")

"""A parallel solver that reports what each rank was told. ranks.c and ranks.f90 do the same."""

import sys

from mpi4py import MPI

import drlcouple

comm = MPI.COMM_WORLD
try:
    with drlcouple.connect({"jet": drlcouple.Box(-1, 1)}, comm=comm) as link:
        for episode in link:
            jet = 0.0
            if comm.rank == 1:
                episode.params.get("local")
            while True:
                told = comm.gather([episode.seed, episode.params["re"], float(jet)])
                if not (controls := episode.exchange({"told": told})):
                    break
                jet = controls["jet"]
                if episode.params.get("raises") == comm.rank:
                    raise RuntimeError(f"rank {comm.rank} ran out of cells")
except drlcouple.LinkError as error:
    sys.stdout.write(f"rank {comm.rank} heard: {error}\n")

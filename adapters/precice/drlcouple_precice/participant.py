"""The process that is the preCICE participant for one episode.

preCICE cannot be reset, and its calls cannot be interrupted while they wait for a partner. So they
run here, where the bridge can end them. The arguments are the pipes from and to the bridge.
"""

from __future__ import annotations

import os
import sys
import traceback
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np
import precice

from drlcouple.system.arrays import Array, Arrays
from drlcouple.wire import protocol

_EVERYWHERE = [-1e100, 1e100]


class Participant:
    def __init__(self, setup: protocol.Message) -> None:
        header: Any = setup.header
        self._reads, self._writes = header["reads"], header["writes"]
        self._interval: float = header["interval"]
        self.api = api = precice.Participant(header["name"], header["config"], 0, 1)
        self._ids = {
            mesh: api.set_mesh_vertices(mesh, setup.arrays[f"vertices/{mesh}"].copy())
            for mesh in header["provided"]
        }
        for mesh in header["accessed"]:
            api.set_mesh_access_region(mesh, _EVERYWHERE * api.get_mesh_dimensions(mesh))
        if api.requires_initial_data():
            for index, (mesh, data) in enumerate(self._writes):
                if mesh in self._ids:
                    api.write_data(
                        mesh, data, self._ids[mesh], setup.arrays[f"from/{index}"].copy()
                    )
        api.initialize()
        self.vertices: Arrays = {}
        for mesh in header["accessed"]:
            self._ids[mesh], points = api.get_mesh_vertex_ids_and_coordinates(mesh)
            self.vertices[f"vertices/{mesh}"] = points

    def _read(self) -> list[Array]:
        """At the window's start, where even an implicit scheme's data has converged."""
        return [self.api.read_data(mesh, data, self._ids[mesh], 0.0) for mesh, data in self._reads]

    def start(self) -> Arrays:
        values = self._read()
        return self.vertices | _state(values, values)

    def advance(self, ramp: Arrays) -> Arrays:
        """One control step. Each window gets the ramp's value at its end."""
        api, time = self.api, 0.0
        values = self._read()
        integrals = [np.zeros_like(value) for value in values]
        checkpoint = time, integrals
        while time < self._interval * (1 - 1e-7) and api.is_coupling_ongoing():
            if api.requires_writing_checkpoint():
                checkpoint = time, integrals
            dt = api.get_max_time_step_size()
            time += dt
            share = min(time / self._interval, 1.0)
            for index, (mesh, data) in enumerate(self._writes):
                first, last = ramp[f"from/{index}"], ramp[f"to/{index}"]
                api.write_data(mesh, data, self._ids[mesh], last + (1 - share) * (first - last))
            api.advance(dt)
            if api.requires_reading_checkpoint():
                time, integrals = checkpoint
            else:
                values = self._read()
                integrals = [total + dt * v for total, v in zip(integrals, values, strict=True)]
        return _state(values, [total / time for total in integrals])


def _state(last: list[Array], mean: list[Array]) -> Arrays:
    kinds = {"last": last, "mean": mean}
    return {f"{kind}/{index}": value for kind in kinds for index, value in enumerate(kinds[kind])}


def main(orders: Connection, answers: Connection) -> None:
    setup = Path(protocol.decode(orders.recv_bytes()).header["setup"])
    participant = Participant(protocol.decode(setup.read_bytes()))
    state = participant.start()
    while participant.api.is_coupling_ongoing():
        answers.send_bytes(protocol.encode({"type": "ongoing"}, state))
        state = participant.advance(protocol.decode(orders.recv_bytes()).arrays)
    answers.send_bytes(protocol.encode({"type": "over"}, state))
    participant.api.finalize()


if __name__ == "__main__":
    try:
        main(Connection(int(sys.argv[1])), Connection(int(sys.argv[2])))
    except Exception:
        traceback.print_exc()
        sys.stderr.flush()
        os._exit(1)  # an orderly exit would finalize preCICE, which can wait for a dead partner

"""Developed vortex shedding, from which episodes start. It is computed once and kept on disk."""

from pathlib import Path
from typing import Any

import numpy as np
from flow import Flow, State
from geometry import INTERVAL, MAX_RATE, PERIOD

from drlcouple import cached

PHASES = round(PERIOD / INTERVAL)  # the control intervals in a period


def spin_up(flow: Flow) -> list[State]:
    """Start from rest and return the states of the last period. Leaves `flow` linearised."""
    state = flow.rest(ramp=PHASES * INTERVAL)
    for period in range(20):
        nudge = 0.3 * MAX_RATE if period == 2 else 0.0  # breaks the wake's symmetry
        phases = []
        for _ in range(PHASES):
            state, _ = flow.advance(state, nudge)
            phases.append(state)
        state.acceleration[flow.inlet] = 0  # the ramp lasts one period
        if period < 12:
            flow.linearise(np.mean([phase.velocity for phase in phases], axis=0))
    if not np.isfinite(state.velocity).all():
        raise RuntimeError("the flow blew up from rest: this mesh needs a lower Reynolds number")
    return phases


def developed(mesh_file: Path, reynolds: float) -> tuple[Flow, list[State]]:
    """The flow, ready to advance, and its states over one period of shedding."""
    here = Path(__file__).parent
    sources = [here / name for name in ("geometry.py", "kernels.py", "flow.py", "shedding.py")]
    flow = Flow(mesh_file, reynolds)

    def make(folder: Path) -> None:
        columns = zip(*spin_up(flow), strict=True)
        fields: dict[str, Any] = dict(zip(State._fields, columns, strict=True))
        np.savez(folder / "states.npz", mean=flow.mean, **fields)

    folder = cached("shedding", [mesh_file, *sources, repr(reynolds)], make)
    with np.load(folder / "states.npz") as data:
        flow.linearise(data["mean"])
        columns = [data[name] for name in State._fields]
    return flow, [State(*row) for row in zip(*columns, strict=True)]

"""Developed vortex shedding, from which episodes start. It is computed once and kept on disk."""

import hashlib
import os
from pathlib import Path
from typing import Any

import numpy as np
from flow import Flow, State
from geometry import INTERVAL, MAX_RATE, PERIOD
from kernels import CACHE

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
    sources = [here / f"{name}.py" for name in ("geometry", "kernels", "flow", "shedding")]
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in [mesh_file, *sources]))
    path = CACHE / f"shedding-{reynolds}-{digest.hexdigest()[:16]}.npz"
    flow = Flow(mesh_file, reynolds)
    if not path.exists():
        phases = spin_up(flow)
        fields: dict[str, Any] = dict(zip(State._fields, zip(*phases, strict=True), strict=True))
        CACHE.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(f".{os.getpid()}.npz")  # several solvers may be here at once
        np.savez(draft, mean=flow.mean, **fields)
        draft.replace(path)
    with np.load(path) as data:
        flow.linearise(data["mean"])
        columns = [data[name] for name in State._fields]
    return flow, [State(*row) for row in zip(*columns, strict=True)]

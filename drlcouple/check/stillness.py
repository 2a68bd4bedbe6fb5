"""What never varied, and should have."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from drlcouple.check.traces import REWARD, ROUNDING, Extent, Key, Trace, merged
from drlcouple.system.arrays import Array
from drlcouple.task.task import Task


def constant_reward(traces: Sequence[Trace]) -> bool:
    """A constant pays for staying alive, or for finishing, where the controls decide the end."""
    extent = merged(traces).get(REWARD)
    if not extent or (extent.high - extent.low).max() > ROUNDING * extent.size:
        return False
    ends = [trace.steps for trace in traces if trace.end == "terminated"]
    outlasted = ends and any(trace.steps > min(ends) for trace in traces)
    return not (outlasted and extent.size)


def dead_probes(traces: Sequence[Trace], task: Task) -> dict[str, list[str]]:
    """By observed signal, the indices that never varied; none if the whole signal never did.

    A place is alive if any of its components is, since a flow in a plane has a third that is zero.
    A field may have dead places, its walls. What tells agents apart, such as a position, is alive.
    A fixed parameter of the episodes is no probe: it is observed for the sake of other runs.
    """
    assert task.interface
    extents, found = merged(traces), dict[str, list[str]]()
    for part in task.interface.spec.parts:
        if part.name in task.settings.fixed_params:
            continue
        if not (extent := extents.get(Key("observed", part.name))) or not part.size:
            continue
        alive = extent.high.max(0) - extent.low.min(0) > ROUNDING * extent.size
        if not alive.any():
            found[part.name] = []
        elif not part.field:
            per_agent = task.settings.per_agent
            vectors = alive.ndim > 1 or _one_vector(alive, extent, per_agent)
            places = np.argwhere(~(alive.any(-1) if vectors else alive))
            agents = [":"] if per_agent else []
            if dead := [", ".join([*agents, *map(str, index)]) for index in places]:
                found[part.name] = dead
    return found


def _one_vector(alive: Array, extent: Extent, per_agent: bool) -> bool:
    """Three values may also be three probes. A force in a plane is zero across it."""
    if alive.shape != (3,):
        return False
    zero = np.abs(extent.high[0]) <= ROUNDING * extent.size
    return per_agent or bool((alive | zero).all())

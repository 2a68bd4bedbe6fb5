"""What never varied, and should have."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from drlcouple.check.traces import REWARD, ROUNDING, Key, Trace, merged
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
            places = alive.any(-1) if alive.ndim > 1 else alive
            if dead := [", ".join(map(str, index)) for index in np.argwhere(~places)]:
                found[part.name] = dead
    return found

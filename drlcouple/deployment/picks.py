"""The entries of `task.observe` in a graph.

NumPy's indexing is not restated. Each pick is applied to an array of positions, and the graph
gathers those. Only the slice along the agents stays a slice, since their number may change.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from drlcouple.agent.graph import Graph
from drlcouple.system.arrays import Array
from drlcouple.task.observations import Pick

_FAR = 2**62  # ONNX clamps a slice's ends to the axis


class Picker:
    """Turns picks into (agents, values), and learns on the way which axes may be of any length."""

    def __init__(
        self, graph: Graph, shapes: Mapping[str, tuple[int, ...]], agents: int | None
    ) -> None:
        """`agents` is None unless the task is per agent."""
        self._graph, self._shapes, self._agents = graph, shapes, agents
        self.axes: dict[str, list[int | str | None]] = {n: list(s) for n, s in shapes.items()}
        self.any_agents = agents is not None

    def __call__(self, pick: Pick, column: str) -> str:
        """`column` is any value of shape (agents, 1)."""
        g, name = self._graph, pick.source(self._shapes)
        shape, signal = self._shapes[name], f"signals/{name}"
        positions = np.arange(math.prod(shape)).reshape(shape)
        picked = pick({name: positions})
        index = ... if name == pick.text else pick.index
        items = list(index) if isinstance(index, tuple) else [index]
        if self._agents and not picked.ndim:
            return g("Expand", self._scalar(name, items), g("Shape", column))
        if self._agents and (rows := self._rows(name, items, positions, picked)):
            return rows
        self.any_agents = False
        return g("Gather", g("Reshape", signal, [-1]), picked.reshape(self._agents or 1, -1))

    def _scalar(self, name: str, items: list[Any]) -> str:
        """One value for all agents, which may be one agent's own, as in `x[-1]`."""
        value = f"signals/{name}"
        for axis, place in enumerate(item for item in items if item is not ...):
            value = self._graph("Gather", value, place)
            if self.axes[name][axis] == self._agents:
                self.axes[name][axis] = None
        return value

    def _rows(self, name: str, items: list[Any], positions: Array, picked: Array) -> str | None:
        """None unless the agents are a slice of one axis, and each gets the same entries."""
        items = [item for item in items if item is not None]
        at = items.index(...) if ... in items else len(items)
        rest = items[at + 1 :]
        items = [*items[:at], *[slice(None)] * (positions.ndim - at - len(rest)), *rest]
        axis = next((i for i, item in enumerate(items) if isinstance(item, slice)), None)
        if axis is None:
            return None
        cut = items[axis]
        rows = np.moveaxis(positions, axis, 0)[cut]
        if len(rows) != len(picked):
            return None
        rows, picked = rows.reshape(len(rows), -1), picked.reshape(len(picked), -1)
        columns = np.searchsorted(rows[0], picked[0]).clip(max=rows.shape[1] - 1)
        if not np.array_equal(rows[:, columns], picked):
            return None
        if self.axes[name][axis] != "agents":
            self.axes[name][axis] = "agents" if cut == slice(None) else None
        g, step = self._graph, cut.step or 1
        first, beyond = (0, _FAR) if step > 0 else (-1, -_FAR)
        start = first if cut.start is None else cut.start
        stop = beyond if cut.stop is None else cut.stop
        order = [axis, *(other for other in range(positions.ndim) if other != axis)]
        value = g("Transpose", f"signals/{name}", perm=order)
        value = g("Flatten", g("Slice", value, [start], [stop], [0], [step]), axis=1)
        return g("Gather", value, columns, axis=1)

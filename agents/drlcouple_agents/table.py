"""Action values in a table, with an axis for each observed value and one for the action."""

from __future__ import annotations

import json
import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from drlcouple.agent import Spec
from drlcouple.errors import Error, MisfitError
from drlcouple.system.arrays import Array, Arrays, under, within
from drlcouple.system.schema import suggest
from drlcouple_agents.greedy import EpsilonGreedy, like_values
from drlcouple_agents.symmetry import Mean

_MOST_CELLS = 1_000_000
_ALL_WHOLE = 2**23  # from here on, single precision has no fractions
_SETTLED = -1  # the age of an axis whose edges stay
_INHERITED_VISITS = 10  # a value from another run counts, but soon yields to new experience
_SAMPLES = 256  # about as many of a rollout's values help to place the bins


def _none() -> Array:
    return np.zeros(0, np.float32)


@dataclass
class Axis:
    """Cuts one observed value into levels.

    Each distinct value has its own while all are whole, or there are at most `bins`. Otherwise
    the edges follow the quantiles for `warmup_steps`, and then stay for good.
    """

    name: str
    edges: Array = field(default_factory=_none)
    seen: Array = field(default_factory=_none)  # distinct and sorted
    age: int = 0  # steps since it proved continuous

    def adapt(self, raw: Array, steps: int, settings: Any) -> Array | None:
        """If the levels are now others: the earlier level that each carries on, or -1."""
        if self.age == _SETTLED:
            return None
        new, binned = np.unique(raw.astype(np.float32)), bool(self.age)
        if binned:
            new = new[(stride := len(new) // _SAMPLES + 1) // 2 :: stride]
        before, seen, edges = self.seen, np.union1d(self.seen, new), self.edges
        whole = ((seen == seen.round()) & (np.abs(seen) < _ALL_WHOLE)).all()
        self.seen = seen
        if whole or len(seen) <= settings.bins:
            if len(seen) == len(before):
                return None
            self.edges = seen[:-1] / 2 + seen[1:] / 2
            return np.where(np.isin(seen, before), before.searchsorted(seen), -1)
        marks = np.quantile(seen, np.linspace(0, 1, 2 * settings.bins + 1)).astype(np.float32)
        self.edges, self.age = marks[2:-1:2].copy(), self.age + steps
        if self.age >= settings.warmup_steps:
            self.seen, self.age = _none(), _SETTLED
        return None if binned else edges.searchsorted(marks[1::2], "right")

    def check_precision(self, raw: Array) -> None:
        if len(self.seen) == 1 and np.ptp(raw) > 1e-11 * abs(self.seen[0]) > 0:
            raise Error(
                f"{self.name!r} varies by only {np.ptp(raw):.1g} about {raw.mean():g}, which a "
                "table cannot tell apart. Send it without that offset, or do not observe it."
            )


class Table(EpsilonGreedy):
    """Reads raw observations. With symmetries, a value is the mean of its images' cells."""

    def __init__(self, spec: Spec, settings: Any) -> None:
        super().__init__(spec, settings)
        self._spec, self._settings = spec, settings
        names = [part.name for part in spec.parts for _ in range(part.size)] * spec.history
        for name in settings.edges.keys() - set(names):
            observed = [part.name for part in spec.parts]
            raise Error(f"agent.edges: {name!r} is not observed; {suggest(name, observed)}")
        self._check_size([len(settings.edges.get(name, [0])) + 1 for name in names], names)
        self.axes = [
            Axis(name, np.array(settings.edges[name], np.float32), age=_SETTLED)
            if name in settings.edges
            else Axis(name)
            for name in names
        ]
        self._turned = Mean(like_values, spec).index if spec.symmetries else None
        self.q = np.zeros([*self._levels, len(self.combinations)], np.float32)
        self.visits = np.zeros_like(self.q)
        self.level = 0.0  # `q` counts from here

    @property
    def _levels(self) -> list[int]:
        return [len(axis.edges) + 1 for axis in self.axes]

    def _check_size(self, levels: list[int], names: list[str]) -> None:
        if math.prod(levels) * len(self.combinations) > _MOST_CELLS:
            kinds = list(dict.fromkeys(zip(levels, names, strict=True)))
            listed = ", ".join(f"{n} for {name!r}" for n, name in kinds[:8])
            if len(kinds) > 8:
                listed += ", …"
            raise Error(
                f"qlearning's table would pass {_MOST_CELLS:,} cells: there are "
                f"{len(self.combinations)} actions and {len(levels)} observed values, whose levels "
                f"number at least {listed}. Observe fewer values, cut "
                "them more coarsely with agent.bins or agent.edges, or use dqn."
            )

    def adapt(self, raw: Array, steps: int, warm: bool) -> None:
        """Make room for these observations, which came in `steps` steps."""
        if all(axis.age == _SETTLED for axis in self.axes):
            return
        if self._spec.symmetries:
            frames = raw.reshape(len(raw), self._spec.history, -1)
            images = [symmetry.frame.apply(frames) for symmetry in self._spec.symmetries]
            raw = np.concatenate(images).reshape(-1, raw.shape[1])
        columns = list(zip(self.axes, raw.T, strict=True))
        sources = [axis.adapt(values, steps, self._settings) for axis, values in columns]
        self._check_size(self._levels, [axis.name for axis in self.axes])
        for axis, values in columns if warm else ():
            axis.check_precision(values)
        for index, source in enumerate(sources):
            if source is not None:
                self.q, self.visits = (_taken(a, source, index) for a in (self.q, self.visits))

    def cells(self, observation: Tensor) -> Tensor:
        """Places in the flat table, of shape (row, image, combination)."""
        count, images = len(self.combinations), self._images.forward(observation)
        state = torch.zeros_like(images[:, 0], dtype=torch.long)
        for index, axis in enumerate(self.axes):
            if len(axis.edges):
                level = _level(images[:, index], torch.from_numpy(axis.edges))
                state = state * (len(axis.edges) + 1) + level
        cells = (state[:, None] * count + torch.arange(count)).view(-1, self._images.count * count)
        if self._turned is not None:
            cells = cells.index_select(1, self._turned)
        return cells.view(-1, self._images.count, count)

    def values(self, observation: Tensor, *recalled: Tensor) -> Tensor:
        return torch.from_numpy(self.q.ravel())[self.cells(observation)].mean(1)

    def exploration(self, values: Tensor) -> Tensor:
        """Where nothing is known yet, always taking the first action would lead nowhere."""
        return torch.where(values.amax(1) == values.amin(1), 1.0, self.epsilon)

    @property
    def _cuts(self) -> bytes:
        return json.dumps([self._settings.bins, self._settings.edges], sort_keys=True).encode()

    def arrays(self) -> Arrays:
        arrays = {"q": self.q.copy(), "level": np.array(self.level)}
        for index, axis in enumerate(self.axes):
            own = {"edges": axis.edges, "seen": axis.seen, "age": np.array(axis.age)}
            arrays |= under(f"axis{index}", own)
        return arrays | {"cuts": np.frombuffer(self._cuts, np.uint8)}

    def load(self, arrays: Arrays) -> None:
        if "cuts" not in arrays:
            raise MisfitError("the saved policy has networks, not a table. Use the same algorithm.")
        if (cuts := arrays["cuts"].tobytes()) != self._cuts:
            bins, edges = json.loads(cuts)
            raise MisfitError(
                f"the saved table needs agent.bins = {bins} and agent.edges = {edges}"
            )
        self.q = arrays["q"].copy()
        self.visits = np.where(self.q != 0, _INHERITED_VISITS, 0).astype(np.float32)
        self.level = float(arrays["level"])
        for index, axis in enumerate(self.axes):
            own = within(f"axis{index}", arrays)
            axis.edges, axis.seen, axis.age = own["edges"], own["seen"], int(own["age"])


def _level(values: Tensor, edges: Tensor) -> Tensor:
    if torch.compiler.is_exporting():  # ONNX has no search
        return (values[:, None] >= edges).sum(1)
    return torch.bucketize(values.contiguous(), edges, right=True)


def _taken(table: Array, source: Array, axis: int) -> Array:
    taken = table.take(source, axis)
    taken.swapaxes(0, axis)[source < 0] = 0
    return taken

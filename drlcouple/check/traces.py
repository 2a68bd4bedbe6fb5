"""What a check keeps of an episode, and when two episodes differ by more than noise."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from drlcouple.agent.experience import End
from drlcouple.system.arrays import Array

# A difference counts as a share of how much the quantity varies over the whole check.
_EFFECT = 1e-6
_ONSET, _DRIFT = 1e-5, 1e-3  # a replay begins to differ, and comes to matter
_ABOVE_NOISE = 100  # chaos that amplifies this much in one step could not be controlled anyway
ROUNDING = 1e-14  # as a share of a quantity's size


class Key(NamedTuple):
    kind: Literal["signal", "observed", "reward"]
    name: str = ""


REWARD = Key("reward")
Row = dict[Key, Array]


class Extent(NamedTuple):
    """The least and the greatest that each value has been."""

    low: Array
    high: Array

    @property
    def size(self) -> float:
        return float(max(np.abs(bound).max(initial=0) for bound in self))


Extents = dict[Key, Extent]


def widen(extents: Extents, others: Iterable[tuple[Key, Extent]]) -> None:
    for key, (low, high) in others:
        old = extents.get(key, Extent(low, high))
        extents[key] = Extent(np.minimum(old.low, low), np.maximum(old.high, high))


def merged(traces: Iterable[Trace]) -> Extents:
    extents: Extents = {}
    widen(extents, (item for trace in traces for item in trace.extents.items()))
    return extents


@dataclass(eq=False)
class Trace:
    """Signals can be whole fields, so only a reference keeps its rows.

    Row 0 is what is observed at the start, and row n what follows the nth control.
    """

    name: str
    reference: Trace | None = None
    rows: list[Row] | None = None
    gaps: list[dict[Key, float]] = field(default_factory=list)  # from the reference, by row
    extents: Extents = field(default_factory=dict)
    start: int = 0  # which of training's episodes gave the seed and the parameters
    steps: int = 0
    end: End | Literal["cut"] | None = None
    cause: str = ""  # of a failure
    log: str = ""  # the end of the solver's log at a failure
    bad_reward: bool = False  # the reward failed while the other signals were finite
    restarted: bool = False  # another process played the episode before
    restart_reason: str = ""  # as that process gave it in its goodbye
    reset_seconds: float = 0.0
    step_seconds: list[float] = field(default_factory=list)

    def add(self, row: Row) -> None:
        row = {key: np.asarray(array, np.float64) for key, array in row.items()}
        widen(self.extents, ((key, Extent(array, array)) for key, array in row.items()))
        if self.rows is not None:
            self.rows.append(row)
        if self.reference and self.reference.rows and len(self.gaps) < len(self.reference.rows):
            same = self.reference.rows[len(self.gaps)]
            shared = (key for key in row if key in same)
            self.gaps.append({k: float(np.abs(row[k] - same[k]).max(initial=0)) for k in shared})

    @property
    def failed(self) -> bool:
        return self.end in ("diverged", "lost")

    @property
    def ends_differently(self) -> bool:
        """From its reference. One that was cut before the reference ended may have ended alike."""
        assert self.reference
        if self.end == "cut":
            return self.reference.end == "terminated" and self.steps >= self.reference.steps
        return (self.end, self.steps) != (self.reference.end, self.reference.steps)

    @property
    def kept_bytes(self) -> int:
        return len(self.rows) * sum(a.nbytes for a in self.rows[-1].values()) if self.rows else 0


class Drift(NamedTuple):
    key: Key
    step: int
    gap: float


class Yardstick:
    """`replay` repeats the reference, so its gaps are the noise that an effect has to exceed."""

    def __init__(self, traces: Iterable[Trace], replay: Trace) -> None:
        self._replay = replay
        self._spreads = {
            key: max(
                float((extent.high - extent.low).max(initial=0)),
                extent.size * ROUNDING / _EFFECT,
                1e-100,
            )
            for key, extent in merged(trace for trace in traces if not trace.failed).items()
        }
        self._noise: list[dict[Key, float]] = []
        worst: dict[Key, float] = {}
        for gaps in replay.gaps:
            worst = worst | {key: max(gap, worst.get(key, 0.0)) for key, gap in gaps.items()}
            self._noise.append(worst)

    def moved(self, trace: Trace) -> set[Key]:
        """What differs from the reference."""
        return {
            key
            for gaps, noise in zip(trace.gaps, self._noise, strict=False)
            for key, gap in gaps.items()
            if gap > max(_ABOVE_NOISE * noise.get(key, 0.0), _EFFECT * self._spreads.get(key, 0.0))
        }

    def drift(self) -> Drift | None:
        """Where the replay jumps away. Rounding errors that grow step by step are chaos."""
        onset, worst = None, 0.0
        for share, drift in self._replay_gaps():
            if not onset and share > max(_ONSET, _ABOVE_NOISE * worst):
                onset = drift
            worst = max(worst, share)
        return onset if worst > _DRIFT else None

    @property
    def replay_share(self) -> float:
        return max((share for share, _ in self._replay_gaps()), default=0.0)

    def _replay_gaps(self) -> Iterator[tuple[float, Drift]]:
        """The largest in each row. What the agent never sees, such as a timer, may differ."""
        for step, gaps in enumerate(self._replay.gaps):
            seen = (key for key in gaps if key.kind != "signal")
            yield max((gaps[k] / self._spreads[k], Drift(k, step, gaps[k])) for k in seen)

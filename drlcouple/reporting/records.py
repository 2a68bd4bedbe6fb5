"""Reading what a run has written so far. It may be writing still, or have been killed."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from drlcouple.store import summary, tables, trajectories
from drlcouple.store.run import Run
from drlcouple.store.summary import Summary
from drlcouple.system.arrays import Array, Arrays
from drlcouple.task.interface import Interface

ENDS = ("truncated", "terminated", "diverged", "lost")
_EPISODE_COLUMNS = ("return", "total_steps", "seconds", "steps", "end", "short")


@dataclass(frozen=True, eq=False)
class RunRecords:
    """Tables are structured arrays."""

    name: str
    run: Run
    summary: Summary
    episodes: Array
    validations: Array
    interface: Interface | None  # None before the first step
    policy_steps: int
    edition: str  # of the files that its policy was scored on; empty if unknown
    written: float  # when it last wrote

    @classmethod
    def read(cls, folder: Path, name: str) -> RunRecords:
        run = Run(folder)
        facts = run.checkpoint().facts if Run.begun(folder) else None
        return cls(
            name,
            run,
            summary.read(folder),
            tables.read(folder, "episodes", _EPISODE_COLUMNS),
            tables.read(folder, "validation"),
            facts.interface if facts else None,
            facts.steps if facts else 0,
            facts.edition if facts else "",
            run.last_written(),
        )

    @property
    def header(self) -> dict[str, Any]:
        return msgspec.structs.asdict(self.run.header)

    def setting(self, table: str, key: str) -> Any:
        return self.run.header.case[table].get(key)

    @property
    def changed_midway(self) -> bool:
        """Whether it was resumed with a task or a solver that gave other returns."""
        return any(self.run.folder.glob("validation-*.csv"))

    @property
    def steps(self) -> int:
        return int(self.episodes["total_steps"].max(initial=self.summary.steps))

    @property
    def seconds(self) -> float:
        return float(self.episodes["seconds"].max(initial=self.summary.seconds))

    @property
    def finished(self) -> bool:
        return self.summary.finished and self.steps >= self.setting("agent", "steps")

    def validated(self, column: str) -> float | None:
        """From the validation whose policy was kept."""
        rows = self.validations[self.validations["total_steps"] == self.policy_steps]
        if not len(rows):
            rows = self.validations
            rows = rows[np.lexsort([rows["return"], -rows["diverged"]])]
        return float(rows[column][-1]) if len(rows) else None

    def ends(self) -> dict[str, int]:
        return {end: int((self.episodes["end"] == end.encode()).sum()) for end in ENDS}

    @property
    def short(self) -> int:
        """How many training episodes were broken off before their limit."""
        return int(self.episodes["short"].sum())

    def trajectory(self, side: str) -> Arrays:
        return trajectories.read(self.run.folder, side)

    def rewards(self) -> Array:
        """The mean reward of a step, over training."""
        return tables.read(self.run.folder, "rewards")

"""What training will cost, from the time that a check's steps and resets took."""

from __future__ import annotations

import re
import statistics
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from drlcouple.check.experiment import Experiment
from drlcouple.check.findings import Finding
from drlcouple.server.trial import VALIDATION_SHARE
from drlcouple.system.wording import duration

_REASON = re.compile(rb"the next episode needs a new process: (.*)")


class Timing(NamedTuple):
    """In seconds."""

    start: float
    step: float
    reset: float
    episode_steps: float

    @classmethod
    def of(cls, experiment: Experiment) -> Timing:
        ended = [t.steps for t in experiment.traces if t.end in ("terminated", "truncated")]
        steps = max(statistics.fmean(ended), 1) if ended else experiment.horizon
        start = experiment.traces[0].reset_seconds
        return cls(start, experiment.step_seconds, experiment.reset_seconds, steps)

    @property
    def episode(self) -> float:
        return self.reset + self.episode_steps * self.step

    def run(self, steps: int, solvers: int, validated: bool) -> float:
        episodes = steps * (1 + VALIDATION_SHARE * validated) / self.episode_steps
        return self.start + episodes * self.episode / solvers


def restarts(experiment: Experiment, timing: Timing, log: Path) -> Iterator[Finding]:
    """An adapter that falls back to restarting gives its reason in the solver's log."""
    if not any(trace.restarted for trace in experiment.traces):
        return
    reason = _REASON.search(log.read_bytes()) if log.exists() else None
    why = f": {reason[1].decode(errors='replace').strip()}" if reason else ""
    yield Finding(
        "note",
        f"Each episode needs a new process{why}.",
        f"A restart takes {duration(timing.reset)}, which is {timing.reset / timing.episode:.0%} "
        "of the solvers' time. To lower that share, lengthen the episodes, do the meshing and the "
        "spin-up in solver.prepare, or let the solver reset from memory.",
    )

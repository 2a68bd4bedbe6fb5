"""What training will cost, from the time that a check's steps and resets took."""

from __future__ import annotations

import statistics
from collections.abc import Iterator
from typing import NamedTuple

from drlcouple.check.experiment import Experiment
from drlcouple.check.findings import Finding
from drlcouple.server.trial import VALIDATION_SHARE
from drlcouple.system.wording import duration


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
        episodes = steps * (1 + VALIDATION_SHARE if validated else 1) / self.episode_steps
        return self.start + episodes * self.episode / solvers


def restarts(experiment: Experiment, timing: Timing) -> Iterator[Finding]:
    if not (restarted := [trace for trace in experiment.traces if trace.restarted]):
        return
    why = f": {restarted[0].restart_reason}" if restarted[0].restart_reason else ""
    could = sum(not trace.failed for trace in experiment.traces[:-1])
    which = "Each episode needs" if len(restarted) == could else "Some episodes need"
    seconds = statistics.median(trace.reset_seconds for trace in restarted)
    lost = seconds * len(restarted) / could
    share = lost / (lost + timing.episode_steps * timing.step)
    yield Finding(
        "note",
        f"{which} a new process{why}.",
        f"A restart takes {duration(seconds)}, and restarts take {share:.0%} "
        "of the solvers' time. To lower that share, lengthen the episodes, do the meshing and the "
        "spin-up in solver.prepare, or let the solver reset from memory.",
    )

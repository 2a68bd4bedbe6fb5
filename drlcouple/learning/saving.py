"""When a learner's checkpoint is saved."""

from __future__ import annotations

import time

from drlcouple.learning.learner import Learner
from drlcouple.store.facts import Facts
from drlcouple.store.run import Run

_SHORTEST_PAUSE, _LONGEST_PAUSE = 1.0, 60.0  # seconds between checkpoints
_AT_RISK = 0.05  # of the run so far
_SAVING_SHARE = 0.02  # of the time


class Saver:
    def __init__(self, learner: Learner, run: Run) -> None:
        self._learner, self._run = learner, run
        self._due = 0.0  # so the first update is always saved

    def save(self, progress: Facts) -> None:
        self._run.save("last", self._learner.checkpoint(progress))

    def save_if_due(self, progress: Facts) -> None:
        if (start := time.monotonic()) >= self._due:
            self.save(progress)
            pause = _AT_RISK * progress.tallies["seconds"]
            pause = min(max(pause, _SHORTEST_PAUSE), _LONGEST_PAUSE)
            self._due = start + max(pause, (time.monotonic() - start) / _SAVING_SHARE)

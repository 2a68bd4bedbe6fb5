"""A learner behind queues: rollouts go in, and updates come out. Nothing else is shared."""

from __future__ import annotations

import queue
import threading
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from drlcouple.agent.experience import Segment
from drlcouple.learning.learner import Learner, Update
from drlcouple.learning.saving import Saver
from drlcouple.store.facts import Facts
from drlcouple.store.run import Run


class Rollout(NamedTuple):
    segments: Sequence[Segment]
    progress: Facts  # of the run when the rollout was complete, for a checkpoint


class Worker:
    """Learns from each rollout as it is put in. It holds the agent, so it also saves it."""

    def __init__(self, learner: Learner, run: Run, progress: Facts) -> None:
        self._learner, self._saver = learner, Saver(learner, run)
        self._results: queue.SimpleQueue[Update | BaseException] = queue.SimpleQueue()
        self._whole = True  # false within an update, and for good once one has failed
        if not learner.actor.steps:
            self._saver.save(progress)

    def put(self, rollout: Rollout) -> None:
        self._learn(rollout)

    def updates(self) -> Iterator[Update]:
        """Those that have come since the last call. Raises what the learner has raised."""
        while not self._results.empty():
            if isinstance(result := self._results.get(), BaseException):
                raise result
            yield result

    def close(self, progress: Facts) -> None:
        if self._whole:
            self._saver.save(progress)

    def _learn(self, rollout: Rollout) -> None:
        self._whole = False
        self._results.put(self._learner.learn(rollout.segments))
        self._whole = True
        self._saver.save_if_due(rollout.progress)


class ThreadWorker(Worker):
    """Learns while the solvers go on."""

    def __init__(self, learner: Learner, run: Run, progress: Facts) -> None:
        super().__init__(learner, run, progress)
        self._rollouts: queue.SimpleQueue[Rollout | None] = queue.SimpleQueue()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._work, name="learner", daemon=True)
        self._thread.start()

    def put(self, rollout: Rollout) -> None:
        self._rollouts.put(rollout)

    def _work(self) -> None:
        try:
            while (rollout := self._rollouts.get()) and not self._closing.is_set():
                self._learn(rollout)
        except BaseException as error:
            self._results.put(error)

    def close(self, progress: Facts) -> None:
        self._closing.set()
        self._rollouts.put(None)
        self._thread.join()
        super().close(progress)

"""The server's whole path without a policy: one solver under the neutral control."""

from __future__ import annotations

from drlcouple.errors import Error
from drlcouple.server.collector import Collector
from drlcouple.task.ends import Ending
from drlcouple.task.episode import Episode, Plan, Step
from drlcouple.task.listeners import Listener


class Baseline(Listener):
    """Plays the same episode again and again."""

    def __init__(self, collector: Collector, horizon: int | None) -> None:
        self._collector, self._plan = collector, Plan("test", (0,), horizon)
        self._wanted = 0

    def play(self, steps: int) -> None:
        self._wanted = steps
        while self._wanted > 0:
            self._collector.turn(lambda slot: self._plan, [self])

    def stepped(self, episode: Episode, step: Step) -> None:
        self._wanted -= 1

    def ended(self, episode: Episode, ending: Ending) -> None:
        if ending.cause.kind != "limit":
            raise Error(f"an episode ended as {ending.end} at step {ending.steps}")

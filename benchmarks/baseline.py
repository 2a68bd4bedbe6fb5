"""The server's whole path without a policy: one solver under the neutral control."""

from __future__ import annotations

from drlcouple.errors import Error
from drlcouple.server.collector import Collector
from drlcouple.task.episode import Episode, Plan


class Baseline:
    """Directs a collector through the same episode again and again."""

    def __init__(self, collector: Collector, horizon: int | None) -> None:
        self._collector = collector
        self._plan = Plan("test", (0,), horizon, baseline=True)
        self._wanted = 0

    def play(self, steps: int) -> None:
        self._wanted = steps
        while self._wanted > 0:
            self._collector.turn(self)

    def plan(self, slot: int) -> Plan:
        return self._plan

    def actor(self, episode: Episode) -> None:
        pass

    def stepped(self, episode: Episode) -> None:
        self._wanted -= 1

    def ended(self, episode: Episode) -> None:
        if episode.steps != self._plan.horizon or episode.end != "truncated":
            raise Error(f"an episode ended as {episode.end} at step {episode.steps}")

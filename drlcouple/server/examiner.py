"""Directs the collector through one trial, outside training."""

from __future__ import annotations

from drlcouple.learning.actor import Actor
from drlcouple.server.collector import Collector
from drlcouple.server.trial import Trial
from drlcouple.task.design import DesignTask, ValuedDesign
from drlcouple.task.episode import Episode, Plan


class Examiner:
    def __init__(self, collector: Collector, trial: Trial, actor: Actor) -> None:
        self._roster, self._trial, self._actor = collector.roster, trial, actor
        self._task = collector.task
        self.designs: dict[Episode, ValuedDesign] = {}  # of the last step

    def plan(self, slot: int) -> Plan | None:
        return self._trial.take(slot, self._roster.active)

    def actor(self, episode: Episode) -> Actor:
        return self._actor

    def stepped(self, episode: Episode) -> None:
        if isinstance(self._task, DesignTask) and (found := self._task.valued(episode)):
            self.designs[episode] = found

    def ended(self, episode: Episode) -> None:
        if episode.end == "diverged":
            self.designs.pop(episode, None)
        self._trial.record(episode)

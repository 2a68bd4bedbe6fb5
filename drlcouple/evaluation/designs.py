"""The designs that test episodes arrive at."""

from __future__ import annotations

import statistics
from collections.abc import Sequence
from typing import Any

from drlcouple.task.design import DesignTask, ValuedDesign
from drlcouple.task.ends import Ending
from drlcouple.task.episode import Episode, Plan
from drlcouple.task.listeners import Listener


class LastDesigns(Listener):
    """Each episode's, as its entry of the result has it. A diverged one has none."""

    def __init__(self, task: DesignTask) -> None:
        self._task = task
        self._found: dict[Plan, dict[str, Any]] = {}

    def ended(self, episode: Episode, ending: Ending) -> None:
        self._found[episode.plan] = entry = dict.fromkeys(ValuedDesign._fields)
        if ending.result.healthy and episode.steps:
            last = self._task.valued(episode, episode.latest)
            entry |= last._asdict()
            entry["design"] = {name: array.tolist() for name, array in last.design.items()}

    def add_to(self, outcome: dict[str, Any], plans: Sequence[Plan]) -> None:
        """Also the side's own design, if its episodes agree."""
        found = [self._found[plan] for plan in plans]
        for episode, entry in zip(outcome["episodes"], found, strict=True):
            episode |= entry
        agree = all(entry["design"] == found[0]["design"] for entry in found)
        outcome["design"] = found[0]["design"] if agree else None
        values = [entry["value"] for entry in found]
        outcome["value"] = None if None in values else statistics.fmean(values)

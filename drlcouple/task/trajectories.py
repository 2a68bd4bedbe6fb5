"""Recording episodes step by step."""

from __future__ import annotations

import math
from collections.abc import Iterable

import numpy as np

from drlcouple.system.arrays import Arrays
from drlcouple.task.ends import Ending
from drlcouple.task.episode import Episode, Plan, Step
from drlcouple.task.listeners import Listener


class Trajectories(Listener):
    """Keeps the steps of some plans' episodes, but for arrays of over `largest` values."""

    def __init__(self, plans: Iterable[Plan], largest: float = math.inf) -> None:
        self._steps: dict[Plan, list[Arrays]] = {plan: [] for plan in plans}
        self._largest = largest

    def stepped(self, episode: Episode, step: Step) -> None:
        if (steps := self._steps.get(episode.plan)) is not None:
            named = {"signals": step.signals, "controls": step.decision.controls}
            row = {
                f"{kind}/{name}": np.array(array)
                for kind, arrays in named.items()
                for name, array in arrays.items()
                if array.size <= self._largest
            }
            steps.append(row | {"rewards": step.reward.squeeze()})

    def ended(self, episode: Episode, ending: Ending) -> None:
        if ending.again and episode.plan in self._steps:
            self._steps[episode.plan] = []

    def columns(self, plan: Plan) -> Arrays:
        """A signal that was not sent at some step reads NaN there."""
        steps = self._steps[plan]
        shapes = {name: array.shape for step in steps for name, array in step.items()}
        return {
            name: np.array([step.get(name, np.full(shape, np.nan)) for step in steps])
            for name, shape in shapes.items()
        }

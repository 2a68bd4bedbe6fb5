"""Trying the policy out as training goes, to know the best one."""

from __future__ import annotations

import itertools
from typing import NamedTuple

from drlcouple.agent import AgentSettings
from drlcouple.learning.actor import Actor
from drlcouple.server.slots import Slots
from drlcouple.server.trial import VALIDATION_SHARE, Trial, trial_horizon
from drlcouple.store.facts import Facts
from drlcouple.system.arrays import Arrays
from drlcouple.task.episode import BASELINE, Controller, Plan
from drlcouple.task.listeners import Listener
from drlcouple.task.trajectories import Trajectories

_ROUNDS = 20
_RECORDED_VALUES = 4096  # nobody has asked for this record, so it skips fields


class Outcome(NamedTuple):
    actor: Actor
    score: float
    baseline: float
    terms: tuple[int, int]
    best: bool  # so far; a tie goes to the newer policy
    trajectories: dict[str, Arrays]  # of a best `policy`, and of a new `baseline`


class Validation:
    """One trial at a time, always on the same episodes. The first also plays the baseline."""

    def __init__(self, settings: AgentSettings, episode_steps: int | None, slots: Slots) -> None:
        self._settings, self._episode_steps, self._slots = settings, episode_steps, slots
        self.trial: Trial | None = None
        self.listeners: list[Listener] = []  # of that trial
        self.baseline: float | None = None
        self.latest: float | None = None
        self.best: float | None = None
        self.terms: tuple[int, int] | None = None  # how many episodes, and their horizon
        self._actor: Actor | None = None
        self._due = 0

    def restore(self, best: Facts | None, last_row: dict[str, float]) -> None:
        """Go on from the validations that a resumed run has on record."""
        if best and best.validation:
            self.best, self.terms = best.validation
        if last_row:
            self.baseline, self.latest = last_row["baseline_return"], last_row["return"]
            self._due = int(last_row["total_steps"]) + self._pause(0)

    def _pause(self, cost: int) -> int:
        usual = max(self._settings.steps // _ROUNDS, int(cost / VALIDATION_SHARE))
        return self._settings.validate_every or usual

    def begin_if_due(self, actor: Actor, longest_episode: int, last: bool = False) -> None:
        """Until an episode has ended, there is no telling whether the solver can start another."""
        settings = self._settings
        if self.trial or actor is self._actor or settings.validate_every == 0:
            return
        if not (longest_episode or (last and self._episode_steps)):
            return
        if actor.steps < self._due and not last:
            return
        if not self.terms:
            affordable = settings.steps // (100 * (self._episode_steps or longest_episode))
            episodes = settings.validate_episodes or min(max(affordable, 2), 10)
            self.terms = episodes, trial_horizon(self._episode_steps, longest_episode)
        self.begin(actor)

    def _plans(self, controller: Controller) -> list[Plan]:
        assert self.terms
        episodes, horizon = self.terms
        keys = ((self._settings.seed, index) for index in range(episodes))
        return [Plan("validate", key, horizon, controller) for key in keys]

    def begin(self, actor: Actor) -> Trial:
        sides = [self._plans(actor)]
        if self.baseline is None:
            sides.append(self._plans(BASELINE))
        self._actor, self.trial = actor, Trial(list(itertools.chain(*sides)), self._slots)
        self._trajectories = Trajectories([plans[0] for plans in sides], _RECORDED_VALUES)
        self.listeners = [self.trial, self._trajectories]
        return self.trial

    def conclude(self) -> Outcome:
        """Score the finished trial."""
        assert self.trial and self._actor and self.terms
        trial, actor, known = self.trial, self._actor, self._actor.scaling.range
        self.trial, self.listeners, kept = None, [], {}
        if self.baseline is None:
            self.baseline = trial.mean_return(BASELINE, known)
            kept["baseline"] = self._trajectories.columns(self._plans(BASELINE)[0])
        self.latest = trial.mean_return(actor, known)
        self._due = actor.steps + self._pause(sum(end.steps for end in trial.endings(actor)))
        if best := self.best is None or self.latest >= self.best:
            self.best = self.latest
            kept["policy"] = self._trajectories.columns(self._plans(actor)[0])
        return Outcome(actor, self.latest, self.baseline, self.terms, best, kept)

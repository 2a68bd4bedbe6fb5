"""Trying the policy out as training goes, to know the best one."""

from __future__ import annotations

import functools

from drlcouple.agent import AgentSettings
from drlcouple.learning.actor import Actor
from drlcouple.server.trial import VALIDATION_SHARE, Trial, trial_horizon
from drlcouple.store.checkpoint import Facts
from drlcouple.task.episode import Plan

_ROUNDS = 20
_RECORDED_VALUES = 4096  # nobody has asked for this record, so it skips fields


class Validation:
    """One trial at a time, always on the same episodes. The first also plays the baseline."""

    def __init__(self, settings: AgentSettings, episode_steps: int | None) -> None:
        self._settings, self._episode_steps = settings, episode_steps
        self.trial: Trial | None = None
        self.actor: Actor | None = None
        self.baseline: float | None = None
        self.latest: float | None = None
        self.best: float | None = None
        self.terms: tuple[int, int] | None = None  # how many episodes, and their horizon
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
        if self.trial or actor is self.actor or settings.validate_every == 0:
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

    def begin(self, actor: Actor) -> Trial:
        assert self.terms
        episodes, horizon = self.terms
        plan = functools.partial(
            Plan, "validate", horizon=horizon, recorded_values=_RECORDED_VALUES
        )
        plans = [
            plan((self._settings.seed, index), baseline=baseline, record=not index)
            for baseline in ((False, True) if self.baseline is None else (False,))
            for index in range(episodes)
        ]
        self.actor, self.trial = actor, Trial(plans)
        return self.trial

    def conclude(self) -> bool:
        """Score the finished trial. True if its policy is the best so far; a tie goes to it."""
        assert self.trial and self.actor
        trial, self.trial, known = self.trial, None, self.actor.scaling.range
        if self.baseline is None:
            self.baseline = trial.mean_return(True, known)
        self.latest = trial.mean_return(False, known)
        cost = sum(episode.steps for episode in trial.episodes(False))
        self._due = self.actor.steps + self._pause(cost)
        if self.best is not None and self.latest < self.best:
            return False
        self.best = self.latest
        return True

"""Trying the policy out as training goes, to know the best one."""

from __future__ import annotations

from drlcouple.actor import Actor
from drlcouple.agent import AgentSettings
from drlcouple.episode import Plan
from drlcouple.trial import Trial, trial_horizon

_ROUNDS = 20
_SHARE = 0.1  # of the training steps that validation may cost, unless told otherwise


class Validation:
    """One trial at a time, always on the same episodes. The first also plays the baseline."""

    def __init__(self, settings: AgentSettings, episode_steps: int | None) -> None:
        self._settings, self._episode_steps = settings, episode_steps
        self.trial: Trial | None = None
        self.actor: Actor | None = None
        self.baseline: float | None = None
        self.latest: float | None = None
        self.best: float | None = None
        self._episodes = self._horizon = self._due = 0

    def begin_if_due(self, actor: Actor, longest_episode: int, last: bool = False) -> None:
        """Until an episode has ended, there is no telling whether the solver can start another."""
        settings = self._settings
        if self.trial or actor is self.actor or settings.validate_every == 0:
            return
        if not (longest_episode or (last and self._episode_steps)):
            return
        if actor.steps < self._due and not last:
            return
        if not self._episodes:
            self._horizon = trial_horizon(self._episode_steps, longest_episode)
            affordable = settings.steps // (100 * (self._episode_steps or longest_episode))
            self._episodes = settings.validate_episodes or min(max(affordable, 2), 10)
        kinds = (False, True) if self.baseline is None else (False,)
        self.actor = actor
        self.trial = Trial(
            [
                Plan("validate", (settings.seed, index), self._horizon, baseline)
                for baseline in kinds
                for index in range(self._episodes)
            ]
        )

    def conclude(self) -> bool:
        """Score the finished trial. True if its policy is the best so far; a tie goes to it."""
        assert self.trial and self.actor
        trial, self.trial, known = self.trial, None, self.actor.scaling.range
        if self.baseline is None:
            self.baseline = trial.mean_return(True, known)
        self.latest = trial.mean_return(False, known)
        cost = sum(episode.steps for episode in trial.episodes(False))
        usual = max(self._settings.steps // _ROUNDS, int(cost / _SHARE))
        self._due = self.actor.steps + (self._settings.validate_every or usual)
        if self.best is not None and self.latest < self.best:
            return False
        self.best = self.latest
        return True

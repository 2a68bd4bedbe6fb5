"""Trying the policy out as training goes, to know the best one."""

from __future__ import annotations

from drlcouple.actor import Actor
from drlcouple.agent import AgentSettings
from drlcouple.checkpoint import Facts
from drlcouple.episode import Plan
from drlcouple.trial import Trial, trial_horizon

_ROUNDS = 20
_RECORDED_VALUES = 4096  # nobody has asked for this record, so it skips fields
VALIDATION_SHARE = 0.1  # of the training steps that validation may cost, unless told otherwise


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
        self._earlier: Actor | None = None

    def restore(self, best: Facts | None, last_row: dict[str, float]) -> None:
        """Go on from the validations that a resumed run has on record."""
        if best and best.validation:
            self.best, self.terms = best.validation
        if last_row:
            self.baseline, self.latest = last_row["baseline_return"], last_row["return"]
            self._due = int(last_row["total_steps"]) + self._pause(0)

    def score_again(self, best: Actor) -> None:
        """Its score no longer holds, so it is the first to be tried."""
        self._earlier, self.best = best, None

    def _pause(self, cost: int) -> int:
        usual = max(self._settings.steps // _ROUNDS, int(cost / VALIDATION_SHARE))
        return self._settings.validate_every or usual

    def _is_due(self, actor: Actor, longest_episode: int, last: bool) -> bool:
        """Until an episode has ended, there is no telling whether the solver can start another."""
        if actor is self.actor or self._settings.validate_every == 0:
            return False
        can_start = longest_episode or (last and self._episode_steps)
        return bool(can_start) and (last or actor.steps >= self._due)

    def begin_if_due(self, actor: Actor, longest_episode: int, last: bool = False) -> None:
        if self.trial or not (self._earlier or self._is_due(actor, longest_episode, last)):
            return
        settings, actor, self._earlier = self._settings, self._earlier or actor, None
        if not self.terms:
            affordable = settings.steps // (100 * (self._episode_steps or longest_episode))
            episodes = settings.validate_episodes or min(max(affordable, 2), 10)
            self.terms = episodes, trial_horizon(self._episode_steps, longest_episode)
        episodes, horizon = self.terms
        kinds = (False, True) if self.baseline is None else (False,)
        self.actor = actor
        self.trial = Trial(
            [
                Plan(
                    "validate",
                    (settings.seed, index),
                    horizon,
                    baseline,
                    record=not index,
                    recorded_values=_RECORDED_VALUES,
                )
                for baseline in kinds
                for index in range(episodes)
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
        self._due = self.actor.steps + self._pause(cost)
        if self.best is not None and self.latest < self.best:
            return False
        self.best = self.latest
        return True

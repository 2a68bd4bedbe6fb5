"""Trying the policy out as training goes, to know the best one."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

from drlcouple.agent import AgentSettings
from drlcouple.learning.actor import Actor
from drlcouple.server.slots import Slots
from drlcouple.server.trial import VALIDATION_SHARE, Trial, trial_horizon
from drlcouple.store.facts import Facts
from drlcouple.system.arrays import Arrays
from drlcouple.task.episode import BASELINE, Controller, Plan, Purpose
from drlcouple.task.listeners import Listener
from drlcouple.task.returns import Result, Scorer
from drlcouple.task.trajectories import Trajectories

_ROUNDS = 20
_RECORDED_VALUES = 4096  # nobody has asked for this record, so it skips fields


Key = tuple[int, ...]


class Outcome(NamedTuple):
    actor: Actor
    figures: dict[str, float]  # its row of validation.csv
    terms: tuple[int, int]
    best: bool  # so far
    results: dict[str, list[Result]]  # of the `policy` and the `baseline`
    trajectories: dict[str, Arrays]  # of a best `policy`, and of a new `baseline`


@dataclass
class _Best:
    actor: Callable[[], Actor]
    results: list[Result]
    retests: dict[Key, Result]


class Validation:
    """One trial at a time, always on the same episodes. The first also plays the baseline.

    So few episodes would miss a rare blow-up. The policy and the best one before it therefore also
    play the training episodes that last blew up.
    """

    def __init__(self, settings: AgentSettings, episode_steps: int | None, slots: Slots) -> None:
        self._settings, self._episode_steps, self._slots = settings, episode_steps, slots
        self.trial: Trial | None = None
        self.listeners: list[Listener] = []  # of that trial
        self.baseline: float | None = None
        self.latest: float | None = None
        self.best: float | None = None
        self.terms: tuple[int, int] | None = None  # how many episodes, and their horizon
        self._actor: Actor | None = None
        self._best: _Best | None = None
        self._baseline: list[Result] = []
        self._due = 0

    def restore(
        self, best: Facts | None, load: Callable[[], Actor], last_row: dict[str, float]
    ) -> None:
        """Go on from the validations that a resumed run has on record."""
        if best and best.validation and best.results:
            self.best, self.terms = best.validation
            self._best = _Best(functools.cache(load), best.results["policy"], {})
            self._baseline = best.results["baseline"]
        if last_row:
            self.baseline, self.latest = last_row["baseline_return"], last_row["return"]
            self._due = int(last_row["total_steps"]) + self._pause(0)

    @property
    def any_healthy(self) -> bool:
        """Whether the best policy has got through an episode."""
        return bool(self._best and any(result.healthy for result in self._best.results))

    def _pause(self, cost: int) -> int:
        usual = max(self._settings.steps // _ROUNDS, int(cost / VALIDATION_SHARE))
        return self._settings.validate_every or usual

    def due(self, actor: Actor, last: bool) -> bool:
        if self.trial or actor is self._actor or self._settings.validate_every == 0:
            return False
        return last or actor.steps >= self._due

    def begin(self, actor: Actor, longest_episode: int, blow_ups: Sequence[Key] = ()) -> Trial:
        settings = self._settings
        if not self.terms:
            horizon = trial_horizon(self._episode_steps, longest_episode)
            affordable = settings.steps // (
                100 * (self._episode_steps or longest_episode or horizon)
            )
            self.terms = settings.validate_episodes or min(max(affordable, 2), 10), horizon
        episodes, horizon = self.terms

        def plans(purpose: Purpose, keys: Iterable[Key], controller: Controller) -> list[Plan]:
            return [Plan(purpose, key, horizon, controller) for key in keys]

        keys = [(settings.seed, index) for index in range(episodes)]
        self._plans = {"policy": plans("validate", keys, actor)}
        if not self._baseline:
            self._plans["baseline"] = plans("validate", keys, BASELINE)
        recorded = [side[0] for side in self._plans.values()]
        self._plans["retests"] = plans("train", blow_ups, actor)
        if self._best and (new := [key for key in blow_ups if key not in self._best.retests]):
            self._plans["best"] = plans("train", new, self._best.actor())
        self._actor, self._longest = actor, longest_episode
        self.trial = Trial(list(itertools.chain(*self._plans.values())), self._slots)
        self._trajectories = Trajectories(recorded, _RECORDED_VALUES)
        self.listeners = [self.trial, self._trajectories]
        return self.trial

    def conclude(self) -> Outcome:
        """Fewer blow-ups win, then the better return, then the newer policy."""
        assert self.trial and self._actor and self.terms
        actor, best = self._actor, self._best
        played = {
            side: {plan.key: self.trial.result(plan) for plan in plans}
            for side, plans in self._plans.items()
        }
        self.trial, self.listeners = None, []
        own, retests = list(played["policy"].values()), played["retests"]
        self._baseline = self._baseline or list(played["baseline"].values())
        # What a missing step costs may have changed, so the earlier results are scored with these.
        everything = [*own, *self._baseline, *(best.results if best else ())]
        scorer = Scorer(self._episode_steps, self._longest, everything)

        def mean(results: Iterable[Result]) -> float:
            return fmean(scorer.score(result, actor.scaling.range).value for result in results)

        self.latest, self.baseline = mean(own), mean(self._baseline)
        diverged, better = _diverged([*own, *retests.values()]), True
        if best:
            known = best.retests | played.get("best", {})
            best.retests = {key: known[key] for key in retests}
            self.best = mean(best.results)
            before = -_diverged([*best.results, *best.retests.values()]), self.best
            better = (-diverged, self.latest) >= before
        if better:
            self.best, self._best = self.latest, _Best(lambda: actor, own, retests)
        cost = sum(r.steps for side in played if side != "baseline" for r in played[side].values())
        self._due = actor.steps + self._pause(cost)
        figures = {
            "return": self.latest,
            "baseline_return": self.baseline,
            "diverged": diverged,
            "short": sum(scorer.score(result, actor.scaling.range).short for result in own),
        }
        new = (side for side in played if side == "baseline" or (side == "policy" and better))
        kept = {side: self._trajectories.columns(self._plans[side][0]) for side in new}
        results = {"policy": own, "baseline": self._baseline}
        return Outcome(actor, figures, self.terms, better, results, kept)


def _diverged(results: Iterable[Result]) -> int:
    return sum(result.end == "diverged" for result in results)

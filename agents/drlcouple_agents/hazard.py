"""Finds what the blow-ups have in common, and charges the steps that share it.

A blow-up costs hundreds of times what a step can gain, so a few that strike at random would drown
all else if they were learned at full size. The agents therefore bound each one's own penalty, and
a risk gets its weight here instead: on every step that runs it, whether or not that one blew up.

Each blow-up is compared with other episodes at the same step, as in Cox's proportional hazards.
So the time at which blow-ups strike is never blamed on whatever else happens then.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from drlcouple.agent import Array, Arrays, Scaling, Spec
from drlcouple_agents.rollout import Rollout

_SAMPLE, _BLOW_UPS = 4096, 1024  # rows kept
_MOST_COLUMNS = 64  # of the observation, of the action, and agents of one blow-up
_MOST_VALUES = 1 + 2 * _MOST_COLUMNS
_PEERS = 16  # rows on each side of a blow-up's step, if too few are at that very step
_QUANTILES = (0.01, 0.03, 0.06, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.65, 0.8, 0.9, 0.95, 0.98)
_STRAY_SHARES = (0.05, 0.5)  # of blow-ups that a cause leaves unexplained
# Evidence is a log-likelihood ratio, less what the best of so many values would reach by chance.
_TO_BEGIN, _TO_GO_ON = 6.0, 2.0  # the evidence that a cause needs at the end of a run
_FOR_A_MISS = 1.5  # and at any time, for each blow-up that has belied that cause
# What a step like those that blew up costs, in ranges of the reward. Each further blow-up adds to
# the evidence, so the cost rises until the policy gives way.
_LEAST_COST, _COST_OF_EVIDENCE, _MOST_COST = 0.25, 0.15, 2.0
_MOST_EXCESS, _MOST_SHARE = 2.0, 20.0
_ENOUGH = 12  # blow-ups
_REFIT = 1.05  # times as many rows or blow-ups as at the last fit


class Cause(NamedTuple):
    """The risk grows with how far one value lies from `centre`, in one direction or in both."""

    column: float
    direction: float  # 1, −1, or 0 for both
    centre: float
    threshold: float
    typical: float  # the blow-ups' mean excess over the threshold

    def risk(self, values: Array) -> Array:
        distance = _distance(values[:, int(self.column)] - self.centre, self.direction)
        return np.asarray(((distance - self.threshold) / self.typical).clip(0, _MOST_EXCESS))


def _distance(offset: Array, direction: float) -> Array:
    return direction * offset if direction else np.abs(offset)


def _some(count: int) -> slice:
    return slice(None, None, -(-count // _MOST_COLUMNS) or 1)


class Hazard:
    def __init__(self, spec: Spec, scaling: Scaling, seed: int, weight: float = 1.0) -> None:
        """`weight` is a factor on every charge."""
        self._weight = weight
        self._continuous, self._scaling, self._seed = spec.continuous, scaling, seed
        self._sample = np.zeros((0, 0))  # of all rows, evenly: the step, then the values
        self._blown = np.zeros((0, 0))  # the blow-up's number, its step, then the values
        self._counts = np.zeros(2, int)  # of rows, and of blow-ups
        self._fitted = np.zeros(2, int)  # the same at the last fit
        self._misses = np.zeros(_MOST_VALUES)  # by value: blow-ups that avoiding it did not stop
        self.cause: Cause | None = None
        self._prices = np.zeros(1)  # of the risk, by step; the last is that of all later ones

    def _values(self, observations: Array, actions: Array) -> Array:
        """What may be a cause. The actions' overall size stands for any of many being large."""
        controls = actions[:, : self._continuous].clip(-1, 1)
        size = np.sqrt(np.square(controls).sum(1, keepdims=True))
        actions = np.concatenate([controls, actions[:, self._continuous :]], 1)
        columns = [values[:, _some(values.shape[1])] for values in (observations, actions)]
        return np.concatenate([size, *columns], 1, dtype=np.float64)

    def update(self, rollout: Rollout, progress: float) -> None:
        def table(rows: Array) -> Array:
            values = self._values(rollout.observations[rollout.own[rows]], rollout.actions[rows])
            return np.column_stack([rollout.steps[rows], values])

        serials = self._counts[0] + np.arange(len(rollout))
        self._counts[0] += len(rollout)
        if len(first := np.flatnonzero(serials < _SAMPLE)):
            self._sample = _joined(self._sample, table(first))
        if len(first) < len(rollout):  # reservoir sampling
            places = np.random.default_rng([self._seed, serials[0]]).integers(serials + 1)
            chosen = np.flatnonzero((serials >= _SAMPLE) & (places < _SAMPLE))
            self._sample[places[chosen]] = table(chosen)
        if rollout.diverged.any():
            for rows in (rows[-1] for rows in rollout.by_segment()):
                if rollout.diverged[rows[0]]:
                    self._counts[1] += 1
                    new = np.insert(table(rows[_some(len(rows))]), 0, self._counts[1], 1)
                    self._blown = _joined(self._blown, new)[-_BLOW_UPS:]
                    if self.cause:
                        miss = 1 - 2 * self.cause.risk(new[:, 2:]).max()
                        self._misses[int(self.cause.column)] += max(miss, 0)
        if self._recurring and (self._counts > _REFIT * self._fitted).any():
            self._fitted = self._counts.copy()
            self._fit(progress)

    def _fit(self, progress: float) -> None:
        """Early in a run a hint is enough: only avoiding a cause can put it to the test."""
        sample = self._sample[self._sample[:, 0].argsort(kind="stable")]
        starts = np.unique(self._blown[:, 0], return_index=True)[1]
        steps = self._blown[starts, 1]
        peers = _peers(sample[:, 0], steps)
        evidence, cause = _likeliest(self._blown[:, 2:], starts, sample[:, 1:], peers)
        evidence -= math.log(sample.shape[1] / 4)
        needed = (_TO_GO_ON if self.cause else _TO_BEGIN) * progress**2
        if cause:
            needed = max(needed, min(_FOR_A_MISS * self._misses[int(cause.column)], _TO_BEGIN))
        self.cause = cause if evidence > needed else None
        cost = min(_LEAST_COST + _COST_OF_EVIDENCE * max(evidence, 0), _MOST_COST)
        self._prices = self._weight * cost * _shares(steps.astype(int), peers.sum(1) / len(sample))

    @property
    def _recurring(self) -> bool:
        """Where an episode is one step, a blow-up is one bad reward and needs no more weight."""
        return bool(self._counts[1] > 1 and self._sample[:, 0].any())

    @property
    def doubtful(self) -> bool:
        """Whether blow-ups recur, but are too few yet to have shown a cause or the lack of one."""
        return self._recurring and bool(self._counts[1] <= _ENOUGH)

    def costs(self, observations: Array, actions: Array, steps: Array, diverged: Array) -> Array:
        """What to take from the scaled rewards of these rows."""
        if not self.cause:
            return np.zeros(len(steps), np.float32)
        scaling, prices = self._scaling, self._prices
        risk = self.cause.risk(self._values(observations, actions))
        costs = risk * prices[np.minimum(steps, len(prices) - 1)]
        # Blowing up must be no escape from the charges that would have followed.
        escaped = _MOST_EXCESS * (prices.max() + prices.mean() * scaling.horizon)
        costs = np.where(diverged, escaped, costs)
        return (scaling.range.size / scaling.unit * costs).astype(np.float32)

    def state(self) -> Arrays:
        return {
            "sample": self._sample,
            "blown": self._blown,
            "counts": np.array([self._counts, self._fitted]),
            "cause": np.array(self.cause or ()),
            "misses": self._misses,
            "prices": self._prices,
        }

    def load_state(self, state: Arrays) -> None:
        if state:
            self._sample, self._blown = state["sample"].copy(), state["blown"]
            self._counts, self._fitted = state["counts"].copy()
            self.cause = Cause(*state["cause"].tolist()) if len(state["cause"]) else None
            self._prices, self._misses = state["prices"], state["misses"].copy()


def _joined(rows: Array, more: Array) -> Array:
    return np.concatenate([rows, more]) if len(rows) else more


def _peers(sorted_steps: Array, steps: Array) -> Array:
    """Which rows are at each of these steps or nearest to it; shape (step, row)."""
    first, last = (sorted_steps.searchsorted(steps, side) for side in ("left", "right"))
    middle, rows = (first + last) // 2, np.arange(len(sorted_steps))
    first, last = np.minimum(first, middle - _PEERS), np.maximum(last, middle + _PEERS)
    return np.asarray((first[:, None] <= rows) & (rows < last[:, None]))


def _likeliest(
    blown: Array, starts: Array, sample: Array, peers: Array
) -> tuple[float, Cause | None]:
    """The best cause's log-likelihood ratio, and the cause. `starts` divides up `blown`."""
    used = peers.any(0)
    sample, peers = sample[used], peers[:, used]
    first, count = peers.argmax(1), peers.sum(1)
    agents = np.diff(starts, append=len(blown))[:, None]
    # A spike among the peers would otherwise make all blow-ups look mild.
    low, centre, high = np.quantile(sample, [0.01, 0.5, 0.99], 0)
    low, high = 2 * low - centre, 2 * high - centre
    best: tuple[float, Cause | None] = -math.inf, None
    for direction in (1, -1, 0):
        own, others = (_distance(v.clip(low, high) - centre, direction) for v in (blown, sample))
        for threshold in np.quantile(others, _QUANTILES, 0):
            excess = np.add.reduceat((own - threshold).clip(0), starts) / agents
            sums = np.insert((others - threshold).clip(0).cumsum(0), 0, 0, 0)
            usual = (sums[first + count] - sums[first] + excess) / (count + 1)[:, None]
            ratio = np.divide(excess, usual, np.ones_like(usual), where=usual > 0)
            for stray in _STRAY_SHARES:
                logs = np.log(stray + (1 - stray) * ratio)
                # The most telling blow-up is left out, so that no one episode makes a cause.
                evidence = np.where(excess.any(0), logs.sum(0) - logs.max(0), -np.inf)
                if evidence[at := int(evidence.argmax())] > best[0]:
                    typical = excess[:, at].mean()
                    best = evidence[at], Cause(at, direction, centre[at], threshold[at], typical)
    return best


def _shares(steps: Array, frequencies: Array) -> Array:
    """The risk at each step, over the mean. A blow-up alone at its step counts for all steps."""
    repeats = np.bincount(steps)[steps] > 1
    shares = np.bincount(steps, repeats / frequencies, steps.max() + 2) + np.sum(~repeats)
    return np.asarray(np.minimum(shares / len(steps), _MOST_SHARE))

"""Means and variances over many episodes, in which no one episode counts for much."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from drlcouple.system.arrays import Array

_REACH = 5.0  # times the usual size


class Moments(NamedTuple):
    """In float64. Axes are (episode, channel), or only the last."""

    number: Array
    mean: Array
    variance: Array

    @property
    def deviation(self) -> Array:
        """Zero for a channel that varies by no more than rounding."""
        return _beyond_rounding(np.sqrt(self.variance), self.mean)

    def pooled(self) -> Moments:
        """Over the first axis."""
        number = self.number.sum(0)
        share = self.number / np.maximum(number, 1)
        largest = self.number.argmax(0)[None]

        def average(values: Array) -> Array:
            """Exact where all are equal, so that what never changes is not scaled anew."""
            base = np.take_along_axis(values, largest, 0)[0]
            return np.asarray(base + (share * (values - base)).sum(0))

        mean = average(self.mean)
        return Moments(number, mean, average(self.variance + (self.mean - mean) ** 2))

    def limited(self, witnesses: Array) -> tuple[Moments, Array]:
        """Each episode drawn in to a few times the usual size, and how many times that it was.

        An episode's size is its root-mean-square distance from the median of the witnesses' means.
        The usual size is one that a third of those that have any reach, and at least two.
        """
        heard = (self.number > 0) & witnesses[:, None]
        count = heard.sum(0)
        middles = np.maximum([(count - 1) // 2, count // 2], 0)
        low, high = np.take_along_axis(np.sort(np.where(heard, self.mean, np.inf), 0), middles, 0)
        centre = np.where(count > 0, np.where(np.abs(low) < np.abs(high), low, high), 0)
        distance = self.mean - centre
        size = _beyond_rounding(np.sqrt(self.variance + distance**2), centre) * (self.number > 0)
        sizes = np.sort(size * heard, 0)[::-1]
        rank = np.minimum(np.maximum((sizes > 0).sum(0) // 3, 2), np.maximum(count, 1))
        usual = np.take_along_axis(sizes, rank[None] - 1, 0)[0]
        factor = np.divide(_REACH * usual, size, np.ones_like(size), where=size > _REACH * usual)
        excess = np.divide(size, usual, np.zeros_like(size), where=usual > 0)
        return Moments(self.number, centre + factor * distance, factor**2 * self.variance), excess


def _beyond_rounding(size: Array, mean: Array) -> Array:
    return np.where(size > 1e-11 * np.abs(mean), size, 0.0)

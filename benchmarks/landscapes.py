"""Costs with a least value of 0, as a solver for one-step designs. No default was tuned on them."""

import sys
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import drlcouple
from drlcouple.system.arrays import Array


class Landscape(NamedTuple):
    title: str
    cost: Callable[[Array], float]
    size: int
    bound: float


def rosenbrock(x: Array) -> float:
    return float(np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2))


def ackley(x: Array) -> float:
    z = x - np.linspace(-3, 2, len(x))
    ripples = np.exp(np.cos(2 * np.pi * z).mean())
    return float(20 + np.e - 20 * np.exp(-0.2 * np.sqrt(np.mean(z**2))) - ripples)


def styblinski_tang(x: Array) -> float:
    return float(np.sum((x**4 - 16 * x**2 + 5 * x) / 2 + 39.16616570377142))


def trid(x: Array) -> float:
    size = len(x)
    return float(np.sum((x - 1) ** 2) - x[1:] @ x[:-1] + size * (size + 4) * (size - 1) / 6)


def fenced(x: Array) -> float:
    """It blows up outside a ball, on whose edge the best design lies."""
    return float(np.sqrt(len(x)) - x.sum()) if x @ x <= 1 else np.nan


LANDSCAPES = {
    "rosenbrock": Landscape("Rosenbrock, a curved valley", rosenbrock, 2, 2.0),
    "fenced": Landscape("A slope that blows up outside a ball", fenced, 3, 1.0),
    "styblinski_tang": Landscape("Styblinski–Tang, 16 separate basins", styblinski_tang, 4, 5.0),
    "ackley": Landscape("Ackley, a rippled funnel", ackley, 6, 5.0),
    "trid": Landscape("Trid, a coupled bowl", trid, 10, 100.0),
}

if __name__ == "__main__":
    _, cost, size, bound = LANDSCAPES[sys.argv[1]]
    with drlcouple.connect({"x": drlcouple.Box(-bound, bound, (size,))}) as link:
        for episode in link:
            if controls := episode.exchange({}):
                episode.exchange({"reward": -cost(controls["x"])})

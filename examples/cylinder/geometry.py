"""The jets case of Rabault et al. (2019), on Schäfer and Turek's benchmark 2D-2.

The origin is the channel's lower left corner. Points are arrays of shape (2, ...).
"""

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

LENGTH, HEIGHT = 2.2, 0.41
CENTRE = np.array([0.2, 0.2])
DIAMETER = 0.1
RADIUS = DIAMETER / 2
SPEED = 1.0  # the mean of the inflow
PERIOD = 0.332  # of the uncontrolled shedding at Re = 100
FORCE_SCALE = SPEED**2 * DIAMETER / 2  # force = coefficient * FORCE_SCALE, at unit density

JET_WIDTH = np.radians(10)
MAX_RATE = 0.01  # the bound on a jet's flow rate
INTERVAL = 0.025  # between controls


def probes() -> Array:
    """The 151 pressure probes, shape (151, 2): the wake, the cylinder's flanks, then two rings."""
    wake = [
        (x, y) for x in (0.075, *np.linspace(0.1, 0.45, 8)) for y in np.linspace(-0.15, 0.15, 7)
    ]
    flanks = [(x, y) for x in (-0.025, 0, 0.025, 0.05) for y in (-0.15, -0.1, 0.1, 0.15)]
    angles = np.radians(np.arange(0, 360, 10))
    rings = [(r * np.cos(angle), r * np.sin(angle)) for r in (0.07, 0.1) for angle in angles]
    points: Array = CENTRE + np.array(wake + flanks + rings)
    return points


def inflow(x: Array) -> Array:
    """The parabolic velocity at the inlet."""
    return np.stack([6 * SPEED * x[1] * (HEIGHT - x[1]) / HEIGHT**2, np.zeros_like(x[1])])


def jets(x: Array) -> Array:
    """The velocity on the cylinder for a unit flow rate out of the top and into the bottom."""
    dx, dy = x[0] - CENTRE[0], x[1] - CENTRE[1]
    off_axis = np.arctan2(np.abs(dx), np.abs(dy))
    profile = np.where(off_axis < JET_WIDTH / 2, np.cos(np.pi * off_axis / JET_WIDTH), 0)
    speed = np.sign(dy) * profile * np.pi / (2 * JET_WIDTH * RADIUS)
    velocity: Array = speed * np.stack([dx, dy]) / np.hypot(dx, dy)
    return velocity
